"""Finds where a table starts, and names its columns."""

import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from calliope.core.errors import InvalidInput
from calliope.ingest.grid import Grid
from calliope.ingest.kinds import Row, filled, is_record, kind_of, names_values, value_columns
from calliope.ingest.numbers import MISSING
from calliope.ingest.reading import ReadOptions, listed

HEAD_ROWS = 200
ROWS_BELOW = 12
JUDGED_COLUMNS = 60
# A unit, a survey's question or kind of answer, or a census's label.
DESCRIPTION = re.compile(r"[(\[{].*[)\]}]|.+ .+\?|.*!!.*|(?:Open-Ended )?Response|(?i:units?|einheit|unit[éà]|unidad)")


def start_scores(rows: list[Row], numbers: Sequence[int]) -> list[float]:
    """For each row, how consistent the table is if it starts there. `numbers` shows where blank rows were.

    A start earns 1 for covering the cells under it, and 0.5 more for naming columns that hold nothing but values.
    It pays for the most table-like row that it would set aside, so that weak evidence drops nothing.
    """
    lengths = [len(row) for row in rows]
    judged = min(max(*lengths, 2), JUDGED_COLUMNS)
    rows = [(row + [""] * judged)[:judged] for row in rows]
    cells = [filled(row) for row in rows]
    is_filled = np.array([list(map(bool, row)) for row in rows])
    terse = [1 - sum(len(cell.split()) > 4 for cell in row) / max(len(row), 1) / 2 for row in cells]
    scores, widest = list[float](), max(map(len, cells))
    for start, row in enumerate(rows[: max(len(rows) - 1, 1)]):
        if max(scores, default=0) > 1.4 or sum(len(each) > max(2, widest / 2) for each in cells[:start]) > 6:
            break  # The table has begun.
        # A block that ends at a blank row is judged alone if it is large enough to be a table, and its rows are alike.
        end = next((i for i in range(start + 1, len(rows)) if numbers[i] > numbers[i - 1] + 1), len(rows))
        is_alike = len({tuple(map(kind_of, each)) for each in rows[start + 1 : min(end, start + 4)]}) == 1
        if end - start <= max(2, (len(rows) - start) / 3) or not (
            is_alike and names_values(row, rows[start + 1 : end])
        ):
            end = len(rows)
        below = [rows[i] for i in range(start + 1, end) if len(cells[i]) > 1][:ROWS_BELOW]
        kinds, weights = value_columns(below), is_filled[start + 1 : end].sum(axis=0)
        names = is_filled[start].copy()
        names[0] |= names[1] and names.sum() + 1 >= np.count_nonzero(weights)  # pandas leaves the corner empty.
        score = weights[names].sum() / max(weights.sum(), 1) * (terse[start] + 3) / 4
        score += 0.5 * len(names_values(row, below)) / max(len(kinds), 1) * score
        width, cost = int((weights * 4 >= weights.max()).sum()), 0.0
        for i in range(start):
            if _is_caption(cells[i]):
                continue
            has_gap = numbers[start] - numbers[i] > start - i
            is_apart = has_gap and (len(cells[i]) == 2 or numbers[i + 1] > numbers[i] + 1)
            if not is_apart and len(cells[i]) >= width and is_record(rows[i], kinds):
                cost = 1.2
            weight = 0.3 if is_apart or lengths[i] != lengths[start] else 0.6
            cost = max(cost, weight * min(len(cells[i]) / width, 1) * terse[i] ** 2)
        scores.append(score / (1 + (len(cells[start]) > 1 and _is_caption(cells[start]))) - cost)
    return scores


def _is_caption(cells: Row) -> bool:
    """A title, a comment, or a line such as "Account:, 123"."""
    return len(cells) < 2 or cells[0].startswith("# ") or (cells[0].endswith(":") and not cells[1].endswith(":"))


def _start(head: list[Row], numbers: Sequence[int]) -> int:
    if sum(len(filled(row)) > 1 for row in head) > len(head) / 10 and any(len(filled(row)) > 1 for row in head[:-1]):
        start = int(np.argmax(start_scores(head, numbers)))
        if start <= len(head) / 2 or names_values(head[start], head[start + 1 :]):
            return start
    # A list, perhaps with a remark beside the odd entry. Only comments, or a title that stands apart, are above it.
    gaps = [i + 1 for i, (number, after) in enumerate(pairwise(numbers[:-1])) if after > number + 1]
    comments = next((i for i, row in enumerate(head) if not filled(row)[0].startswith("# ")), 0)
    return comments or int(gaps == [1] and " " in filled(head[0])[0])


