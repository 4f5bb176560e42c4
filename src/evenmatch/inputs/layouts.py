"""Where a file's table begins, and what its columns are called.

A layout looks at the first rows. It returns the header, or None if the file is laid out otherwise.
For a file without a header it gives the names itself, with the number of the line above the table.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from evenmatch.inputs.arrays import ID_NAMES
from evenmatch.inputs.numbers import MISSING, is_number
from evenmatch.inputs.text import DELIMITERS, SPACES, Row, as_text, column_name, names_found

# By their number. The sample labels in these files are not unique, and so are not read.
_BOB_COLUMNS = {
    4: ["reference_subject", "probe_subject", "", "score"],
    5: ["reference_subject", "", "probe_subject", "", "score"],
}


@dataclass(frozen=True)
class Layout:
    description: str
    header: Callable[[Sequence[Row], Collection[str]], Row | None]  # given the expected names
    delimiters: Sequence[str] = (*DELIMITERS, SPACES)
    has_every_cell: bool = True  # between spaces, where any cell may be the one that was lost


def _any_header(rows: Sequence[Row], expected: Collection[str]) -> Row:
    """The fullest row with the most expected names, or else the first that is as full as most."""
    places = [
        [i for i, cell in enumerate(cells) if column_name(cell) in expected] for _, cells in rows
    ]
    filled = [sum(map(bool, cells)) for _, cells in rows]
    # pandas leaves the name of its index blank.
    width = [n + (n > 1 and not cells[0]) for n, (_, cells) in zip(filled, rows, strict=True)]
    if not any(places):
        usual = Counter(filled).most_common(1)[0][0]
        return next(row for row, n in zip(rows, width, strict=True) if n >= usual)
    best = max(range(len(rows)), key=lambda i: (names_found([rows[i]], expected), width[i]))
    # A title such as "Subject, gender and age" can tie with the header, but is wordier.
    tied = [
        row for i, row in enumerate(rows) if (places[i], width[i]) == (places[best], width[best])
    ]
    return min(tied, key=lambda row: len("".join(row[1])))


def _known_header(rows: Sequence[Row], expected: Collection[str]) -> Row | None:
    return _any_header(rows, expected) if names_found(rows, expected) else None


def _bob(rows: Sequence[Row], _: Collection[str]) -> Row | None:
    names = _BOB_COLUMNS.get(len(rows[0][1]))
    return (0, names) if names and all(map(_ends_in_a_score, rows)) else None


def _pyeer(rows: Sequence[Row], _: Collection[str]) -> Row:
    has_header = len(rows) > 1 and not _ends_in_a_score(rows[0])
    return rows[0][0] * has_header, [""] * (len(rows[has_header][1]) - 1) + ["score"]


def _ends_in_a_score(row: Row) -> bool:
    return row[1][-1] in MISSING or is_number(row[1][-1])


def _vectors(rows: Sequence[Row], expected: Collection[str]) -> Row:
    """Numbers, whose header and leading column of ids are both optional."""
    line, first = _any_header(rows, expected)
    has_header = _holds_names(first)
    body = [cells for number, cells in rows if number >= line + has_header]
    if has_header:
        names = [*map(column_name, first)]
    else:
        used = {i for cells in body for i, cell in enumerate(cells) if cell}
        names = [str(i) if i in used else "" for i in range(max(used) + 1)]
    if not {*ID_NAMES} & {*names} and names[0] not in expected and _leads_with_ids(body):
        is_pandas_index = not names[0] and [c[0] for c in body] == as_text(range(len(body)))
        names[0] = "" if is_pandas_index else "sample"
    return line - (not has_header), names


def _holds_names(cells: list[str]) -> bool:
    """Names, or the 0, 1, 2... that pandas writes for columns without."""
    names = [cell for cell in cells[1:] if cell not in MISSING]
    if len(names) > 1 and names in ([str(i + n) for i in range(len(names))] for n in (0, 1)):
        return True
    return sum(not is_number(name) for name in names) > len(names) / 2


def _leads_with_ids(body: list[list[str]]) -> bool:
    """Whether an unnamed first column is text, or whole numbers before fractions."""
    first = [cells[0] for cells in body if cells[0] not in MISSING]
    if sum(not is_number(cell) for cell in first) > len(first) // 10:
        return True
    has_fractions = any(not c.lstrip("-").isdigit() for cells in body for c in cells[1:] if c)
    return has_fractions and all(map(str.isdigit, first)) and len({*first}) == len(first)


# For each kind of file, the layouts in the order in which they are tried.
TABLES = [Layout("a header", _any_header, DELIMITERS)]
EMBEDDINGS = [Layout("a row of numbers", _vectors, has_every_cell=False)]
SCORE_LISTS = [Layout("lines that end in a score", _pyeer, [SPACES])]
SCORE_TABLES = [
    Layout("bob's 4 or 5 columns, each line ending in a score", _bob, [SPACES]),
    Layout("a header such as 'probe,reference,score'", _known_header),
]
