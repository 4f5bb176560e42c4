"""Re-runs: an output is used again only if its fingerprint fits and every file of it is intact."""

import re
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from evenmatch.errors import InputError
from evenmatch.storage import files

FORMAT = 2
DONE, PENDING, PARTS, SUBJECTS = "done.json", "pending.json", "parts", "subjects.json"
MARKER = "evenmatch-store.json"

Facts = dict[str, Any]


@dataclass(frozen=True)
class Reference:
    """A stage's output in the store. It names no path or person, so Prefect may see it."""

    stage: str
    about: tuple[str, ...]  # the dataset, then the matcher and whatever else tells outputs apart
    fingerprint: str
    is_new: bool = field(default=False, compare=False)  # this run made it

    @property
    def name(self) -> str:
        return ", ".join((*self.about, self.stage))


@dataclass(frozen=True)
class Store:
    root: str
    run: str  # the folder in it that holds one run's outputs

    def open(self) -> None:
        """Create the store for its owner alone, or check that this release can read it."""
        if not files.is_url(self.root):
            Path(self.root).mkdir(mode=0o700, parents=True, exist_ok=True)
        if isinstance(found := files.read_json(f"{self.root}/{MARKER}"), dict):
            refuse_newer(found, self.root)
        else:  # the marker is new, or a crash has emptied it
            names = files.listing(self.root)
            if MARKER not in names and not all(name.startswith(MARKER) for name in names):
                why = "holds files that evenmatch did not write. Name another."
                raise InputError(f"{self.root} {why}")
            files.write_json(f"{self.root}/{MARKER}", {"format": FORMAT})
        if not isinstance(files.read_json(f"{self.outputs}/{SUBJECTS}"), dict):
            files.remove(self.outputs)  # nobody could tell whose data it holds

    @property
    def outputs(self) -> str:
        return f"{self.root}/runs/{self.run}"

    def location(self, reference: Reference) -> str:
        return f"{self.outputs}/{slug('.'.join(reference.about))}/{reference.stage}"

    def facts(self, reference: Reference) -> Facts:
        """What its stage had to say. Facts are small, and hold no ids or paths."""
        return files.read_json(f"{self.location(reference)}/{DONE}")["facts"]

    def keep(
        self,
        stage: str,
        about: tuple[str, ...],
        inputs: Any,
        make: Callable[[str], Facts],
        *,
        keeps_parts: bool = False,
    ) -> Reference:
        """Unless this code has made the output from `inputs` before, `make` writes it anew.

        The mark of completion is written last. What `make` leaves under `parts` survives a crash,
        and with `keeps_parts` it also survives a change of inputs.
        """
        fingerprint = files.fingerprint(code_digest(), inputs)
        location = self.location(Reference(stage, about, fingerprint))
        if is_new := not is_intact(location, fingerprint):
            _clear(location, fingerprint, keeps_parts=keeps_parts)
            files.write_json(f"{location}/{PENDING}", fingerprint)
            done = {"format": FORMAT, "fingerprint": fingerprint, "facts": make(location)}
            files.write_json(f"{location}/{DONE}", done | {"checksums": checksums(location)})
        for leftover in [PENDING] if keeps_parts else [PENDING, PARTS]:
            files.remove(f"{location}/{leftover}")
        return Reference(stage, about, fingerprint, is_new)

    def holds(self, reference: Reference) -> bool:
        """Whether all its files are there. Zarr checks their content as it reads them."""
        location = self.location(reference)
        done = files.read_json(f"{location}/{DONE}") or {}
        is_same = done.get("fingerprint") == reference.fingerprint
        return is_same and done["checksums"].keys() <= set(files.listing(location))

    def register(self, samples: Iterable[tuple[str, str]]) -> None:
        """Note each subject and photo digest before the run stores them, so that `forget` can."""
        location = f"{self.outputs}/{SUBJECTS}"
        known = files.read_json(location) or {}
        merged = {subject: set(digests) for subject, digests in known.items()}
        for subject, photo in samples:
            merged.setdefault(subject, set()).update(filter(None, [photo]))
        if (listed := {subject: sorted(digests) for subject, digests in merged.items()}) != known:
            files.write_json(location, listed)


@cache
def code_digest() -> str:
    """Of this library's source. It is in every fingerprint, so no output outlives its method."""
    source = sorted(
        path for path in Path(__file__).parents[1].rglob("*") if path.suffix in (".py", ".html")
    )
    return files.fingerprint(
        version("evenmatch"), [files.digest_of(x.read_bytes()) for x in source]
    )


def _clear(location: str, fingerprint: str, *, keeps_parts: bool) -> None:
    """Remove what was made from other inputs, or else just what a crash cut short."""
    files.remove(f"{location}/{DONE}")
    names = files.listing(location)
    doomed = {name for name in names if name.endswith(".partial")}
    if files.read_json(f"{location}/{PENDING}") != fingerprint:
        doomed |= {name.split("/")[0] for name in names} - ({PARTS} if keeps_parts else set())
    for name in doomed:
        files.remove(f"{location}/{name}")


def is_intact(location: str, fingerprint: str | None = None) -> bool:
    if not (done := files.read_json(f"{location}/{DONE}")):
        return False
    refuse_newer(done, location)
    is_same = fingerprint in (None, done.get("fingerprint"))
    return is_same and done.get("checksums") == checksums(location)


def checksum(location: str) -> int:
    return zlib.crc32(files.read(location))


def checksums(location: str) -> dict[str, int]:
    names = [x for x in files.listing(location) if x.split("/")[0] not in (DONE, PENDING, PARTS)]
    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(checksum, [f"{location}/{name}" for name in names])
        return dict(zip(names, sums, strict=True))


def refuse_newer(marker: dict[str, Any], where: object) -> None:
    if marker.get("format", FORMAT) > FORMAT:
        raise InputError(
            f"{where} is in format {marker['format']}, and this evenmatch reads up to format "
            f"{FORMAT}. Upgrade evenmatch."
        )


def slug(name: str) -> str:
    """A name that is safe as a file's, and differs wherever the names do."""
    safe = re.sub(r"[^\w.-]+", "-", name).strip(".-")[:60]
    return name if safe == name else f"{safe}-{files.fingerprint(name)[:6]}"
