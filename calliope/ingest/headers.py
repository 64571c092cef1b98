"""Joins a header of two rows, in which "2026" stands over "Q1" and "Q2", into one."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from calliope.core.errors import InvalidInput
from calliope.ingest.grid import Grid
from calliope.ingest.layout import HEAD_ROWS, holds_values, kind_of, table_start
from calliope.ingest.numbers import MISSING
from calliope.ingest.reading import ReadOptions, listed

SEARCHED_ROWS = 30
ROWS_BELOW = 10


def join_header_rows(grid: Grid, options: ReadOptions) -> None:
    if options.header_rows == 1 or (options.header_rows is None and options.header_row is not None):
        return
    position = int(np.searchsorted(grid.row_numbers, options.header_row)) if options.header_row else _find(grid)
    if position is None and options.header_rows == 2:
        position = table_start(grid.rows(0, HEAD_ROWS), grid.row_numbers)
    if position is not None:
        if position + 1 >= grid.cells.num_rows:
            raise InvalidInput("bad_header_row", "The header's two rows go past the end. Set `header_row`.")
        _join(grid, position, keeps_upper_number=bool(options.header_row))


def _find(grid: Grid) -> int | None:
    head = grid.rows(0, SEARCHED_ROWS + ROWS_BELOW)
    for position in range(min(SEARCHED_ROWS, len(head) - 2)):
        if _is_two_row_header(grid, position, head[position:][: ROWS_BELOW + 2]):
            return position
        if sum(map(bool, head[position])) > max(2, grid.cells.num_columns / 2):
            break  # The table has begun.
    return None


def _is_two_row_header(grid: Grid, position: int, rows: list[list[str]]) -> bool:
    """Errs towards no: a wrong yes would swallow a row of data."""
    upper, lower, *below = rows
    used = [i for i in range(len(upper)) if any(row[i] for row in rows)]
    spread = _spread(grid, position, upper, lower)
    grouped = [i for i in used if spread[i] and lower[i] and spread.count(spread[i]) > 1]
    is_title = all(spread[i] == upper[used[0]] for i in used if lower[i])
    are_adjacent = grid.row_numbers[position + 1] == grid.row_numbers[position] + 1
    if is_title or not (grouped and are_adjacent) or any(kind_of(cell) == "number" for cell in (*upper, *lower)):
        return False
    own_names = [lower[i] for i in used if lower[i] not in ("", upper[i])]
    if len(set(own_names)) == len(used) or len({_name(spread[i], lower[i]) for i in used}) < len(used):
        return False  # The lower row is enough alone, or the two together are not.

    def names_values(i: int) -> bool:
        cells = [row[i] for row in below]
        return holds_values(cells) and lower[i] not in MISSING and kind_of(lower[i]) not in map(kind_of, cells)

    if any(upper[i] and lower[i] not in ("", upper[i]) and not names_values(i) for i in set(used) - set(grouped)):
        return False
    is_merged_down = any(upper[i] and lower[i] == upper[i] for i in used)
    return all(map(names_values, grouped)) or (is_merged_down and int(grid.row_numbers[position]) in grid.spans)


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
