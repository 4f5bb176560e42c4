"""Delimited text: from bytes to rows of cells, and where among them the header is."""

import codecs
import csv
import io
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path

from evenmatch.errors import InputError

Row = tuple[int, list[str]]  # its number as the user sees it, and its cells

BLOCK_BYTES = 2**23
HEAD_ROWS = 200
DELIMITERS = (",", ";", "\t", "|")
SPACES = " "

# One code page only: given any second one, chardet misreads some short Western European names.
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_INVISIBLE = "\0 \t\r\n\v\f\xa0\u2007\u2009\u200b\u200e\u200f\u202f\u2060\u3000\ufeff\x1a"
_KEPT_AS_TEXT = re.compile(r"""="(.*)"|'([-+=@].*)""")


@contextmanager
def reading(path: object, kind: str) -> Iterator[None]:
    """Turn whatever a format's library raises about a missing or damaged file into InputError."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:
        why = getattr(error, "strerror", None) or str(error).rstrip(".") or "it is damaged"
        raise InputError(f"{path}: cannot be read as {kind}: {why}.") from error


def blocks(path: str | Path, encoding: str | None) -> Iterator[bytes]:
    """Yield the file as UTF-8, in runs of whole lines."""
    import chardet
    import pyarrow as pa

    decoder, rest = None, b""
    with reading(path, "text"), pa.input_stream(str(path)) as stream:
        try:
            while block := stream.read(BLOCK_BYTES):
                # Plain ASCII needs no decoding, and says nothing of the encoding.
                if decoder or encoding or not block.isascii() or b"\0" in block:
                    encoding = encoding or chardet.detect(
                        block, include_encodings=_ENCODINGS, max_bytes=len(block)
                    ).get("encoding")
                    if encoding is None:
                        raise InputError(f"{path}: is not a text file.")
                    decoder = decoder or codecs.getincrementaldecoder(encoding)()
                    block = decoder.decode(block).removeprefix("\ufeff").encode()
                end = block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1
                if end:
                    yield b"".join([rest, memoryview(block)[:end]])
                    rest = b""
                elif len(rest) > BLOCK_BYTES:
                    raise InputError(f"{path}: a line runs on for megabytes. Is it a table?")
                rest += block[end:]
            if decoder:
                decoder.decode(b"", final=True)
        except (UnicodeError, LookupError):
            raise InputError(
                f"{path}: cannot be read as {encoding}. Name its encoding, such as cp1250."
            ) from None
    if rest:
        yield rest


def lines_of(block: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(block), encoding="utf-8", newline="")


def clean(cell: str) -> str:
    """Strip a cell, and undo the two ways of keeping a spreadsheet from evaluating it."""
    cell = cell.strip(_INVISIBLE)
    if cell[:1] in "='" and (kept := _KEPT_AS_TEXT.fullmatch(cell)):
        return kept[1] or kept[2] or ""
    return cell


def canonical(cell: str) -> str:
    """One spelling for text that looks the same: composed accents, and ordinary spaces."""
    return unicodedata.normalize("NFC", cell).replace("\xa0", " ")


def column_name(header: object) -> str:
    return " ".join(canonical(clean(str(header))).split()).casefold()


def split(lines: Iterable[str], delimiter: str, source: object, start: int = 1) -> Iterator[Row]:
    """Yield the cleaned cells of each row that is not blank."""
    if delimiter == SPACES:
        for number, line in enumerate(lines, start):
            if (line := clean(line)) and not line.startswith("#"):
                yield number, line.split()
        return
    # An open quotation mark swallows every later line, and so this last one too.
    reader = csv.reader(chain(lines, ["\n", "\0"]), delimiter=delimiter, skipinitialspace=True)
    number = start
    try:
        for cells in reader:
            if cells == ["\0"]:
                return
            if cells and cells[-1].endswith("\n\0"):
                break
            if any(cells := [clean(cell) for cell in cells]):
                yield number, cells
            number = start + reader.line_num
    except csv.Error:
        pass
    raise InputError(f"{source}, row {number}: a quotation mark is never closed. Remove it.")


def head_rows(block: bytes, delimiter: str) -> list[Row]:
    rows: list[Row] = []
    try:
        rows.extend(split(islice(lines_of(block), HEAD_ROWS), delimiter, ""))
    except InputError:
        return rows  # the head may end inside a quoted cell; reading the whole will tell
    return rows


def find_delimiter(
    block: bytes, expected: Collection[str], choices: Sequence[str] = DELIMITERS
) -> str:
    """Choose the delimiter that shows the expected names, or else gives the most even rows."""

    def merit(delimiter: str) -> tuple[int, int, bool]:
        rows = head_rows(block, delimiter)
        widths = Counter(len(cells) for _, cells in rows if len(cells) > 1)
        # Where commas and semicolons both fit, the commas are decimal ones.
        return names_found(rows, expected), max(widths.values(), default=0), delimiter in ";\t"

    best = max(choices, key=merit)
    return best if merit(best)[1] else ";" if b"," in block[:4096] else choices[0]


def names_found(rows: Iterable[Row], expected: Collection[str]) -> int:
    return max((len({*map(column_name, cells)} & {*expected}) for _, cells in rows), default=0)


def find_header(rows: Sequence[Row], expected: Collection[str]) -> int:
    """Return the header's place: the fullest row with the most expected names.

    Without any such name it is the first row that is as full as most rows are.
    """
    places = [
        [i for i, cell in enumerate(cells) if column_name(cell) in expected] for _, cells in rows
    ]
    filled = [sum(map(bool, cells)) for _, cells in rows]
    # pandas leaves the name of its index blank.
    width = [n + (n > 1 and not cells[0]) for n, (_, cells) in zip(filled, rows, strict=True)]
    if not any(places):
        usual = Counter(filled).most_common(1)[0][0]
        return next(i for i, n in enumerate(width) if n >= usual)
    best = max(range(len(rows)), key=lambda i: (names_found([rows[i]], expected), width[i]))
    # A title such as "Subject, gender and age" can tie with the header, but is wordier.
    tied = [i for i in range(len(rows)) if (places[i], width[i]) == (places[best], width[best])]
    return min(tied, key=lambda i: len("".join(rows[i][1])))
