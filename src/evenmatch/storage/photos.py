"""Work on photos, kept by the digest of each photo: ten new photos cost ten photos."""

import hashlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from evenmatch.errors import InputError
from evenmatch.matchers import Matcher
from evenmatch.quality import MEASURES, Assessor
from evenmatch.storage import files
from evenmatch.storage.parts import read_part, write_part
from evenmatch.storage.store import Store
from evenmatch.workers import Workers

FOLDER, NO_FILE = "photos", "file not found"
_PHOTOS_A_TASK = 32
_MOST_BYTES = 2**30


class Photo(NamedTuple):
    digest: str
    location: str
    subject: str


class Entry(NamedTuple):
    subject: str  # so that a subject can be forgotten even after leaving the manifest
    status: str
    content: bytes  # a template, or the measures as float64


def photo_digests(locations: Sequence[str], workers: Workers) -> list[str]:
    """Blank for a photo that cannot be opened."""

    def of(location: str) -> str:
        try:
            return _digest(_read(location))
        except (
            FileNotFoundError,
            IsADirectoryError,
            NotADirectoryError,
            PermissionError,
            ValueError,
        ):
            return ""

    batches = [locations[start : start + 256] for start in range(0, len(locations), 256)]
    done = workers.run_here(
        lambda batch: [of(one) if one else "" for one in batch], batches, "Reading photos"
    )
    return [digest for batch in done for digest in batch]


@dataclass(frozen=True)
class PhotoWork:
    store: Store
    matcher: Matcher
    assessor: Assessor | None

    def templates(self, digests: Iterable[str]) -> tuple[list[str], list[bytes]]:
        """Each completed photo's status and template."""
        found = _entries(self._templates) | {"": Entry("", NO_FILE, b"")}
        entries = [found[digest] for digest in digests]
        return [entry.status for entry in entries], [entry.content for entry in entries]

    def measures(self, digests: Iterable[str]) -> pd.DataFrame:
        found, blank = _entries(self._measures), np.full(len(MEASURES), np.nan)
        rows = [np.frombuffer(found[digest].content) if digest else blank for digest in digests]
        return pd.DataFrame(rows, columns=list(MEASURES))

    def complete(self, photos: Sequence[Photo], workers: Workers) -> int:
        """Enrol and measure the photos that need it, each decoded once. Returns how many did."""
        templates, measures = _entries(self._templates), _entries(self._measures)
        needs: dict[tuple[bool, bool], list[Photo]] = {}
        for photo in {photo.digest: photo for photo in photos if photo.digest}.values():
            wants = (
                photo.digest not in templates,
                bool(self.assessor) and photo.digest not in measures,
            )
            needs.setdefault(wants, []).append(photo)
        jobs = [
            (batch[start : start + _PHOTOS_A_TASK], *wants)
            for wants, batch in needs.items()
            for start in range(0, len(batch) * any(wants), _PHOTOS_A_TASK)
        ]
        workers.run(self._enrol, jobs, "Enrolling photos")
        return sum(len(job[0]) for job in jobs)

    @property
    def _templates(self) -> str:
        return f"{self.store.root}/{FOLDER}/templates-{self.matcher.fingerprint[:32]}"

    @property
    def _measures(self) -> str:
        measured_by = self.assessor.fingerprint[:32] if self.assessor else "none"
        return f"{self.store.root}/{FOLDER}/measures-{measured_by}"

    def _enrol(self, job: tuple[list[Photo], bool, bool]) -> None:
        from evenmatch.photos import enrol

        photos, wants_template, wants_measures = job

        def contents() -> Iterator[bytes]:
            for photo in photos:
                if _digest(content := _read(photo.location)) != photo.digest:
                    raise InputError(f"{photo.location} changed during the run. Run again.")
                yield content

        assessor = self.assessor if wants_measures else None
        done = enrol(
            contents(), matcher=self.matcher, assessor=assessor, wants_template=wants_template
        )
        made: dict[str, list[Any]] = {
            self._templates: [e.template if e.template is not None else b"" for e in done]
            * wants_template,
            self._measures: [np.array([*e.measures.values()], float) for e in done]
            * wants_measures,
        }
        for folder, values in made.items():
            entries = {
                photo.digest: Entry(photo.subject, enrolment.status, bytes(value))
                for photo, enrolment, value in zip(photos, done, values, strict=False)
            }
            if entries:
                _write(f"{folder}/{files.fingerprint(list(entries))}.npz", entries)


def forget_photos(store: Store, subject: str, digests: Collection[str], *, is_dry_run: bool) -> int:
    """Remove the subject's entries and those of the given photos. Returns how many there are."""
    count = 0
    for name in files.listing(f"{store.root}/{FOLDER}"):
        location = f"{store.root}/{FOLDER}/{name}"
        entries = _read_entries(location)
        kept = {key: e for key, e in entries.items() if e.subject != subject and key not in digests}
        count += len(entries) - len(kept)
        if not is_dry_run and not kept:
            files.remove(location)
        elif not is_dry_run and len(kept) < len(entries):
            _write(location, kept)
    return count


def _read(location: str) -> bytes:
    system, path = files.filesystem(location)
    with system.open(path) as file:
        return bytes(file.read(min(system.size(path), _MOST_BYTES)))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _entries(folder: str) -> dict[str, Entry]:
    names = [name for name in files.listing(folder) if name.endswith(".npz")]
    return {
        key: entry for name in names for key, entry in _read_entries(f"{folder}/{name}").items()
    }


def _read_entries(location: str) -> dict[str, Entry]:
    if not (part := read_part(location)):
        return {}
    contents = np.split(part["content"], part["size"].cumsum()[:-1])
    rows = zip(part["text"].tolist(), contents, strict=True)
    return {
        key: Entry(subject, status, content.tobytes()) for (key, subject, status), content in rows
    }


def _write(location: str, entries: dict[str, Entry]) -> None:
    arrays = {
        "text": np.array([(key, entry.subject, entry.status) for key, entry in entries.items()]),
        "size": np.array([len(entry.content) for entry in entries.values()]),
        "content": np.frombuffer(b"".join(entry.content for entry in entries.values()), np.uint8),
    }
    write_part(location, arrays)
