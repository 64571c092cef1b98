"""Finds the table among the cells: its header, and the rows and columns that are not data."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from statistics import median_high

import numpy as np
import numpy.typing as npt
import pyarrow as pa
import pyarrow.compute as pc

from calliope.core.errors import InvalidInput
from calliope.ingest.grid import Grid, matches, where
from calliope.ingest.numbers import MISSING, NUMBER_LIKE, read_numbers
from calliope.ingest.reading import ReadOptions, listed

HEAD_ROWS = 200
FOOT_ROWS = 20
KINDS = {
    "blank": re.compile(""),
    "year": re.compile(r"(19|20)\d\d"),
    "date": re.compile(r"\d{1,4}[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{2,4}([T ].*)?|\d{4}-\d\d"),
    "number": re.compile(NUMBER_LIKE),
}
TOTAL = (
    r"(?i:(?:grand |sub-? ?)?(?:totals?|totale|totaal|totalt|sum|summe|summa|suma|gesamt|gesamtsumme|insgesamt|razem"
    r"|итого|всего|合计|合計|总计|總計|합계)(?:[ :(].*)?|.+ total)"
)
FOOTNOTE = re.compile(
    r"[*#©†]|(sources?|notes?|quelle|generated|exported|printed|end of)\b.*[ :]|\(?\d+ (rows?|records?)\b", re.I
)


def kind_of(cell: str) -> str:
    return next((kind for kind, pattern in KINDS.items() if pattern.fullmatch(cell.strip())), "label")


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


def _filled(row: list[str]) -> list[str]:
    return [cell for cell in row if cell]


def _rows_equal_to(grid: Grid, cells: Sequence[str]) -> npt.NDArray[np.int64]:
    """Narrows column by column, so that only one column is read in full."""
    positions = np.arange(grid.cells.num_rows)
    for column, cell in zip(grid.cells.columns, cells, strict=True):
        if positions.size:
            candidates = column if positions.size == len(column) else column.take(positions)
            positions = positions[where(pc.equal(pc.utf8_trim_whitespace(candidates).fill_null(""), cell))]
    return positions


def drop_blank_rows(grid: Grid, options: ReadOptions) -> None:
    blank = _rows_equal_to(grid, [""] * grid.cells.num_columns)
    if blank.size == grid.cells.num_rows:
        raise InvalidInput("empty_file", "The file is empty: no cell holds a value. Export it again.")
    if blank.size:
        grid.drop(blank)
    if inner := [row for row in (blank + 1).tolist() if grid.row_numbers[0] < row < grid.row_numbers[-1]]:
        grid.note("blank_rows", f"Blank rows were skipped: {listed(inner)}.")


def drop_blank_margins(grid: Grid, options: ReadOptions) -> None:
    def is_blank(column: pa.ChunkedArray) -> bool:
        return not pc.any(pc.not_equal(pc.utf8_trim_whitespace(column), "")).as_py()

    kept = [i for i, column in enumerate(grid.cells.columns) if not (is_blank(column[:9]) and is_blank(column))]
    grid.cells = grid.cells.select(kept)


def take_header(grid: Grid, options: ReadOptions) -> None:
    if options.header_row is None:
        head = grid.rows(0, HEAD_ROWS)
        start = table_start(head, grid.row_numbers)
        has_header = not _is_data(head[start], head[start + 1 :])
    else:
        start, has_header = int(np.searchsorted(grid.row_numbers, options.header_row)), options.header_row > 0
        if has_header and options.header_row not in grid.row_numbers:
            raise InvalidInput(
                "bad_header_row", f"Row {options.header_row} is blank or past the end. Set `header_row`."
            )
    number = grid.row_numbers[start]
    if start:
        titles = [" ".join(_filled(row)) for row in grid.rows(0, start)]
        message = f"Rows above the header (row {number}) were skipped: {listed(titles)}. See `header_row`."
        grid.note("title_rows", message, titles, header_row=[int(number), int(grid.row_numbers[0])])
    if not has_header and options.header_row is None:
        grid.note("no_header", f"Row {number} looks like data, so columns are numbered. Else set `header_row`.")
    grid.keep(start)
    if has_header:
        _check_row_lengths(grid)
    drop_blank_margins(grid, options)
    written = grid.rows(0, 1)[0] if has_header else [""] * grid.cells.num_columns
    if has_header:
        # Markdown and SQL consoles draw a rule under the header.
        grid.keep(1 + any(all(re.fullmatch(r":?-{3,}:?", cell) for cell in row) for row in grid.rows(1, 2)))
        if (repeats := _rows_equal_to(grid, written)).size and len(written) > 1:
            grid.note(
                "repeated_header", f"Rows that repeat the header were skipped: {listed(grid.row_numbers[repeats])}."
            )
            grid.drop(repeats)
    cleaned = [unicodedata.normalize("NFC", " ".join(name.split())) for name in written]
    names = unique_names(cleaned)
    grid.cells = grid.cells.rename_columns(names)
    if has_header and (made := [name for name, old in zip(names, cleaned, strict=True) if name != old]):
        grid.note("renamed_columns", f"Columns with a blank or repeated name were named {listed(made)}.")


def table_start(head: list[list[str]], row_numbers: npt.NDArray[np.int64]) -> int:
    """The position of the first row that is not a title, a comment or a "Label:, value" line."""
    widths = [len(_filled(row)) for row in head]
    usual = median_high([width for width in widths if width > 1] or [1])
    gap_after = [*(np.diff(row_numbers[: len(head)]) > 1), False]

    def names_values(position: int) -> bool:
        """A full row of labels, over a row that holds a number or a date."""
        cells, below = _filled(head[position]), head[position + 1 : position + 2]
        is_labels = len(cells) >= usual and all(kind_of(cell) == "label" and cell not in MISSING for cell in cells)
        return is_labels and any(kind_of(cell) != "label" for row in below for cell in _filled(row))

    def is_title(position: int) -> bool:
        row, cells = head[position], _filled(head[position])
        later = range(position + 1, min(position + 10, len(head) - 1))
        if usual == 1:
            is_set_off = gap_after[position] and " " in cells[0] and not any(gap_after[position + 1 :])
            return bool(later) and (cells[0].startswith("# ") or is_set_off)
        if not row[0] and all(row[1:]):  # pandas and R leave the corner above the row labels empty.
            return False
        if len(cells) == 1 or (len(cells) == 2 and cells[0].endswith(":") and not cells[1].endswith(":")):
            return True
        if len(cells) < usual or cells[0].startswith("# "):
            return any(names_values(i) for i in later)
        return not names_values(position) and any(gap_after[i - 1] and names_values(i) for i in later[:4])

    start = next((position for position in range(len(head)) if not is_title(position)), 0)
    # When most rows look like titles, they are a list with a remark beside the odd entry.
    return start if start <= len(head) / 2 or names_values(start) else 0


def _is_data(first: list[str], below: list[list[str]]) -> bool:
    """Whether the first row holds the same kinds of values as the rows under it."""
    if not below:
        return all(kind_of(cell) in ("number", "date") for cell in first)
    kinds = []
    for position, cell in enumerate(first):
        counts = Counter(kind_of(row[position]) for row in below if row[position] not in MISSING)
        usual = max(counts, key=counts.__getitem__, default="label")
        if usual != "label" and cell not in MISSING:
            kinds.append((kind_of(cell), usual))
    # Columns that are numbered 0, 1, 2 are named by those numbers.
    numbers = [int(cell) for cell in first if cell.isdecimal() and len(cell) < 5]
    counts_up = len(numbers) > 1 and numbers[0] < 2 and all(b == a + 1 for a, b in pairwise(numbers))
    is_numbered = counts_up and len(numbers) >= len(first) - 1 and (len(numbers) > 2 or numbers[0] == 0)
    return not is_numbered and all(kind != "label" for kind, _ in kinds) and any(a == b for a, b in kinds)


def _check_row_lengths(grid: Grid) -> None:
    """A row longer than the header has a stray separator, which puts its values in the wrong columns."""
    width = sum(column[0].is_valid for column in grid.cells.columns)
    for column in grid.cells.columns[width:]:
        if (long := where(pc.not_equal(pc.utf8_trim_whitespace(column), ""))).size:
            raise InvalidInput(
                "long_row",
                f"Row {grid.row_numbers[long[0]]} has more cells than the header's {width}: "
                f"{listed(_filled(grid.rows(long[0], long[0] + 1)[0]), 12)}. Put quotes around a value that holds "
                "the separator, or name every column, or set `separator` or `header_row` (0 reads every cell).",
            )


def drop_footnotes(grid: Grid, options: ReadOptions) -> None:
    """Among the last rows that hold only a few words, notes begin at the first that cannot be a record."""
    count, width = grid.cells.shape
    if options.keep_footer or width < 2:
        return
    foot = grid.rows(max(count - FOOT_ROWS, 0), count)

    def is_wordy(row: list[str]) -> bool:
        return len(_filled(row)) <= max(1, width // 3) and all(kind_of(cell) == "label" for cell in _filled(row))

    wordy = next((i for i, row in enumerate(reversed(foot)) if not is_wordy(row)), 0)
    body, tail = foot[: len(foot) - wordy], foot[len(foot) - wordy :]
    under_values = any(
        row[i] not in MISSING and holds_values([above[i] for above in body if not re.fullmatch(TOTAL, above[i])])
        for row in tail
        for i in range(width)
    )
    texts = [" ".join(_filled(row)) for row in tail]
    record_marks = tuple({row[0][:1] for row in body} & set("*#"))  # Orders and tickets are numbered #1, #2.
    for offset, text in enumerate(texts):
        position = count - wordy + offset
        after_gap = grid.row_numbers[position] - grid.row_numbers[position - 1] > 1
        is_marked = FOOTNOTE.match(text) and not (text.startswith(record_marks) and text[1:2].isalnum())
        if is_marked or (after_gap and " " in text) or (under_values and " " in " ".join(texts)):
            notes = listed(texts[offset:])
            grid.note("footnotes", f"Notes under the table were set aside: {notes}. Set `keep_footer` to keep them.")
            grid.keep(0, position)
            return


def holds_values(cells: Sequence[str]) -> bool:
    present = [cell for cell in cells if cell not in MISSING]
    return bool(present) and all(kind_of(cell) != "label" for cell in present)


def drop_total_row(grid: Grid, options: ReadOptions) -> None:
    count = grid.cells.num_rows
    if options.keep_footer or count < 2:
        return
    last = grid.rows(count - 1, count)[0]
    labelled = any(re.fullmatch(TOTAL, cell) for cell in last)
    if not labelled and (count < 3 or last[0]):
        return
    row = f"row {grid.row_numbers[-1]}: {listed(_filled(last))}"
    sums = [_ends_in_its_sum(column) for column, cell in zip(grid.cells.columns, last, strict=True) if cell]
    if any(sums) if labelled else count > 3 and all(sums):
        reason = "sums the rows above"
    elif labelled and _is_bare_label(last, grid.rows(max(count - FOOT_ROWS, 0), count - 1)):
        reason = "holds no amount"
    else:
        if not labelled and any(sums):  # Beside its sums, a total row may hold means or rates.
            grid.note("total_kept", f"The last row ({row}) may be a total, so a sum may count values twice.")
        return
    grid.note("total_row", f"The total row ({row}) was set aside, since it {reason}. Set `keep_footer` to keep it.")
    grid.keep(0, count - 1)


def _is_bare_label(row: list[str], above: list[list[str]]) -> bool:
    """A label alone under dates or numbers, as when the formulas beside it have no stored result."""
    filled = [i for i, cell in enumerate(row) if cell not in MISSING]
    return len(filled) == 1 and holds_values([each[filled[0]] for each in above])


def _ends_in_its_sum(column: pa.ChunkedArray) -> bool:
    values = pc.utf8_trim_whitespace(column).drop_null()
    values = values.filter(pc.invert(pc.is_in(values, pa.array(MISSING))))
    if len(values) < 2 or column[-1].as_py().strip() in MISSING:
        return False
    for mark in ".,":
        if numbers := read_numbers(values, mark):
            *_, total = amounts = numbers.values.to_numpy().astype(float)
            # Each row may have been rounded for display after the total was made.
            places = len(f"{total:.6f}".rstrip("0").partition(".")[2])
            slack = min(0.5 * len(amounts) * 10**-places, 0.005 * abs(total))
            if total and np.isfinite(amounts).all() and abs(amounts[:-1].sum() - total) <= slack:
                return True
    return False


def _rows_labelled_total(labels: pa.ChunkedArray) -> npt.NDArray[np.int64]:
    # Only what starts with a letter, or ends as "total" does, can match. This spares ids and dates the pattern.
    could_be = pc.or_(pc.greater_equal(labels, "A"), pc.or_(pc.ends_with(labels, "l"), pc.ends_with(labels, "L")))
    return where(could_be)[where(matches(labels.filter(could_be), TOTAL))]


def flag_doubtful_rows(grid: Grid, options: ReadOptions) -> None:
    """Rows that stay, though a reader should look at them."""
    if not grid.cells.num_rows:
        grid.note("no_rows", "The table has a header and no rows.")
        return
    if (short := where(grid.cells.columns[-1].is_null())).size:
        grid.note("short_rows", f"Rows with too few cells end in missing values: {listed(grid.row_numbers[short])}.")
    if (totals := _rows_labelled_total(grid.cells.column(0))).size:
        rows = listed(grid.row_numbers[totals])
        grid.note("total_kept", f"Rows labelled as totals were kept, so a sum may count values twice: {rows}.")
    first, *below = grid.rows(0, HEAD_ROWS)
    tops = [top for top, *rest in zip(first, *below, strict=True) if top not in MISSING and holds_values(rest)]
    if tops and len(tops) + len(below) > 2 and all(kind_of(top) == "label" for top in tops):
        grid.note(
            "second_header",
            f"Row {grid.row_numbers[0]} may hold units or a second header: {listed(tops)}. It was kept as data, which "
            "leaves those columns as text. Set `header_rows` to 2 to join it to the header.",
        )
