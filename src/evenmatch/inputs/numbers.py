"""Numbers as people type them."""

import re
from collections.abc import Callable, Collection

import numpy as np
import pandas as pd

from evenmatch.errors import InputError
from evenmatch.inputs.cohorts import find_column, source_of

MISSING = ("", "NaN", "nan", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "<NA>", "-")

_PLAIN = r"[-+]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|inf|infinity|nan)"
_GROUPED = r"[-+]?[1-9][0-9]{0,2}"


def is_number(cell: str) -> bool:
    return bool(re.fullmatch(_PLAIN, cell.lower().replace(",", ".").replace("\u2212", "-")))


def are_numbers(cells: Collection[str]) -> bool:
    return any(map(is_number, cells)) and all(c in MISSING or is_number(c) for c in cells)


def shows_decimal_comma(cell: str) -> bool:
    return "," in cell and is_number(cell) and not re.fullmatch(_GROUPED + r",[0-9]{3}", cell)


def parse_numbers(cells: pd.Series, where: Callable[[int], str]) -> np.ndarray:
    """Read text as float64, NaN where it is missing. `where` names a cell by its position."""
    text = cells.astype("str").fillna("").str.strip().str.lower()
    text = text.mask(text.isin([word.lower() for word in MISSING]), "nan")
    if not text.str.fullmatch(_PLAIN).all():
        text = _without_grouping(text.str.normalize("NFKC").str.replace("\u2212", "-"))
        if (is_unclear := _is_unclear(text)).any():
            at = int(is_unclear.argmax())
            raise InputError(
                f"{where(at)}: the mark in {cells.iloc[at]!r} could be a decimal or a thousands "
                "separator. Save the numbers with a decimal point and no thousands separator."
            )
        text = text.str.replace(",", ".")
        if (is_text := ~text.str.fullmatch(_PLAIN)).any():
            at = int(is_text.argmax())
            raise InputError(
                f"{where(at)}: {cells.iloc[at]!r} is not a number. Correct it, or leave it blank."
            )
    return text.astype("float64[pyarrow]").to_numpy(np.float64, na_value=np.nan)


def to_numbers(frame: pd.DataFrame, column: str) -> np.ndarray:
    return parse_numbers(
        frame[find_column(frame, column)],
        lambda at: f"{source_of(frame)}, row {frame.index[at]}, column {column}",
    )


def _without_grouping(text: pd.Series) -> pd.Series:
    """Drop the thousands separators that can be nothing else."""
    for mark, ending in (
        (",", r"(?:\.[0-9]*|,[0-9]{3})"),
        (r"\.", r"(?:,[0-9]*|\.[0-9]{3})"),
        ("[ '\u2019]", r"(?:[.,][0-9]*)?"),
    ):
        is_grouped = text.str.fullmatch(rf"{_GROUPED}(?:{mark}[0-9]{{3}})+{ending}")
        text = text.mask(is_grouped, text.str.replace(mark, "", regex=True))
    return text


def _is_unclear(text: pd.Series) -> pd.Series:
    """Flag 1,234 unless other cells show decimal commas, and 1.234 if they do."""
    could_group = text.str.fullmatch(_GROUPED + r",[0-9]{3}")
    if (text.str.contains(",") & ~could_group).any():
        return text.str.fullmatch(_GROUPED + r"\.[0-9]{3}")
    return could_group
