"""A request for metrics, as a caller or a model writes it, and the reply."""

from typing import Literal

from pydantic import Field, FiniteFloat

from calliope.core.fields import Body, Bounded, Text
from calliope.core.table import Table

Value = Bounded | bool | int | FiniteFloat | None
Where = Text | list[Text] | dict[str, Value | list[Value]] | None


class MetricQuery(Body):
    metrics: list[Text] = Field(min_length=1)
    group_by: list[Text] = Field(
        [], description="`table.column`, or day, week, month, quarter, year, fiscal_quarter or fiscal_year."
    )
    where: Where = Field(
        None,
        description="SQL conditions on `table.column`, or an object of such columns and their values. All must hold.",
    )
    period: Text | None = Field(
        None,
        description="2025, 2025-Q1, 2025-H1, 2025-03, 2025-03-14, FY2026, FY2026-Q1, two of those with `..` between "
        "them, or this month, last quarter, last 30 days and the like.",
    )
    compare: Literal["year_before", "period_before"] | None = Field(
        None, description="Adds each metric's earlier value, and its change in percent."
    )
    order_by: list[Text] = Field([], description="Result columns. A leading `-` puts the largest first.")
    limit: int | None = Field(None, ge=1, le=2**62)


class MetricTable(Table):
    definitions: list[str] = Field(description="Sentences that give each metric's definition, and the exact dates.")
