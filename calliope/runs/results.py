"""What a model is told of a tool's result, or of another agent's answer."""

import re
from dataclasses import dataclass
from typing import Any

import pandas as pd
import pyarrow as pa
from langchain_core.messages import AIMessage
from pydantic_core import to_json

from calliope.core.table_views import table_as_text
from calliope.runs.context import Context
from calliope.sessions.conversation import turn_of
from calliope.sql.access.privacy import WITHHELD_ANSWER


@dataclass(frozen=True)
class QueryResult:
    table_id: str
    note: str = ""  # what the checks changed or doubt, for the model that wrote the query


def as_text(context: Context, value: Any) -> str:
    """A result as text for a model. A DataFrame is also stored whole, as one of the run's tables."""
    if isinstance(value, QueryResult):
        return "\n".join(filter(None, [value.note, rows_of(context, value.table_id)]))
    if isinstance(value, pd.DataFrame | pd.Series):
        table_id = context.session.store(as_arrow(value))
        context.report.table(table_id)
        return rows_of(context, table_id)
    return value if isinstance(value, str) else as_json(value).decode()


def as_json(value: Any) -> bytes:
    def plain(other: Any) -> Any:
        return other.tolist() if hasattr(other, "tolist") else str(other)

    return to_json(value, fallback=plain, inf_nan_mode="null", bytes_mode="base64")


def as_arrow(data: "pd.DataFrame | pd.Series[Any]") -> pa.Table:
    """Converts a DataFrame for storing. A meaningful index becomes a column, and mixed types become text."""
    frame = pd.DataFrame(data)
    is_counter = frame.index.names == [None] and pd.api.types.is_integer_dtype(frame.index)
    frame = frame.reset_index(drop=is_counter, allow_duplicates=True)
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column))
        except (pa.ArrowException, OverflowError):
            columns.append(pa.array(column.astype("str")))
    return pa.Table.from_arrays(columns, names=list(map(str, frame.columns)))


def rows_of(context: Context, table_id: str) -> str:
    return table_as_text(context.resources.results.get(context.principal, table_id))


def handed_on(context: Context, answer: AIMessage) -> str:
    """An answer as another agent reads it: with a query's first rows, and withheld if they are private."""
    turn = turn_of(answer)
    if not context.resources.datasources.privacy(turn.datasource).shows_values:
        return WITHHELD_ANSWER
    if turn.table_id is None:
        return str(answer.text)
    table = context.resources.results.get(context.principal, turn.table_id)
    if not table.rows:
        return str(answer.text)
    rows = fenced(table_as_text(table))
    return rows if turn.verbatim else f"{answer.text}\n\n{rows}"


def fenced(text: str) -> str:
    """Puts text in a fence that is longer than any in it, so that none of it becomes Markdown."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"
