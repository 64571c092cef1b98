"""Joins a header of two rows, in which "2026" stands over "Q1" and "Q2", into one."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from calliope.core.errors import InvalidInput
from calliope.ingest.grid import Grid
from calliope.ingest.layout import holds_values, kind_of
from calliope.ingest.reading import ReadOptions, listed

SEARCHED_ROWS = 30
ROWS_BELOW = 10


def join_header_rows(grid: Grid, options: ReadOptions) -> None:
    if options.header_rows == 2:
        position = int(np.searchsorted(grid.row_numbers, options.header_row or 1))
        if position + 1 >= grid.cells.num_rows:
            raise InvalidInput("bad_header_row", "The header's two rows go past the end. Set `header_row`.")
        _join(grid, position, keeps_upper_number=True)
    elif options.header_rows is None and options.header_row is None:
        head = grid.rows(0, SEARCHED_ROWS + ROWS_BELOW)
        for position in range(min(SEARCHED_ROWS, len(head) - 2)):
            if _is_two_row_header(grid, position, head[position:][: ROWS_BELOW + 2]):
                _join(grid, position, keeps_upper_number=False)
                return
            if sum(map(bool, head[position])) > max(2, grid.cells.num_columns / 2):
                return  # The table has begun.


def _is_two_row_header(grid: Grid, position: int, rows: list[list[str]]) -> bool:
    upper, lower, *below = rows
    used = [i for i in range(len(upper)) if any(row[i] for row in rows)]
    is_title = not any(upper[used[0] + 1 :])
    if is_title or grid.row_numbers[position + 1] != grid.row_numbers[position] + 1:
        return False
    spread = _spread(grid, position, upper, lower)
    grouped = [i for i in used if spread[i] and lower[i] and spread.count(spread[i]) > 1]
    if not grouped or any(kind_of(cell) == "number" for cell in (*upper, *lower)):
        return False
    names = [_name(spread[i], lower[i]) for i in used]
    own_names = [lower[i] for i in used if lower[i] not in ("", upper[i])]
    needs_upper = len(set(own_names)) < len(used)
    if len(set(names)) < len(names):
        return False
    if int(grid.row_numbers[position]) in grid.spans:
        return needs_upper or not upper[used[0]]
    # With no merged cells to say so, the lower row could be data, unless it differs in kind from what is under it.
    return needs_upper and all(
        holds_values(cells := [row[i] for row in below]) and kind_of(lower[i]) not in map(kind_of, cells)
        for i in grouped
    )


def _spread(grid: Grid, position: int, upper: Sequence[str], lower: Sequence[str]) -> list[str]:
    """The upper row, with each name repeated over the columns that it stands for."""
    spread = list(upper)
    merged = grid.spans.get(int(grid.row_numbers[position]))
    for i in range(1, len(spread)):
        # Columns are still named by their place in the sheet.
        continues = int(grid.cells.column_names[i]) in merged if merged else bool(lower[i] and lower[i - 1])
        if continues and not spread[i]:
            spread[i] = spread[i - 1]
    return spread


def _name(upper: str, lower: str) -> str:
    return " ".join(dict.fromkeys(filter(None, (upper, lower))))


def _join(grid: Grid, position: int, *, keeps_upper_number: bool) -> None:
    upper, lower = grid.rows(position, position + 2)
    names = list(map(_name, _spread(grid, position, upper, lower), lower))
    first, second = grid.row_numbers[position : position + 2]
    grid.note(
        "two_row_header",
        f"Rows {first} and {second} were joined into one header: {listed(filter(None, names))}. See `header_rows`.",
    )
    header = pa.table([[name] for name in names], schema=grid.cells.schema)
    grid.cells = pa.concat_tables([grid.cells[:position], header, grid.cells[position + 2 :]])
    grid.row_numbers = np.delete(grid.row_numbers, position + keeps_upper_number)
