"""Whether a run has anything new to do, judged from file listings alone."""

import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from evenmatch.catalog.plans import Plan
from evenmatch.catalog.sources import Source
from evenmatch.errors import InputError
from evenmatch.quality import load_assessor
from evenmatch.rally import as_rally, whereabouts
from evenmatch.runs.drift import first_thresholds
from evenmatch.runs.folder import RunFolder
from evenmatch.storage import files
from evenmatch.storage.store import code_digest
from evenmatch.storage.withdrawals import marks

PATIENCE_SECONDS = 3600
_STAMPED = ("size", "mtime", "mode", "uid", "gid", "ETag", "LastModified")


@dataclass(frozen=True)
class Snapshot:
    signature: str
    incomplete: tuple[str, ...]  # the rallies that lack a file that they name


def snapshot(plan: Plan) -> Snapshot:
    stamps = {source.name: _stamps(source) for source in plan.sources}
    transform = plan.study.transform and _stamp(files.join(plan.base, plan.study.transform))
    datasets = [source.dataset for source in plan.sources]
    settings = plan.study, datasets, plan.store, code_digest()
    signature = files.fingerprint(stamps, _networks(plan), transform, settings, marks())
    incomplete = (s.name for s in plan.sources if s.dataset.pattern and None in stamps[s.name])
    return Snapshot(signature, tuple(incomplete))


def _networks(plan: Plan) -> list[str]:
    found = []
    with suppress(InputError):  # the run itself will say what is missing
        for name in plan.matchers() if any(source.has_photos for source in plan.sources) else ():
            matcher = plan.matcher(name)
            found.append(matcher.fingerprint)
            if plan.study.gate:
                found.append(load_assessor(matcher, plan.study.gate).fingerprint)
    return found


@dataclass(frozen=True)
class Logbook:
    """What was last seen of a run's inputs, and how the run on them ended."""

    plan: Plan

    @property
    def _path(self) -> Path:
        name = files.fingerprint(self.plan.name)
        return RunFolder(self.plan.output).private / "seen" / f"{name}.json"

    def entry(self, seen: Snapshot) -> dict[str, Any]:
        entry: dict[str, Any] = files.read_json(self._path) or {}
        if entry.get("signature") != seen.signature:
            entry = {"signature": seen.signature, "since": time.time()}
            files.write_json(self._path, entry)
        return entry

    def ending(self, seen: Snapshot) -> int | None:
        """The exit status of the run on these very inputs, unless it has to be made again."""
        entry, folder = self.entry(seen), RunFolder(self.plan.folder)
        is_lost = "published" in entry and not folder.holds(entry["published"])
        return None if is_lost or self.has_moved() else entry.get("status")

    def has_moved(self) -> bool:
        """Whether its limits were judged at a threshold that is no longer the first rally's."""
        entry = files.read_json(self._path) or {}
        return "frozen" in entry and entry["frozen"] != first_thresholds(self.plan)

    def awaited(self, seen: Snapshot) -> tuple[str, ...]:
        """After an hour with no change, the missing files are taken as missing for good."""
        return seen.incomplete if time.time() - self.entry(seen)["since"] < PATIENCE_SECONDS else ()

    def close(self, seen: Snapshot, status: int, *, is_published: bool) -> None:
        entry, record = self.entry(seen) | {"status": status}, RunFolder(self.plan.folder).record
        published = {"published": record["fingerprint"]} if is_published else {}
        files.write_json(self._path, entry | published | {"frozen": first_thresholds(self.plan)})


def _stamps(source: Source) -> list[Any]:
    locations = source.locations()
    with suppress(InputError):
        if source.has_photos and (manifest := replace(source).read_manifest()) is not None:
            locations += filter(None, whereabouts(as_rally(manifest))["photo"])
    return [_stamp(location) for location in locations]


def _stamp(location: str) -> Any:
    system, path = files.filesystem(location)
    try:
        if system.isdir(path):
            return [_stamp(f"{location}/{name}") for name in files.listing(location)]
        info = system.info(path)
    except (OSError, ValueError):
        return None
    return [location, *(str(info.get(key)) for key in _STAMPED)]