def take_header(grid: Grid, options: ReadOptions) -> Row:
    """Sets aside what is above the records, and gives the columns' names as written: none if there is no header."""
    numbers = grid.row_numbers.tolist()[:HEAD_ROWS]
    if options.header_row is None:
        start = _start(grid.rows(0, HEAD_ROWS, ragged=True), numbers)
    elif options.header_row and options.header_row not in grid.row_numbers:
        raise InvalidInput("bad_header_row", f"Row {options.header_row} is blank or past the end. Set `header_row`.")
    else:
        start = int(np.searchsorted(grid.row_numbers, options.header_row))
    count = options.header_rows or 1
    if options.header_row is None and options.header_rows != 1:
        for upper in range(max(start - 1, 0), start + 1):
            if _groups_columns(grid, upper):
                start, count = upper, max(count, 2)
                break
    number = int(grid.row_numbers[start])
    if start:
        titles = [" ".join(filled(row)) for row in grid.rows(0, start)]
        message = f"Rows above the header (row {number}) were skipped: {listed(titles)}. See `header_row`."
        grid.note("title_rows", message, titles, header_row=[number, numbers[0]])
    grid.keep(start)
    first, *below = grid.rows(0, HEAD_ROWS)
    if options.header_row == 0:
        return []
    if options.header_row is None and count == 1 and _is_data(first, below):
        message = f"Row {number} looks like data, so columns are numbered. Else set `header_row`."
        grid.note("no_header", message, header_row=[0, number])
        return []
    if count > grid.cells.num_rows:
        raise InvalidInput("bad_header_row", "The header's rows go past the end. Set `header_row` or `header_rows`.")
    names = _joined(grid, count)[: len(grid.rows(0, 1, ragged=True)[0])]
    if count > 1:
        message = f"{count} rows from row {number} were joined into one header: {listed(filled(names))}."
        grid.note("two_row_header", f"{message} See `header_rows`.", header_rows=[count, 1])
    grid.keep(count)
    if options.header_rows is None:
        _take_descriptions(grid, names, count)
    return names


def _is_data(first: Row, below: list[Row]) -> bool:
    if not below:
        return all(kind_of(cell) in ("number", "date") for cell in filled(first))
    # Columns that are numbered 0, 1, 2 are named by those numbers.
    numbers = [int(cell) for cell in first if cell.isdecimal() and len(cell) < 5]
    counts_up = len(numbers) > 1 and numbers[0] < 2 and all(b == a + 1 for a, b in pairwise(numbers))
    is_numbered = counts_up and len(numbers) >= len(first) - 1 and (len(numbers) > 2 or numbers[0] == 0)
    return not is_numbered and is_record(first, value_columns(below))


def _take_descriptions(grid: Grid, names: Row, count: int) -> None:
    """Rows of units or of a survey's questions stand under the header, with words where the records have values."""
    head = grid.rows(0, ROWS_BELOW + 3)
    kinds, taken = value_columns(head[2:] or head[1:]), 0
    for position, row in enumerate(head[:3]):
        words = [row[i] for i in kinds if row[i] not in MISSING]
        own = [cell for i, cell in enumerate(row) if i not in kinds and cell not in MISSING]
        is_rule = all(re.fullmatch(":?-{3,}:?", cell) for cell in filled(row))  # As Markdown draws it.
        if not is_rule and (not words or any(kind_of(cell) != "label" for cell in words)):
            break
        is_unowned = len(names) > 1 and all(cell in names or DESCRIPTION.fullmatch(cell) for cell in own)
        is_marked = is_rule or all(map(DESCRIPTION.fullmatch, words))
        if is_marked or len(set(words)) > 2 or (is_unowned and not re.search(r"\d", row[0][:3])):
            taken = position + 1
        elif "number" in map(kind_of, row):
            break  # A record, which must not go with a remark under it.
        elif not position and names_values(row, head[1:]):
            message = f"Row {grid.row_numbers[0]} may hold units or a second header: {listed(words)}. It was kept as "
            message += f"data. Set `header_rows` to {count + 1} to join it to the header."
            grid.note("second_header", message, header_rows=[count, count + 1])
    pairs = [(name, cell) for row in head[:taken] for name, cell in zip(names, row, strict=False) if cell != name]
    if lines := [f"{name}: {cell}" for name, cell in pairs if cell.strip(":-") and not cell.startswith('{"')]:
        message = f"Rows under the header that describe the columns were set aside: {listed(lines)}. See `header_rows`."
        grid.note("column_notes", message, lines, header_rows=[None, count, min(count + taken, 4)])
    grid.keep(taken)


