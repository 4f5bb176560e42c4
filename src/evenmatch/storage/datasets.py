"""The one way that a Dataset goes to Zarr and back."""

from typing import Any

import numpy as np
import xarray as xr
from zarr.codecs import Crc32cCodec
from zarr.storage import LocalStore

from evenmatch.storage import files
from evenmatch.storage.store import FORMAT, refuse_newer

_CHUNK_BYTES = 2**25


def save(dataset: xr.Dataset, location: str) -> None:
    """No compression, which gains little here, but a checksum: altered bytes would read as data."""
    encoding = {}
    for name, array in dataset.variables.items():
        chunks = [max(size, 1) for size in array.shape]
        if chunks:
            longest = int(np.argmax(chunks))
            chunks[longest] = -(-chunks[longest] // (array.nbytes // _CHUNK_BYTES + 1))
        encoding[name] = {"compressors": [Crc32cCodec()], "chunks": tuple(chunks)}
    dataset.assign_attrs(format=FORMAT).to_zarr(
        for_zarr(location), mode="w", encoding=encoding, consolidated=False, write_empty_chunks=True
    )


def for_zarr(location: str) -> Any:
    """A folder's name would be searched for fsspec's `::`."""
    return location if files.is_url(location) else LocalStore(location)


def opened(location: str, **options: Any) -> xr.Dataset:
    return xr.open_dataset(for_zarr(location), engine="zarr", consolidated=False, **options)


def load(location: str) -> xr.Dataset:
    with opened(location) as stored:
        refuse_newer(stored.attrs, location)
        dataset = stored.load().drop_encoding()
    texts = {name: a.astype(object) for name, a in dataset.variables.items() if a.dtype.kind == "T"}
    return dataset.assign(texts)
