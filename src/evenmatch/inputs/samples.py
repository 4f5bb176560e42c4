"""Finding a manifest's rows by the ids that other files call them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import PurePosixPath

import pandas as pd

from evenmatch.errors import suggest
from evenmatch.inputs.cohorts import source_of
from evenmatch.inputs.text import as_text, canonical, column_name

REPEATED = -2
BY_POSITION = (
    "There are no sample ids, so rows were joined to the manifest's by position. If either was "
    "sorted on its own, the results are wrong."
)
ROW_ORDER = "Check that the rows are in the manifest's order, or save them with sample ids."


def id_key(name: str) -> str:
    """Ids are compared exactly, but for path separators and what the eye cannot tell apart."""
    return canonical(name).replace("\\", "/").removeprefix("./")


def column_text(labels: pd.DataFrame, name: str) -> list[str] | None:
    """Return the column of that name as text, or None if there is none."""
    found = [column for column in labels.columns if column_name(column) == name]
    return as_text(labels[found[0]]) if found else None


def is_numbered(labels: pd.DataFrame) -> bool:
    """Whether the samples have no ids but their positions."""
    has_ids = {"sample", "path"} & {*map(column_name, labels.columns)}
    return labels.attrs.get("is_numbered", not has_ids)


def sample_ids(labels: pd.DataFrame) -> list[str]:
    """Those given, or else each sample's path, or else its position from 0."""
    if (named := column_text(labels, "sample")) is not None:
        return named
    paths = column_text(labels, "path") or [""] * len(labels)
    return [path or str(place) for place, path in enumerate(paths)]


def sample_rows(labels: pd.DataFrame, ids: Sequence[str]) -> dict[str, int]:
    """Map ids to row positions, under the one way of naming samples that fits `ids` best.

    One way serves a whole file: a sample 7 that is missing must not be taken for subject 7.
    An id that several rows share maps to REPEATED.
    """
    wanted = {id_key(name) for name in ids}
    best: dict[str, int] = {}
    most = -1
    for names in _namings(labels):
        keys = [id_key(name) for name in names]
        if (found := len(wanted.intersection(keys))) > most:
            uses = Counter(keys)
            best = {key: row if uses[key] == 1 else REPEATED for row, key in enumerate(keys) if key}
            most = found
        if most == len(wanted):
            break
    return best


def why_unknown(name: str, rows: dict[str, int], labels: pd.DataFrame) -> str:
    if not name:
        return "the sample is blank. Fill it in, or delete the row."
    if rows.get(id_key(name)) == REPEATED:
        return f"{name!r} fits several rows of {source_of(labels)}. Give each sample its own id."
    padded = [key for key in rows if key.lstrip("0") == name.lstrip("0")]
    hint = suggest(name, padded or get_close_matches(name, list(rows)[:2000], 1) or list(rows)[:5])
    return f"{name!r} is not a sample of {source_of(labels)}. {hint}"


def _namings(labels: pd.DataFrame) -> Iterator[Sequence[str]]:
    if not is_numbered(labels):
        yield sample_ids(labels)
        paths = column_text(labels, "path") or sample_ids(labels)
        yield paths
        files = [PurePosixPath(id_key(path)) for path in paths]
        yield [file.name for file in files]
        yield [file.stem for file in files]
        return
    if "is_numbered" not in labels.attrs and not isinstance(labels.index, pd.RangeIndex):
        yield as_text(labels.index)
    subjects = column_text(labels, "subject") or []
    if len(set(subjects)) == len(labels):
        yield subjects
    yield sample_ids(labels)
