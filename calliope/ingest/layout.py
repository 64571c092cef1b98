"""Finds the tables among the cells, and sets aside the rows that are no records."""

import re
from dataclasses import replace

import numpy as np

from calliope.core.errors import InvalidInput
from calliope.ingest.grid import Grid, where
from calliope.ingest.headers import HEAD_ROWS, ROWS_BELOW, name_columns, take_header
from calliope.ingest.kinds import Row, filled, is_record, kind_of, names_values, value_columns
from calliope.ingest.reading import ReadOptions, listed
from calliope.ingest.totals import drop_totals

FOOT_ROWS = 40
MOST_TABLES = 50
FOOTNOTE = re.compile(
    r"[-_=]{3,}$|[*#©†]+ |[*#©†].* .* |(sources?|(foot)?notes?|quelle|fuente|stand)( \d+)? ?:|\(?\d+ (rows?|records?)\b"
    r"|(report )?(generated|exported|printed|downloaded)(:| (on|at|by|from|\d))|end of (report|file|data|statement)",
    re.IGNORECASE,
)


def tables_in(grid: Grid, options: ReadOptions) -> list[Grid]:
    blank = grid.rows_equal_to(dict.fromkeys(range(grid.cells.num_columns), ""))
    grid.drop(np.union1d(blank, np.flatnonzero(np.isin(grid.row_numbers, options.skip_rows + grid.skipped))))
    if not grid.cells.num_rows:
        raise InvalidInput("empty_file", "The file is empty: no cell holds a value. Export it again.")
    tables = [grid]
    for table in tables:
        table.cells = table.cells.select([i for i in range(table.cells.num_columns) if not table.is_blank(i)])
        first, names = table.row_numbers[0], take_header(table, options)
        _drop_repeats(table, names)
        if not options.keep_footer:
            if len(tables) < MOST_TABLES and (rest := _split_off(table, names, grid.name)):
                tables.append(rest)
            _drop_footnotes(table)
            drop_totals(table)
        name_columns(table, names)
        if not table.cells.num_rows:
            table.note("no_rows", "The table has a header and no rows.")
            continue
        if inner := [row for row in (blank + 1).tolist() if first < row < table.row_numbers[-1]]:
            table.note("blank_rows", f"Blank rows were skipped: {listed(inner)}.")
        if short := table.row_numbers[where(table.cells.columns[-1].is_null())].tolist():
            table.note("short_rows", f"Rows with too few cells end in missing values: {listed(short)}.")
        options = options.model_copy(update={"header_row": None, "header_rows": None})
    return tables


def _drop_repeats(grid: Grid, names: Row) -> None:
    if len(names) > 1 and (repeats := grid.rows_equal_to(dict(enumerate(names)))).size:
        grid.note("repeated_header", f"Rows that repeat the header were skipped: {listed(grid.row_numbers[repeats])}.")
        grid.drop(repeats)


def _split_off(grid: Grid, names: Row, sheet: str | None) -> Grid | None:
    """Another table begins after a blank row, with a header that is no record of this one."""
    for gap in (np.flatnonzero(np.diff(grid.row_numbers) > 1)[:HEAD_ROWS] + 1).tolist():
        rows = grid.rows(gap, gap + ROWS_BELOW)
        titles = next((i for i, row in enumerate(rows) if len(filled(row)) > 1), 0)
        header, below = rows[titles], [row for row in rows[titles + 1 :] if len(filled(row)) > 1][:3]
        if not (named := names_values(header, below)) or any(kind_of(cell) in ("number", "date") for cell in header):
            continue
        kinds = value_columns(grid.rows(max(gap - ROWS_BELOW, 0), gap))
        misfits = {i for i in kinds if kind_of(header[i]) not in ("blank", kinds[i])}
        # One word under a column of numbers, such as "absent", may be a record's.
        signs = len(misfits) + bool(titles) + bool({*filled(header)} & {*names})
        signs += (len(filled(header)) != len(filled(names))) + (grid.blanks_before(gap) > 1)
        if signs < 2 or not (misfits or len(named) > 1) or is_record(header, kinds):
            continue
        number = int(grid.row_numbers[gap + titles])
        rest = replace(grid, cells=grid.cells[gap:], name=f"{sheet or ''} row {number}".strip(), notes=[], units={})
        rest.row_numbers, rest.is_further = grid.row_numbers[gap:], True
        message = f"The sheet holds a second table, from row {number}, which is kept apart. To start at it, set "
        message += f"`header_row` to {number}; to read all as one, set `keep_footer`."
        grid.note("second_table", message, keep_footer=[False, True])
        grid.keep(0, gap)
        return rest
    return None


def _drop_footnotes(grid: Grid) -> None:
    """Among the last rows that hold no values, notes begin at the first that cannot be a record."""
    count, width = grid.cells.shape
    start = max(count - FOOT_ROWS, 0)
    rows = grid.rows(start, count, ragged=True)
    kinds = value_columns(rows)

    def is_remark(row: Row) -> bool:
        cells = filled(row)
        is_few = len(cells) <= max(1, width // 3) and all(kind_of(cell) == "label" for cell in cells)
        is_marked = FOOTNOTE.match(cells[0]) and not is_record([*row, *[""] * width], kinds)
        return is_few or (cells[0].endswith(":") and len(cells) == 2) or bool(is_marked)

    end = next((i + 1 for i in reversed(range(len(rows))) if not is_remark(rows[i])), len(rows))
    kinds = value_columns(rows[:end])
    for offset, row in enumerate(rows[end:] if width > 1 else [], start=end):
        text, position = " ".join(filled(row)), start + offset
        words, column = len(text.split()), row.index(filled(row)[0])
        longest = max(len(cell.split()) for above in rows[:end] for cell in [*above[column : column + 1], "x x"])
        is_misplaced = any(kind_of(each[i]) == "label" for each in rows[offset:] for i in kinds if i < len(each))
        is_sparse = len(filled(row)) * 4 <= min(len(filled(above)) for above in rows[:end])
        is_apart = grid.blanks_before(position) > 0
        signs = (is_apart, is_misplaced, len(row) < width, words > longest or is_sparse, words > longest + 3)
        if FOOTNOTE.match(text) or filled(row)[0].endswith(":") or sum(signs) > 1:
            lines = [" ".join(filled(each)) for each in rows[offset:]]
            message = f"Notes under the table were set aside: {listed(lines)}. Set `keep_footer` to keep them."
            grid.note("footnotes", message, lines, keep_footer=[False, True])
            grid.keep(0, position)
            return
