"""A workbook's sheet as rows of cells."""

import re
import zipfile
from collections.abc import Collection
from pathlib import Path

from evenmatch import limits
from evenmatch.inputs import text
from evenmatch.inputs.text import as_text, suffix_of


def read_sheet(path: str | Path, expected: Collection[str]) -> list[text.Row]:
    """Return the first visible sheet among those that show the most expected names."""
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    def rows_of(name: str) -> list[text.Row]:
        sheet = book.get_sheet_by_name(name, load_merged_cells=suffix_of(path) != ".ods")
        cells = sheet.to_python(skip_empty_area=False)
        for (top, left), (bottom, _) in sheet.merged_cell_ranges or []:
            for row in cells[top + 1 : bottom + 1]:  # a cell merged downwards speaks for each row
                row[left : left + 1] = cells[top][left : left + 1]
        return [row for row in enumerate(map(as_text, cells), 1) if any(row[1])]

    with text.reading(path, "a workbook"):
        _enforce_workbook_limits(path)
        with CalamineWorkbook.from_path(path) as book:
            shown = (s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible)
            return max(
                map(rows_of, shown),
                key=lambda rows: (text.names_found(rows[: text.HEAD_ROWS], expected), bool(rows)),
            )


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
