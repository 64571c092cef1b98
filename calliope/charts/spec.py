"""The chart that a model may ask for."""

from typing import Literal

import pandas as pd
from pydantic import BaseModel

from calliope.charts.columns import is_drawable
from calliope.core.errors import InvalidInput

Kind = Literal["bar", "line", "scatter", "pie", "histogram", "number"]
BINS = 100
MEAN = "mean"


class ChartSpec(BaseModel):
    """A bar, line or pie with no `y` counts rows. A histogram uses only `x`, and a number only `y`."""

    kind: Kind
    x: str | None = None
    y: str | list[str] | None = None
    color: str | None = None
    title: str = ""
    stack: bool | Literal["percent"] = False
    horizontal: bool = False
    y2: str | list[str] | None = None  # drawn against a second axis
    panels: bool = False  # each measure has a panel, and so a scale, of its own
    reference: list[float | str] = []  # lines at a number, along a column, or at the mean of `y`
    format: str | None = None
    format2: str | None = None  # of `y2`
    missing: str = ""  # what was asked for, and no field can express
    left_out: list[str] = []  # sentences that tell the user what was asked for, and is not drawn

    @property
    def measures(self) -> list[str]:
        return _listed(self.y)

    @property
    def second_measures(self) -> list[str]:
        return _listed(self.y2)

    @property
    def reference_columns(self) -> list[str]:
        return [each for each in self.reference if isinstance(each, str) and each != MEAN]

    @property
    def drawn_measures(self) -> list[str]:
        return [*self.measures, *self.second_measures, *self.reference_columns]


def column_named(name: str, frame: pd.DataFrame) -> str:
    """The frame's own spelling of a column that can be drawn."""
    alike = [column for column in frame.columns if column.strip().casefold() == name.strip().casefold()]
    if name in alike:
        alike = [name]
    if len(alike) != 1:
        raise invalid(f"There is no column {name!r}. The columns are {', '.join(map(repr, frame.columns))}.")
    if not is_drawable(frame[alike[0]]):
        raise invalid(f"The column {name!r} holds binary values or has no name, so it cannot be drawn.")
    return alike[0]


def invalid(reason: str) -> InvalidInput:
    return InvalidInput("invalid_chart", reason)


def one_or_all(names: list[str]) -> str | list[str] | None:
    return names[0] if len(names) == 1 else names or None


def _listed(names: str | list[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else names or []
