"""Work on photos, kept by the digest of each photo."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from evenmatch.errors import InputError
from evenmatch.storage import files
from evenmatch.workers import Workers

FOLDER = "photos"
# Decoder 1 read no GIF or AVIF, took deep levels as 16 bits, and turned no photo upright.
DECODER = 2
_MOST_BYTES = 2**30
_UNREADABLE = FileNotFoundError, IsADirectoryError, NotADirectoryError, PermissionError, ValueError


class Entry(NamedTuple):
    subject: str  # so that a subject can be forgotten even after leaving the manifest
    status: str
    content: bytes  # a template, or the measures as float64
    decoder: int = DECODER


def photo_digests(locations: Sequence[str], workers: Workers) -> list[str]:
    """Blank for a photo that cannot be opened."""

    def of(location: str) -> str:
        with suppress(*_UNREADABLE):
            return location and files.digest_of(read_photo(location))
        return ""

    jobs = [locations[start : start + 256] for start in range(0, len(locations), 256)]
    done = workers.run_here(lambda some: [*map(of, some)], jobs, "Reading photos")
    return [digest for some in done for digest in some]


def forget_photos(store: str, is_theirs: Callable[[str, Entry], bool], *, is_dry_run: bool) -> int:
    """Remove these entries, and any file that is damaged. Returns how many there are."""
    found = set[tuple[str, str]]()  # an entry that was checked again lies in two files
    for name in files.listing(f"{store}/{FOLDER}"):
        location = f"{store}/{FOLDER}/{name}"
        entries = _read_entries(location)
        kept = {key: entry for key, entry in entries.items() if not is_theirs(key, entry)}
        found |= {(files.parent(location), key) for key in entries or [name] if key not in kept}
        if not is_dry_run and not kept:
            files.remove(location)
        elif not is_dry_run and len(kept) < len(entries):
            _write(location, kept)
    return len(found)


def read_photo(location: str, digest: str = "") -> bytes:
    system, path = files.filesystem(location)
    with system.open(path) as file:
        content = bytes(file.read(min(system.size(path), _MOST_BYTES)))
    if digest and files.digest_of(content) != digest:
        raise InputError(f"{location} changed during the run. Run again.")
    return content


def read_entries(folder: str) -> dict[str, Entry]:
    parts = [f"{folder}/{name}" for name in files.listing(folder) if name.endswith(".npz")]
    entries = (item for part in parts for item in _read_entries(part).items())
    return dict(sorted(entries, key=lambda item: item[1].decoder))


def write_entries(folder: str, entries: dict[str, Entry]) -> None:
    if entries:
        _write(f"{folder}/{files.fingerprint(list(entries), DECODER)}.npz", entries)


def _read_entries(location: str) -> dict[str, Entry]:
    if not (part := files.read_arrays(location)):
        return {}
    contents = np.split(part["content"], part["size"].cumsum()[:-1])
    rows, decoder = zip(part["text"].tolist(), contents, strict=True), int(part.get("decoder", 1))
    return {key: Entry(who, status, x.tobytes(), decoder) for (key, who, status), x in rows}


def _write(location: str, entries: dict[str, Entry]) -> None:
    arrays = {
        "text": np.array([(key, entry.subject, entry.status) for key, entry in entries.items()]),
        "decoder": np.array(min(entry.decoder for entry in entries.values())),
        "size": np.array([len(entry.content) for entry in entries.values()]),
        "content": np.frombuffer(b"".join(entry.content for entry in entries.values()), np.uint8),
    }
    files.write_arrays(location, arrays)
