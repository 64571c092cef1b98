"""The table that the API returns, and the lossless JSON form of its values."""

import base64
import datetime
import json
import math
from decimal import Decimal
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, WrapValidator

ColumnType = Literal[
    "integer", "float", "decimal", "boolean", "text", "date", "time", "datetime", "binary", "json", "unknown"
]
SnapshotState = Literal["filling", "complete", "capped"]

# The client reads replies with these models, and a later server may send a value that they do not list.
OR_NEWER = WrapValidator(lambda value, check: value if isinstance(value, str) else check(value))

DEFAULT_PAGE_ROWS = 1000


class Column(BaseModel):
    name: str
    type: Annotated[ColumnType, OR_NEWER]


class Table(BaseModel):
    id: str
    columns: list[Column]
    rows: list[list[Any]]
    row_count: int | None
    truncated: bool
    snapshot: Annotated[SnapshotState, OR_NEWER]
    sql: str | None = None
    params: dict[str, Any] | None = None
    datasource: str | None = None
    chart: dict[str, Any] | None = Field(None, description="One that was drawn of it afterwards, and kept.")


def json_value(value: object) -> Any:
    match value:
        case float() if math.isnan(value):
            return "NaN"
        case float() if math.isinf(value):
            return "Infinity" if value > 0 else "-Infinity"
        case None | bool() | int() | float() | str():
            return value
        case bytes():
            return base64.b64encode(value).decode()
        case datetime.date() | datetime.time():
            return value.isoformat()
        case Decimal():
            return f"{value:f}"
        case datetime.timedelta():
            sign, value = ("-", -value) if value.days < 0 else ("", value)
            return f"{sign}P{value.days}DT{Decimal(value.seconds * 10**6 + value.microseconds) / 10**6:f}S"
        case list() | tuple():
            return [json_value(item) for item in value]
        case dict():
            return {str(key): json_value(item) for key, item in value.items()}
        case _:
            return str(value)


def loads_json(text: str | bytes) -> Any:
    """Reads a JSON column's value. A number that a float would change stays a decimal."""

    def number(written: str) -> float | Decimal:
        return float(written) if Decimal(repr(float(written))) == Decimal(written) else Decimal(written)

    return json.loads(text, parse_float=number)
