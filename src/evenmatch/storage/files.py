"""Files in a folder or at an fsspec URL, and fingerprints of content."""

import atexit
import hashlib
import json
import os
import posixpath
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fsspec
from fsspec.core import url_to_fs

from evenmatch.errors import InputError


def is_url(location: str) -> bool:
    return "://" in location


def join(base: str, path: str) -> str:
    """`path` as seen from the folder `base`."""
    path = path.replace("\\", "/")
    if is_url(path):
        return path
    if is_url(base):
        protocol, folder = base.split("://", 1)
        return f"{protocol}://{posixpath.normpath(posixpath.join(folder, path))}"
    return os.path.normpath(Path(base, os.path.expanduser(path)))  # noqa: PTH111


def parent(location: str) -> str:
    return join(location, "..")


def filesystem(location: str) -> tuple[fsspec.AbstractFileSystem, str]:
    if not is_url(location):
        return fsspec.filesystem("file", auto_mkdir=True), Path(location).absolute().as_posix()
    try:
        # Other machines write here too, so a remembered listing would be stale.
        found: tuple[fsspec.AbstractFileSystem, str] = url_to_fs(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        raise InputError(f"{location}: {error}") from None
    return found


def read(location: str) -> bytes:
    system, path = filesystem(location)
    return bytes(system.cat_file(path))


def write(location: str | Path, content: bytes) -> None:
    """The file appears whole or not at all."""
    system, path = filesystem(str(location))
    if is_url(str(location)):
        system.pipe_file(path, content)
        return
    partial = Path(f"{path}.{uuid.uuid4().hex}.partial")
    try:
        system.pipe_file(str(partial), content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def read_json(location: str | Path) -> Any:
    """None if the file is missing or damaged."""
    try:
        return json.loads(read(str(location)))
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return None


def write_json(location: str | Path, content: Any) -> None:
    write(location, json.dumps(content).encode())


def listing(folder: str) -> list[str]:
    """Every file below the folder, relative to it."""
    system, path = filesystem(folder)
    return sorted(posixpath.relpath(file, path) for file in system.find(path))


def remove(location: str) -> None:
    system, path = filesystem(location)
    if system.exists(path):
        # `rm` would read [ and * in a name as a pattern.
        for file in system.find(path) if is_url(location) else ():
            system.rm_file(file)
        if not is_url(location):
            system.rm(path, recursive=True)


def copy_folder(origin: str, target: str) -> None:
    for name in listing(origin):
        system, path = filesystem(f"{target}/{name}")
        system.pipe_file(path, read(f"{origin}/{name}"))


def local_copy(location: str) -> Path:
    """The file or folder on this machine: itself, or a copy that lasts as long as the process."""
    if not is_url(location):
        return Path(location)
    system, path = filesystem(location)
    copy = _scratch() / Path(path).name
    try:
        system.get(path, str(copy), recursive=system.isdir(path))
    except FileNotFoundError:
        raise InputError(f"{location}: No such file.") from None
    return copy


@contextmanager
def written_here(location: str) -> Iterator[Path]:
    """A path on this machine, whose file ends up at `location`."""
    path = _scratch() / "file" if is_url(location) else Path(location)
    yield path
    if is_url(location):
        write(location, path.read_bytes())


def _scratch() -> Path:
    folder = tempfile.TemporaryDirectory(prefix="evenmatch-")
    atexit.register(folder.cleanup)
    return Path(folder.name)


def fingerprint(*parts: Any) -> str:
    """A digest of arrays, tables and whatever JSON can hold."""

    def plain(value: Any) -> Any:
        if hasattr(value, "model_dump"):
            return value.model_dump(mode="json")
        if hasattr(value, "columns"):
            return {name: value[name].to_numpy() for name in value.columns}
        if getattr(value, "ndim", 0) and value.dtype.kind in "biuf":
            flat = value.ravel()
            return [value.dtype.str, value.shape, hashlib.sha256(flat.view("u1")).hexdigest()]
        return value.tolist() if hasattr(value, "tolist") else repr(value)

    return hashlib.sha256(json.dumps(parts, default=plain, sort_keys=True).encode()).hexdigest()[
        :32
    ]


def digest(location: str) -> str:
    """A digest of a file's content, or of all that a folder holds."""
    system, path = filesystem(location)
    if system.isdir(path):
        return fingerprint({name: digest(f"{location}/{name}") for name in listing(location)})
    with system.open(path) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
