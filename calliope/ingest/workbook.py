"""Reads the sheets of a workbook into cells."""

import zipfile
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, PasswordError, SheetVisibleEnum

from calliope.core.errors import InvalidInput
from calliope.ingest.grid import Grid, cells_from_rows
from calliope.ingest.reading import Reading, ReadOptions, listed

MAX_UNPACKED_BYTES = 4 << 30


def read_workbook(path: Path, options: ReadOptions, reading: Reading) -> list[Grid]:
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            grids = [_grid(book.get_sheet_by_name(name)) for name in _chosen(book.sheet_names, options.sheet)]
            hidden = {sheet.name for sheet in book.sheets_metadata if sheet.visible != SheetVisibleEnum.Visible}
    except PasswordError:
        raise InvalidInput("protected_workbook", "The workbook has a password. Save a copy without one.") from None
    except (CalamineError, zipfile.BadZipFile) as error:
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
            grid.note("hidden_sheet", "This sheet is hidden in the workbook. It was read like the others.")
    return filled


def _chosen(names: list[str], wanted: str | None) -> list[str]:
    if wanted is None:
        return names
    if found := [name for name in names if name.strip().casefold() == wanted.strip().casefold()]:
        return found
    raise InvalidInput("unknown_sheet", f"There is no sheet {wanted!r}. Set `sheet` to one of {listed(names, 30)}.")


def _grid(sheet: CalamineSheet) -> Grid:
    # A workbook has one type of number, so whole ones arrive as floats.
    rows = [
        [int(cell) if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**53 else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False)
    ]
    grid = Grid(cells_from_rows(rows if any(str(cell).strip() for row in rows for cell in row) else []), sheet.name)
    if merged := sheet.merged_cell_ranges:
        grid.note(
            "merged_cells",
            f"There are merged cells in rows {listed(sorted({top + 1 for (top, _), _ in merged}))}. "
            "The first cell of each holds the value, and the others are empty.",
        )
    return grid
