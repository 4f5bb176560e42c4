"""Small bundles of arrays that workers write, so that finished work survives a crash."""

import io
import zipfile

import numpy as np

from evenmatch.storage import files


def write_part(location: str, arrays: dict[str, np.ndarray]) -> None:
    content = io.BytesIO()
    np.savez(content, allow_pickle=False, **arrays)
    files.write(location, content.getvalue())


def read_part(location: str) -> dict[str, np.ndarray] | None:
    """None if it is missing or fails its checksums."""
    try:
        with zipfile.ZipFile(io.BytesIO(files.read(location))) as archive:
            members = {name.removesuffix(".npy"): archive.read(name) for name in archive.namelist()}
    except (FileNotFoundError, zipfile.BadZipFile, EOFError, ValueError, RuntimeError):
        return None
    return {name: np.load(io.BytesIO(content)) for name, content in members.items()}
