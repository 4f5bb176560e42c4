"""Two-dimensional arrays, in memory or on disk, opened without reading them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from evenmatch.errors import InputError
from evenmatch.inputs.text import as_text, column_name, reading, suffix_of

ID_NAMES = ["sample", "samples", "sample_id", "sample_ids", "path", "paths", "id", "ids"]
ID_NAMES += ["image", "file", "filename"]


@dataclass(frozen=True)
class Grid:
    source: str
    values: Any  # anything with a shape and a dtype that NumPy can read a slice of
    row_ids: list[str] | None = None
    column_ids: list[str] | None = None
    notes: Sequence[str] = field(default=(), kw_only=True)

    def __post_init__(self) -> None:
        if len(self.values.shape) != 2 or 0 in self.values.shape:
            raise InputError(
                f"{self.source}: expected rows and columns, got the shape {self.values.shape}."
            )
        if self.values.dtype.kind not in "fiu":
            raise InputError(f"{self.source}: expected real numbers, got {self.values.dtype}.")
        if self.row_ids is not None and len(self.row_ids) != self.values.shape[0]:
            raise InputError(
                f"{self.source}: has {len(self.row_ids):,} ids for {self.values.shape[0]:,} rows."
            )


def is_array_file(path: str | Path) -> bool:
    return suffix_of(path) in (".npy", ".npz", ".zarr") or Path(path).is_dir()


def open_grid(source: Any, name: str) -> Grid:
    """Open a .npy, .npz or Zarr path, or wrap a NumPy, xarray or Dask array called `name`."""
    if isinstance(source, str | Path):
        with reading(source, "an array of numbers"):
            return _open_file(source)
    if hasattr(source, "data_vars"):
        return _labelled(name, source[_only_grid(name, source.data_vars)], source.variables)
    if hasattr(source, "coords"):
        return _labelled(name, source, source.coords)
    with reading(name, "an array of numbers"):
        if isinstance(source, np.ma.MaskedArray):
            source = np.where(source.mask, np.nan, source.data)
        is_array = isinstance(getattr(source, "dtype", None), np.dtype)
        return Grid(name, source if is_array else np.asarray(source))


def _open_file(path: str | Path) -> Grid:
    name = str(path)
    if suffix_of(path) == ".npy":
        return Grid(name, np.lib.format.open_memmap(path, mode="r"))
    if suffix_of(path) == ".npz":
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            return _with_ids(name, dict(archive))

    import zarr

    from evenmatch.storage.datasets import for_zarr, opened

    store = zarr.open(for_zarr(str(path)), mode="r")
    arrays = {"": store} if isinstance(store, zarr.Array) else dict(store.arrays())
    grid = arrays[_only_grid(name, arrays)]
    # A chunk that is lost reads as the fill value, which can pass for data.
    if grid.nchunks_initialized < grid.nchunks and not np.isnan(grid.fill_value or 0):
        raise InputError(
            f"{name}: some chunks are missing. Copy the store again, or save it with NaN as its "
            "fill value or with write_empty_chunks."
        )
    has_dims = getattr(grid.metadata, "dimension_names", None) or "_ARRAY_DIMENSIONS" in grid.attrs
    if has_dims and grid is not store:
        return open_grid(opened(name), name)
    return _with_ids(name, arrays)


def _only_grid(name: str, arrays: Any) -> str:
    grids = [key for key in arrays if arrays[key].ndim == 2]
    usual = [key for key in grids if key in ("embedding", "embeddings", "score", "scores")]
    if len(usual or grids) != 1:
        raise InputError(
            f"{name}: expected one array of rows and columns, found {grids or 'none'}. "
            "Call the right one 'embeddings' or 'scores'."
        )
    return (usual or grids)[0]


def _with_ids(name: str, arrays: dict[str, Any]) -> Grid:
    lists = {column_name(key): array for key, array in arrays.items() if array.ndim == 1}
    ids = next((as_text(lists[key][:]) for key in ID_NAMES if key in lists), None)
    return Grid(name, arrays[_only_grid(name, arrays)], ids)


def _labelled(name: str, array: Any, variables: Any) -> Grid:
    def ids_along(dim: str) -> list[str] | None:
        lists = {str(key): v for key, v in variables.items() if v.dims == (dim,)}
        keys = [key for key in (*ID_NAMES, "probe", "reference") if key in lists]
        if dim in lists and lists[dim].dtype.kind not in "fiu":
            keys.append(dim)
        return as_text(lists[keys[0]].values) if keys else None

    if array.dims[1:] in (("sample",), ("probe",)):
        array = array.transpose()
    return Grid(name, array.variable, *map(ids_along, array.dims[:2]))
