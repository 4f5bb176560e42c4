"""The manifest: one row for each sample, with its subject and labels."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
import pandas as pd

from evenmatch import limits
from evenmatch.errors import InputError
from evenmatch.inputs.cohorts import faulty_rows, find_column, source_of
from evenmatch.inputs.samples import id_key, is_numbered, sample_ids
from evenmatch.inputs.tables import read_table
from evenmatch.inputs.text import as_text, canonical, column_name, reading

Meanings = Mapping[str, Mapping[str, str]]  # for each column: what was typed, then what was meant

_PHOTOS = {".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp", ".heic", ".heif", ".avif"}
_PHOTOS |= {".jp2", ".pgm", ".ppm", ".gif"}
_IS_REFERENCE = {"probe": False, "reference": True, "gallery": True}


def read_manifest(
    path: str | Path,
    *,
    columns: Mapping[str, str] = {},
    values: Mapping[str, Mapping[str, str]] = {},
    encoding: str | None = None,
    folders: str | Path | None = None,
) -> pd.DataFrame:
    """Read a manifest as `read_table` does, always with `subject` and `sample` columns.

    `columns` maps our names to the file's, and `values` maps what was typed in a column to what
    was meant. `sample` defaults to the path, or else to the row's position from 0. With `folders`,
    which holds a folder of photos for each subject, `path` is the table of subjects.
    """
    expected = ["subject", "sample", "path", *columns.values()]
    table = read_table(path, expected=expected, encoding=encoding)
    header = list(table.columns)
    renamed = {column_name(ours): table[find_column(table, its)] for ours, its in columns.items()}
    table = table.assign(**renamed)
    meant = translator(values)
    for column in {find_column(table, name) for name in ("subject", *values)}:
        meanings = {cell: meant(column, cell) for cell in table[column].unique()}
        table[column] = table[column].map(meanings).astype("str")
    if folders:
        table = _one_row_a_photo(table, Path(folders), Path(path).parent)
    if not len(table):
        raise InputError(f"{path}: has a header, but no rows.")
    limits.SAMPLES.enforce(len(table), str(path))
    if "path" in table:
        table["path"] = table["path"].str.replace("\\", "/")
    table.attrs |= {"is_numbered": is_numbered(table), "header": header}
    return table.assign(sample=pd.array(sample_ids(table), "str"))


def translator(values: Meanings) -> Callable[[str, str], str]:
    """Return a function from a column and a cell to what was meant. Only ids are case-sensitive."""

    def key(column: str, cell: str) -> tuple[str, str]:
        return column, id_key(cell if column in ("subject", "sample") else column_name(cell))

    meanings = {
        key(column_name(column), str(typed)): str(meant)
        for column, mapping in values.items()
        for typed, meant in mapping.items()
    }
    return lambda column, cell: canonical(meanings.get(key(column, cell), cell))


def read_roles(labels: pd.DataFrame, column: str) -> np.ndarray:
    """Return for each row whether the column calls it a reference, and not a probe."""
    column = find_column(labels, column)
    roles = pd.Series(as_text(labels[column]), dtype="str").str.casefold()
    why = "{cell} is neither 'probe' nor 'reference'. Correct it, or map it with `values`"
    if problems := faulty_rows(labels, ~roles.isin(_IS_REFERENCE), column, why):
        raise InputError(*problems)
    return roles.map(_IS_REFERENCE).to_numpy(bool)


def _one_row_a_photo(subjects: pd.DataFrame, folders: Path, base: Path) -> pd.DataFrame:
    """Repeat each subject's row for its photos; the index still points into the table."""
    source = source_of(subjects)
    with reading(folders, "a folder"):
        photos = {
            id_key(folder.name): found
            for folder in sorted(folders.iterdir())
            if (found := _photos_in(folder, base))
        }
    if not photos:
        raise InputError(f"{folders}: no folder in it holds a photo.")
    problems = [
        f"{source}, row {row}, column subject: {subject!r} is listed twice. Keep one row."
        for row, subject in subjects["subject"][subjects["subject"].duplicated()].items()
        if subject
    ] + [
        f"{source}: no row for the folder {name!r}. Add one; its labels may be blank."
        for name in sorted(photos.keys() - set(subjects["subject"]))
    ]
    if problems:
        raise InputError(*problems[:20])
    # A subject with no photo keeps one row, so that it is counted as a failure to enrol.
    paths = [photos.get(subject, [""]) for subject in subjects["subject"]]
    table = subjects.drop(columns="sample", errors="ignore").assign(path=paths).explode("path")
    return table.astype("str")


def _photos_in(folder: Path, base: Path) -> list[str]:
    return [
        Path(os.path.relpath(file, base)).as_posix()
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() in _PHOTOS
        and not any(part.startswith(".") for part in file.relative_to(folder.parent).parts)
    ]
