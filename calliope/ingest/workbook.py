"""Reads the sheets of a workbook into cells."""

import re
import zipfile
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetVisibleEnum

from calliope.core.errors import InvalidInput, TooLarge
from calliope.ingest.grid import Grid, cells_from_rows, check_size
from calliope.ingest.layout import kind_of
from calliope.ingest.reading import Reading, ReadOptions, listed

MAX_UNPACKED_BYTES = 4 << 30
MAX_SHEET_CELLS = 50_000_000
DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)
# calamine gives each of these as an empty cell, so they are counted in the XML.
UNREADABLE_CELLS = {
    "error_cells": (rb' t="e"', "Cells that show an error such as #DIV/0! were read as missing values: {}."),
    "unsaved_formulas": (
        rb"</f>(?:<v ?/>|<v></v>)?</c>",
        "Formulas with no stored result were read as missing values: {}. Open the workbook and save it again.",
    ),
}


def read_workbook(path: Path, options: ReadOptions, reading: Reading) -> list[Grid]:
    try:
        if zipfile.is_zipfile(path):
            _inspect_xlsx(path, reading)
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            grids = [_grid(book.get_sheet_by_name(name), options) for name in _chosen(book.sheet_names, options.sheet)]
            hidden = {sheet.name for sheet in book.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible}
    except PasswordError:
        raise InvalidInput("protected_workbook", "The workbook has a password. Save a copy without one.") from None
    except BaseException as error:
        # Some damage makes calamine panic, and that exception can be neither imported nor caught as an Exception.
        if not isinstance(error, DAMAGE) and type(error).__name__ != "PanicException":
            raise
        raise InvalidInput(
            "bad_workbook", f"The file is damaged, or is not a workbook ({error}). Save it again as XLSX or CSV."
        ) from None
    filled = [grid for grid in grids if grid.cells.num_rows]
    if not filled:
        raise InvalidInput("empty_file", "Every sheet that was read is empty. Upload a workbook that holds data.")
    if empty := [grid.name for grid in grids if not grid.cells.num_rows]:
        reading.note("empty_sheets", f"Empty sheets were left out: {listed(empty)}.")
    for grid in filled:
        if grid.name in hidden:
            grid.is_hidden = True
            grid.note("hidden_sheet", "This sheet is hidden in the workbook. It was read all the same.")
    return filled


def _inspect_xlsx(path: Path, reading: Reading) -> None:
    """Checks sizes first, because calamine allocates the whole rectangle up to a sheet's farthest cell."""
    counts = Counter[str]()
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
            raise TooLarge("too_large", f"The workbook unpacks to over {MAX_UNPACKED_BYTES >> 30} GB. Split it.")
        for name in filter(re.compile(r"xl/worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
            rows = columns = 0
            with archive.open(name) as sheet:
                while xml := sheet.read(16 << 20):
                    # Cells that hold something; an empty one with only a style closes itself.
                    for letters, row in dict(re.findall(rb'<c r="([A-Z]{1,3})(\d+)"[^>/]*>', xml)).items():
                        column = sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters)))
                        rows, columns = max(rows, int(row)), max(columns, column)
                    counts.update({code: len(re.findall(mark, xml)) for code, (mark, _) in UNREADABLE_CELLS.items()})
            check_size(rows, columns, MAX_SHEET_CELLS)
    for code, count in (+counts).items():
        reading.note(code, UNREADABLE_CELLS[code][1].format(f"{count:,} in the workbook"))


def _chosen(names: list[str], wanted: str | None) -> list[str]:
    if wanted is None:
        return names
    if found := [name for name in names if name.strip().casefold() == wanted.strip().casefold()]:
        return found
    raise InvalidInput("unknown_sheet", f"There is no sheet {wanted!r}. Set `sheet` to one of {listed(names, 30)}.")


def _grid(sheet: CalamineSheet, options: ReadOptions) -> Grid:
    # A workbook has one type of number, so whole ones arrive as floats.
    rows = [
        [int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False)
    ]
    merged = sheet.merged_cell_ranges or []
    spans, filled = defaultdict[int, set[int]](set), []
    for (top, left), (bottom, right) in sorted(merged, key=lambda cells: cells[0][1]):
        if top >= len(rows) or left >= len(rows[top]):
            continue
        if right > left:
            spans[top + 1].update(range(left + 1, min(right + 1, len(rows[top]))))
        # An amount is not repeated, since it would then be summed once for each row.
        if options.fill_merged and right == left and (label := rows[top][left]) and _is_label(label, left, rows[top]):
            filled.append(top + 1)
            for row in rows[top + 1 : bottom + 1]:
                row[left] = label if any(cell != "" for cell in row) else ""
    grid = Grid(cells_from_rows(rows if any(str(cell).strip() for row in rows for cell in row) else []), sheet.name)
    grid.spans = dict(spans)
    if filled:
        starts = listed(sorted(set(filled)))
        grid.note("merged_labels", f"Labels merged down from rows {starts} were repeated. See `fill_merged`.")
    if len(filled) < len(merged):
        grid.note("merged_cells", "Where cells are merged across, or hold an amount, only the first has the value.")
    return grid


def _is_label(value: object, column: int, row: Sequence[object]) -> bool:
    """A number is one only at the start of its row, where it is a year or an id."""
    return kind_of(str(value)) not in ("number", "year") or all(cell == "" for cell in row[:column])
