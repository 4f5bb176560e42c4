"""Re-runs: an output is used again only if its fingerprint fits and every file of it is intact."""

import re
import zlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evenmatch.errors import InputError
from evenmatch.storage import files

FORMAT = 1
DONE, PENDING, PARTS, SUBJECTS = "done.json", "pending.json", "parts", "subjects.json"

Facts = dict[str, Any]


@dataclass(frozen=True)
class Output:
    """A stage's folder in the store. `facts` are small, and hold no ids or paths."""

    location: str
    fingerprint: str
    facts: Facts
    is_reused: bool


@dataclass(frozen=True)
class Store:
    root: str

    def open(self) -> "Store":
        """Create the store for its owner alone, or check that this release can read it."""
        if not files.is_url(self.root):
            Path(self.root).mkdir(mode=0o700, parents=True, exist_ok=True)
        marker = f"{self.root}/evenmatch-store.json"
        if (found := files.read_json(marker)) is not None:
            refuse_newer(found, self.root)
        elif any(not name.startswith("evenmatch-store.json") for name in files.listing(self.root)):
            raise InputError(
                f"{self.root} holds files that evenmatch did not write. Name another folder."
            )
        else:
            files.write_json(marker, {"format": FORMAT})
        return self

    def keep(
        self, place: str, inputs: Any, make: Callable[[str], Facts], *, keeps_parts: bool = False
    ) -> Output:
        """Return the output at `place`. Unless it was made from `inputs`, `make` writes it anew.

        The mark of completion is written last. What `make` leaves under `parts` survives a crash,
        and with `keeps_parts` it also survives a change of inputs.
        """
        location, fingerprint = f"{self.root}/{place}", files.fingerprint(FORMAT, inputs)
        if not (is_reused := is_intact(location, fingerprint)):
            _clear(location, fingerprint, keeps_parts=keeps_parts)
            files.write_json(f"{location}/{PENDING}", fingerprint)
            done = {"format": FORMAT, "fingerprint": fingerprint, "facts": make(location)}
            files.write_json(f"{location}/{DONE}", done | {"checksums": checksums(location)})
        for leftover in [PENDING] if keeps_parts else [PENDING, PARTS]:
            files.remove(f"{location}/{leftover}")
        facts = files.read_json(f"{location}/{DONE}")["facts"]
        return Output(location, fingerprint, facts, is_reused)

    def register(self, run: str, subjects: Iterable[str], photos: Iterable[str]) -> None:
        """Note whose data a run stores, before it does, so that `forget` can find them."""
        location = f"{self.root}/{run}/{SUBJECTS}"
        known = files.read_json(location) or {}
        merged = {subject: set(digests) for subject, digests in known.items()}
        for subject, photo in zip(subjects, photos, strict=True):
            merged.setdefault(subject, set()).update(filter(None, [photo]))
        if (listed := {subject: sorted(digests) for subject, digests in merged.items()}) != known:
            files.write_json(location, listed)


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
    return fingerprint in (None, done.get("fingerprint")) and done.get("checksums") == checksums(
        location
    )


def checksum(location: str) -> int:
    return zlib.crc32(files.read(location))


def checksums(location: str) -> dict[str, int]:
    names = [
        name for name in files.listing(location) if name.split("/")[0] not in (DONE, PENDING, PARTS)
    ]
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
