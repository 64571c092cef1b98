"""The chart that a model may ask for, and the checks that it must pass."""

import json
import re
from contextlib import suppress
from typing import Any, Literal, get_args

import pandas as pd
from pydantic import BaseModel, ValidationError, field_validator, model_validator

from calliope.charts.columns import held, is_drawable, is_identifier, is_instant, is_numeric
from calliope.core.errors import InvalidInput

Kind = Literal["bar", "line", "scatter", "pie", "histogram", "number"]
BINS = 100


class ChartSpec(BaseModel):
    """A bar, line or pie with no `y` counts rows. A histogram uses only `x`, and a number only `y`."""

    kind: Kind
    x: str | None = None
    y: str | list[str] | None = None
    color: str | None = None
    title: str = ""

    @property
    def measures(self) -> list[str]:
        return [self.y] if isinstance(self.y, str) else self.y or []

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, fields: Any) -> Any:
        if not isinstance(fields, dict):
            return fields
        return {str(key).lower(): value for key, value in fields.items() if value not in (None, "", [])}

    @field_validator("kind", mode="before")
    @classmethod
    def _plain_kind(cls, kind: Any) -> Any:
        return re.sub(r"[ _-]?(chart|plot|graph)$", "", kind.strip().lower()) if isinstance(kind, str) else kind


def parse_spec(reply: str, frame: pd.DataFrame) -> ChartSpec:
    """The first specification in a model's reply that suits the frame."""
    problems = []
    for brace in re.finditer(r'\{\s*"', reply):
        with suppress(json.JSONDecodeError, RecursionError):
            fields, _ = json.JSONDecoder(strict=False).raw_decode(reply, brace.start())
            if "kind" not in map(str.lower, fields):
                continue
            try:
                return check_spec(ChartSpec.model_validate(fields), frame)
            except ValidationError as error:
                first = error.errors()[0]
                problems.append(_invalid(f"{first['loc'][0]}: {first['msg']}."))
            except InvalidInput as error:
                problems.append(error)
    kinds = ", ".join(get_args(Kind))
    raise problems[0] if problems else _invalid(f'The reply holds no JSON object with a "kind" ({kinds}).')


def check_spec(spec: ChartSpec, frame: pd.DataFrame) -> ChartSpec:
    """The specification with the frame's own spelling of each column, and without what its kind does not use."""
    if frame.empty:
        raise InvalidInput("nothing_to_chart", "The result has no rows, so there is nothing to chart.")
    kind, x, measures, color = spec.kind, spec.x, spec.measures, spec.color
    if kind == "histogram":
        x, measures = x or next(iter(measures), None), []
    elif kind == "number":
        x, measures, color = None, measures or ([x] if x else []), None
    elif kind == "pie":
        color = None
    x = _column(x, frame) if x else None
    measures = list(dict.fromkeys(_column(name, frame) for name in measures))
    no_color = color is None or (color.lower() in ("none", "null") and color not in frame.columns)
    color = _column(color, frame) if color and not no_color else None
    if kind in ("bar", "pie") and x and len(measures) == 1 and is_numeric(frame[x]):
        with_labels = frame[measures[0]].notna().any() and not is_numeric(frame[measures[0]])
        if with_labels:  # A horizontal bar chart, as models often write it.
            x, measures = measures[0], [x]
    if color == x or color in measures:
        color = None

    if kind != "number" and x is None:
        raise _invalid(f"A {kind} chart needs x.")
    if x and not measures and kind != "scatter" and (counts := _already_counted(frame, x, color, kind)):
        kind, measures = "bar" if kind == "histogram" else kind, [counts]
    if kind in ("scatter", "number") and not measures:
        raise _invalid(f"A {kind} chart needs y.")
    if x in measures:
        raise _invalid(f"{x!r} cannot be both x and y.")
    for name in measures:
        if not is_numeric(frame[name]):
            raise _invalid(f"y must hold numbers, and {name!r} does not.")
    if x and kind == "histogram" and not (is_numeric(frame[x]) or is_instant(frame[x])):
        raise _invalid(f"A histogram needs numbers or dates, and {x!r} holds neither. Use a bar chart.")
    if kind == "number" and len(frame) > 1:
        raise _invalid(f"A number shows one row, and the result has {len(frame):,}.")
    if len(measures) > 1 and (color or kind == "pie"):
        raise _invalid("A pie, or a chart with color, takes one y.")
    if kind == "pie" and measures and (frame[measures[0]].dropna().astype(float) < 0).any():
        raise _invalid("A pie cannot show negative values. Use a bar chart.")
    y = measures[0] if len(measures) == 1 else measures or None
    return ChartSpec(kind=kind, x=x, y=y, color=color, title=spec.title)


def _already_counted(frame: pd.DataFrame, x: str, color: str | None, kind: Kind) -> str | None:
    """The one other column of a result with a row for each x. Counting such rows would show 1 everywhere."""
    keys = [x, color] if color else [x]
    others = [name for name in frame.columns if name not in keys]
    if len(others) != 1 or not is_numeric(frame[others[0]]) or is_identifier(frame[others[0]]):
        return None
    may_be_counts = held(frame[others[0]]) == "integer" and frame.columns[-1] == others[0]
    if kind == "histogram" and not (may_be_counts and len(frame) <= BINS):
        return None
    return None if frame[keys].astype(str).duplicated().any() else str(others[0])


def _column(name: str, frame: pd.DataFrame) -> str:
    alike = [column for column in frame.columns if column.strip().casefold() == name.strip().casefold()]
    if name in alike:
        alike = [name]
    if len(alike) != 1:
        raise _invalid(f"There is no column {name!r}. The columns are {', '.join(map(repr, frame.columns))}.")
    if not is_drawable(frame[alike[0]]):
        raise _invalid(f"The column {name!r} holds binary values or has no name, so it cannot be drawn.")
    return alike[0]


def _invalid(reason: str) -> InvalidInput:
    return InvalidInput("invalid_chart", reason)
