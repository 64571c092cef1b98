"""Holds a specification against the data. It is refused if its kind, its x or its y does not fit."""

import pandas as pd

from calliope.charts.columns import held, is_identifier, is_instant, is_numeric
from calliope.charts.options import fit_options
from calliope.charts.spec import BINS, ChartSpec, Kind, column_named, invalid, one_or_all
from calliope.core.errors import InvalidInput


def check_spec(spec: ChartSpec, frame: pd.DataFrame) -> ChartSpec:
    """The specification with the frame's own spelling of each column, and without what its kind does not use."""
    if frame.empty:
        raise InvalidInput("nothing_to_chart", "The result has no rows, so there is nothing to chart.")
    kind, x, measures, color = spec.kind, spec.x, spec.measures, spec.color
    left_out = list(spec.left_out)
    if kind == "histogram":
        x, measures = x or next(iter(measures), None), []
    elif kind == "number":
        x, measures, color = None, measures or ([x] if x else []), None
    elif kind == "pie":
        left_out += [f"A pie cannot also be split by {color}."] * (
            color in frame.columns and color not in (x, *measures)
        )
        color = None
    x = column_named(x, frame) if x else None
    measures = list(dict.fromkeys(column_named(name, frame) for name in measures))
    no_color = color is None or (color.lower() in ("none", "null") and color not in frame.columns)
    color = column_named(color, frame) if color and not no_color else None
    if kind in ("bar", "pie") and x and len(measures) == 1 and is_numeric(frame[x]):
        with_labels = frame[measures[0]].notna().any() and not is_numeric(frame[measures[0]])
        if with_labels:  # A horizontal bar chart, as models often write it.
            x, measures = measures[0], [x]
    if color == x or color in measures:
        color = None

    if kind != "number" and x is None:
        raise invalid(f"A {kind} chart needs x.")
    if x and not measures and kind != "scatter" and (counts := _already_counted(frame, x, color, kind)):
        kind, measures = "bar" if kind == "histogram" else kind, [counts]
    if kind in ("scatter", "number") and not measures:
        raise invalid(f"A {kind} chart needs y.")
    if x in measures:
        raise invalid(f"{x!r} cannot be both x and y.")
    for name in measures:
        if not is_numeric(frame[name]):
            raise invalid(f"y must hold numbers, and {name!r} does not.")
    if x and kind == "histogram" and not (is_numeric(frame[x]) or is_instant(frame[x])):
        raise invalid(f"A histogram needs numbers or dates, and {x!r} holds neither. Use a bar chart.")
    if kind == "number" and len(frame) > 1:
        raise invalid(f"A number shows one row, and the result has {len(frame):,}.")
    measures = measures[:1] if kind == "pie" else measures
    if kind == "pie" and measures and (frame[measures[0]].dropna().astype(float) < 0).any():
        raise invalid("A pie cannot show negative values. Use a bar chart.")
    fields = {"kind": kind, "x": x, "y": one_or_all(measures), "color": color, "left_out": left_out}
    spec = spec.model_copy(update=fields)
    fit_options(spec, frame)
    return spec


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
