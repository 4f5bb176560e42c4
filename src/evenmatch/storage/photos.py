"""Work on photos, kept by the digest of each photo."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from evenmatch.storage import files
from evenmatch.workers import Workers

FOLDER = "photos"
_MOST_BYTES = 2**30
_UNREADABLE = (
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    PermissionError,
    ValueError,
)


class Entry(NamedTuple):
    subject: str  # so that a subject can be forgotten even after leaving the manifest
    status: str
    content: bytes  # a template, or the measures as float64


def photo_digests(locations: Sequence[str], workers: Workers) -> list[str]:
    """Blank for a photo that cannot be opened."""

    def of(location: str) -> str:
        try:
            return files.digest_of(read_photo(location))
        except _UNREADABLE:
            return ""

    batches = [locations[start : start + 256] for start in range(0, len(locations), 256)]
    done = workers.run_here(
        lambda batch: [of(one) if one else "" for one in batch], batches, "Reading photos"
    )
    return [digest for batch in done for digest in batch]


def forget_photos(store: str, subject: str, digests: Collection[str], *, is_dry_run: bool) -> int:
    """Remove the subject's entries and those of the given photos. Returns how many there are."""
    count = 0
    for name in files.listing(f"{store}/{FOLDER}"):
        location = f"{store}/{FOLDER}/{name}"
        entries = _read_entries(location)
        kept = {key: e for key, e in entries.items() if e.subject != subject and key not in digests}
        count += len(entries) - len(kept)
        if not is_dry_run and not kept:
            files.remove(location)
        elif not is_dry_run and len(kept) < len(entries):
            _write(location, kept)
    return count


def read_photo(location: str) -> bytes:
    system, path = files.filesystem(location)
    with system.open(path) as file:
        return bytes(file.read(min(system.size(path), _MOST_BYTES)))


def read_entries(folder: str) -> dict[str, Entry]:
    names = [name for name in files.listing(folder) if name.endswith(".npz")]
    return {
        key: entry for name in names for key, entry in _read_entries(f"{folder}/{name}").items()
    }


def write_entries(folder: str, entries: dict[str, Entry]) -> None:
    _write(f"{folder}/{files.fingerprint(list(entries))}.npz", entries)


def _read_entries(location: str) -> dict[str, Entry]:
    if not (part := files.read_arrays(location)):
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
    files.write_arrays(location, arrays)