def _groups_columns(grid: Grid, position: int) -> bool:
    """Whether this row has "2026" over the next one's "Q1" and "Q2". Errs towards no, as a yes could swallow data."""
    if len(rows := grid.rows(position, position + 2 + ROWS_BELOW)) < 3:
        return False
    upper, lower, *below = rows
    used = [i for i in range(len(upper)) if any(row[i] for row in rows)]
    spread = _spread(grid, position, upper, lower)
    grouped = {i for i in used if spread[i] and lower[i] and spread.count(spread[i]) > 1}
    is_title = all(spread[i] == upper[used[0]] for i in used if lower[i])
    if is_title or not grouped or grid.blanks_before(position + 1) or "number" in map(kind_of, upper + lower):
        return False
    own = {i: lower[i] for i in used if lower[i] not in ("", upper[i])}
    if len(set(own.values())) == len(used) or len({(spread[i], lower[i]) for i in used}) < len(used):
        return False  # The lower row is enough alone, or the two together are not.
    named, kinds = names_values(lower, below), value_columns(below)
    has_value = any(lower[i] and not DESCRIPTION.fullmatch(lower[i]) for i in kinds)
    if 0 in kinds and all(row[0] for row in below) and not has_value and "" in upper[: used[-1] + 1]:
        return True  # A survey's choices under their question: the row has neither an id nor any other value.
    is_merged = any(upper[i] and lower[i] == upper[i] for i in used) and int(grid.row_numbers[position]) in grid.spans
    return {i for i in own if upper[i]} - grouped <= named and (grouped <= named or is_merged)


def _spread(grid: Grid, position: int, upper: Row, lower: Row) -> Row:
    """The upper row, with each name repeated over the columns that it stands for."""
    spread = list(upper)
    merged = grid.spans.get(int(grid.row_numbers[position]))
    for i in range(1, len(spread)):
        # Columns are still named by their place in the sheet.
        continues = int(grid.cells.column_names[i]) in merged if merged else bool(lower[i] and lower[i - 1])
        if continues and not spread[i]:
            spread[i] = spread[i - 1]
    return spread


def _joined(grid: Grid, count: int) -> Row:
    *uppers, lowest = grid.rows(0, count)
    rows = [*(_spread(grid, i, upper, lowest) for i, upper in enumerate(uppers)), lowest]
    return [" ".join(dict.fromkeys(filled(parts))) for parts in zip(*rows, strict=True)]


def name_columns(grid: Grid, written: Row) -> None:
    """Also drops the columns with neither a name nor a value, and refuses a row that is longer than the header."""
    for position in range(len(written) or grid.cells.num_columns, grid.cells.num_columns):
        if (long := grid.filled_in(position)).size:  # A stray separator has put its values in the wrong columns.
            raise InvalidInput(
                "long_row",
                f"Row {grid.row_numbers[long[0]]} has more cells than the header's {len(written)}: "
                f"{listed(filled(grid.rows(long[0], long[0] + 1)[0]), 12)}. Put quotes around a value that holds "
                "the separator, or name every column, or set `separator` or `header_row` (0 reads every cell).",
            )
    names = dict(enumerate(unicodedata.normalize("NFC", " ".join(name.split())) for name in written))
    kept = [i for i in range(grid.cells.num_columns) if names.get(i) or not grid.is_blank(i)]
    unique = unique_names([names.get(i, "") for i in kept])
    grid.cells = grid.cells.select(kept).rename_columns(unique)
    if written and (made := [name for name, i in zip(unique, kept, strict=True) if name != names[i]]):
        grid.note("renamed_columns", f"Columns with a blank or repeated name were named {listed(made)}.")


def unique_names(names: Sequence[str]) -> list[str]:
    taken, unique = set(names), dict[str, None]()
    for position, written in enumerate(names, start=1):
        name = stem = written or f"column_{position}"
        number = 1
        while name in unique or (name != written and name in taken):
            number += 1
            name = f"{stem}_{number}"
        unique[name] = None
    return list(unique)
