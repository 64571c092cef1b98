"""What a kernel says of a cell. The guest keeps within these limits, so a report that breaks one is forged."""

import json
from contextlib import suppress
from typing import Annotated, Any, Literal

import pyarrow as pa
from pydantic import AfterValidator, BaseModel, Field

from calliope.sandbox import guest
from calliope.sandbox.output import plain_text


class _Column(BaseModel):
    name: str
    type: Literal["bool", "int64", "uint64", "double", "timestamp[us]", "string"]
    values: list[Any]


def _as_table(columns: list[_Column]) -> pa.Table:
    arrays = [
        pa.array(each.values, "string").cast(each.type) if "[" in each.type else pa.array(each.values, each.type)
        for each in columns
    ]
    return pa.table(arrays, names=[each.name for each in columns])


def _strict_figure(figure: dict[str, Any]) -> dict[str, Any]:
    json.dumps(figure, allow_nan=False)
    if not isinstance(figure.get("data"), list) or not isinstance(figure.get("layout", {}), dict):
        raise ValueError("not a Plotly figure")
    return figure


_Text = Annotated[str, Field(max_length=guest.MAX_TEXT_CHARS), AfterValidator(plain_text)]
_Label = Annotated[str, Field(max_length=guest.MAX_DESCRIPTION_CHARS), AfterValidator(plain_text)]


class Report(BaseModel):
    traceback: _Text | None
    charts: list[Annotated[dict[str, Any], AfterValidator(_strict_figure)]] = Field(max_length=guest.MAX_FIGURES)
    tables: list[list[_Column]] = Field(max_length=guest.MAX_TABLES)
    variables: dict[_Label, _Label] = Field(max_length=guest.MAX_VARIABLES)
    kept: dict[_Label, bool] = Field(max_length=100 * guest.MAX_VARIABLES)

    def arrow_tables(self) -> list[pa.Table]:
        """Less any that Arrow cannot hold, such as one with a date past the year 9999."""
        tables = []
        for columns in self.tables:
            with suppress(pa.ArrowException, OverflowError):
                tables.append(_as_table(columns))
        return tables
