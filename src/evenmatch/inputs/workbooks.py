"""A workbook's sheets as rows of cells."""

import re
import zipfile
from pathlib import Path

from evenmatch import limits
from evenmatch.inputs import text
from evenmatch.inputs.text import cell_text, suffix_of

_LAST_EXACT = 1e15  # a spreadsheet keeps 15 digits of a number


def read_sheets(path: str | Path) -> tuple[dict[str, list[text.Row]], int]:
    """The rows of each visible sheet that has any, and the number of hidden sheets."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    def rows_of(name: str) -> list[text.Row]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=suffix_of(path) != ".ods")
        cells = sheet.to_python(skip_empty_area=False)
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
            for row in cells[top + 1 : bottom + 1]:  # a cell merged downwards speaks for each row
                row[left : left + 1] = cells[top][left : left + 1]
        texts = ([*map(_as_saved, row)] for row in cells)
        return [row for row in enumerate(texts, 1) if any(row[1])]

    with text.reading(path, "a workbook"):
        _enforce_workbook_limits(path)
        with CalamineWorkbook.from_path(path) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            sheets = {name: rows for name in shown if (rows := rows_of(name))}
            return sheets, len(book.sheet_names) - len(shown)


def _as_saved(cell: object) -> str:
    is_cut = isinstance(cell, int | float) and abs(cell) >= _LAST_EXACT
    return f"{cell:.14E}" if is_cut else cell_text(cell)


def _enforce_workbook_limits(path: str | Path) -> None:
    """A small workbook can unpack to gigabytes, and calamine allocates a sheet's whole extent."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        limits.TABLE_BYTES.enforce(sum(part.file_size for part in archive.infolist()), str(path))
        for name in archive.namelist():
            with archive.open(name) as part:
                extent = re.search(rb'<dimension ref="\w+:([A-Z]+)(\d+)"', part.read(4096))
            if extent:
                columns = sum((letter - 64) * 26**i for i, letter in enumerate(extent[1][::-1]))
                limits.SHEET_CELLS.enforce(columns * int(extent[2]), str(path))
