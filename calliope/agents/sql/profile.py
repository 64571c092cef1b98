"""What a model is told of a result: all of a small one, or the first rows and figures over the whole of a large one."""

import pandas as pd

from calliope.charts.columns import is_numeric
from calliope.core.table import Table, json_value
from calliope.core.text import shorten

WHOLE_UP_TO_ROWS = 25
FIRST_ROWS = 5
MOST_COLUMNS = 20
CELL_CHARACTERS = 80
SIGNIFICANT_DIGITS = 12


def profile(frame: pd.DataFrame, most_characters: int) -> str:
    lines = [f"{_count(len(frame), 'row')}."]
    if len(frame.columns) > MOST_COLUMNS:
        lines.append(f"Only the first {MOST_COLUMNS} of {len(frame.columns)} columns are shown.")
        frame = frame.iloc[:, :MOST_COLUMNS]
    if len(frame) <= WHOLE_UP_TO_ROWS and len(whole := "\n".join(lines + _rows(frame))) <= most_characters:
        return whole
    lines += ["Over all rows:", *(f"- {name}: {_describe(column)}" for name, column in frame.items())]
    lines += ["The first rows only:", *_rows(frame.head(FIRST_ROWS))]
    return shorten("\n".join(lines), most_characters)


def plain_answer(table: Table) -> str:
    """The answer when no model is asked to word one."""
    if table.row_count == 1:
        cells = zip(table.columns, table.rows[0], strict=True)
        return "; ".join(f"{column.name}: {_cell(value)}" for column, value in cells)
    if table.row_count is None:
        return f"The query returned more than {_count(len(table.rows), 'row')}."
    return f"The query returned {_count(table.row_count, 'row')}."


def _rows(frame: pd.DataFrame) -> list[str]:
    rows = [tuple(frame.columns), *frame.itertuples(index=False, name=None)]
    return [" | ".join(map(_cell, row)) for row in rows]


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
