"""The transform file: an .npz of plain arrays, with the facts as JSON in one of them."""

import json
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evenmatch import limits
from evenmatch.errors import InputError
from evenmatch.storage import files

FORMAT_VERSION = 2

_DAMAGE = (ValueError, KeyError, TypeError, AttributeError, EOFError, RuntimeError, MemoryError)


def flatten(value: Any, name: str) -> dict[str, np.ndarray]:
    """The arrays in nested dataclasses, by dotted name."""
    if not is_dataclass(value):
        return {} if value is None else {name: np.array(value, order="C")}
    parts = (flatten(getattr(value, one.name), f"{name}.{one.name}") for one in fields(value))
    return {key: array for part in parts for key, array in part.items()}


def save(location: str, facts: dict, arrays: dict[str, np.ndarray]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION, **facts})
    with files.written(location) as draft, draft.open("wb") as file:
        np.savez(file, allow_pickle=False, facts=np.frombuffer(text.encode(), np.uint8), **arrays)


@contextmanager
def opened(path: Path) -> Iterator[tuple[dict, dict]]:
    """Yield the facts and the nested arrays. A fault in making sense of them is an InputError."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as content:
            size = sum(member.file_size for member in zipfile.ZipFile(file).infolist())
            limits.TRANSFORM_BYTES.enforce(size, str(path))
            facts = json.loads(content["facts"].tobytes())
            if (version := facts["format_version"]) > FORMAT_VERSION:
                raise InputError(
                    f"{path}: format version {version} is newer than the {FORMAT_VERSION} that "
                    "this evenmatch reads. Upgrade evenmatch."
                )
            parts: dict = {}
            for key in content:
                *parents, leaf = key.split(".")
                branch = parts
                for parent in parents:
                    branch = branch.setdefault(parent, {})
                branch[leaf] = content[key]
        yield facts, parts
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror or error}.") from error
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"{path}: not a transform file, or a damaged one ({error}). Fit it again."
        ) from error
