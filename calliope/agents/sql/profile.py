"""What a model is told of a result: all of one that fits, or else its first rows and figures over the whole."""

from collections.abc import Iterable, Sequence

import pandas as pd

from calliope.charts.columns import is_numeric
from calliope.core.table import Table, json_value
from calliope.core.text import shorten
from calliope.models.tokens import estimate_tokens

FIGURES_FROM_ROWS = 26
FIRST_ROWS = 5
LOOKUP_ROWS = 50
MOST_COLUMNS = 20
CELL_CHARACTERS = 200
SIGNIFICANT_DIGITS = 12


def profile(frame: pd.DataFrame, most_tokens: int) -> str:
    lines = [f"{_count(len(frame), 'row')}."]
    figures = [
        "Over all rows:",
        *(f"- {name}: {_describe(each)}" for name, each in frame.iloc[:, :MOST_COLUMNS].items()),
    ]
    if frame.size <= most_tokens:
        whole = "\n".join(lines + _rows(frame) + (figures if len(frame) >= FIGURES_FROM_ROWS else []))
        if estimate_tokens(whole) <= most_tokens:
            return whole
    if len(frame.columns) > MOST_COLUMNS:
        lines.append(f"Only the first {MOST_COLUMNS} of {len(frame.columns)} columns are shown.")
    lines += [*figures, "The first rows only:", *_rows(frame.iloc[:FIRST_ROWS, :MOST_COLUMNS])]
    return shorten("\n".join(lines), most_tokens)


def first_rows(columns: list[str], rows: Sequence[Sequence[object]], most_characters: int) -> str:
    """What a look-up gave. It says when there is more."""
    lines = [_line(row) for row in (columns, *rows[:LOOKUP_ROWS])]
    count = (
        f"More than {LOOKUP_ROWS} rows, of which these are the first"
        if rows[LOOKUP_ROWS:]
        else _count(len(rows), "row")
    )
    return shorten("\n".join([f"{count}:", *lines]), most_characters)


def plain_answer(table: Table) -> str:
    """The answer when no model is asked to word one."""
    if table.row_count == 1:
        return _named_cells(table, table.rows[0])
    if table.row_count is None:
        return f"The query returned more than {_count(len(table.rows), 'row')}."
    return f"The query returned {_count(table.row_count, 'row')}."


def stated_result(table: Table, most_rows: int) -> str:
    """The result's first rows in words, for when a model's summary cannot be trusted."""
    if len(table.rows) < 2:
        return plain_answer(table)
    shown = table.rows[:most_rows]
    count = plain_answer(table).removesuffix(".")
    lead = f"{count}:" if len(shown) == table.row_count else f"{count}. The first {len(shown)}:"
    return "\n".join([lead, *(_named_cells(table, row) for row in shown)])


def _named_cells(table: Table, row: Sequence[object]) -> str:
    return "; ".join(f"{column.name}: {_cell(value)}" for column, value in zip(table.columns, row, strict=True))


def _rows(frame: pd.DataFrame) -> list[str]:
    return [_line(row) for row in (tuple(frame.columns), *frame.itertuples(index=False, name=None))]


def _line(row: Iterable[object]) -> str:
    return " | ".join(map(_cell, row))


def _describe(column: "pd.Series[float]") -> str:
    values = column.dropna()
    figures: dict[str, object] = {"missing": len(column) - len(values)} if len(values) < len(column) else {}
    if is_numeric(column):
        as_float = values.astype(float)
        figures |= {"min": values.min(), "max": values.max(), "mean": as_float.mean(), "sum": as_float.sum()}
    elif len(values):
        texts = values.map(str)
        figures |= {"distinct": texts.nunique(), "from": texts.min(), "to": texts.max()}
    return ", ".join(f"{name} {_cell(value)}" for name, value in figures.items())


def _cell(value: object) -> str:
    if value is None or value is pd.NA or value is pd.NaT or value != value:
        return "NULL"
    if isinstance(value, float):
        return f"{value:.{SIGNIFICANT_DIGITS}g}"
    return shorten(" ".join(str(json_value(value)).split()), CELL_CHARACTERS)


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
