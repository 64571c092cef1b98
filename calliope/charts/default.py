"""The chart that rules choose, for when no model does."""

import pandas as pd

from calliope.charts.columns import held, is_drawable, is_identifier, is_measure, is_numeric, is_period, is_time
from calliope.charts.shaping import MAX_POINTS, READABLE_SERIES
from calliope.charts.spec import ChartSpec, one_or_all
from calliope.core.errors import InvalidInput

# A few distinct whole numbers, such as ratings, are what the query grouped by.
MAX_NUMBERED_BARS = 30


def default_spec(frame: pd.DataFrame, title: str = "") -> ChartSpec:
    filled = [name for name in frame.columns if is_drawable(frame[name]) and frame[name].notna().any()]
    times = [name for name in filled if is_time(frame[name]) or is_period(frame[name])]
    numbers = [name for name in filled if is_numeric(frame[name])]
    measures = [name for name in numbers if is_measure(frame[name])]
    labels = [name for name in filled if name not in times + measures]

    shown = numbers if len(filled) == 1 else measures
    if len(frame) == 1 and shown and (len(filled) == 1 or not labels):
        return ChartSpec(kind="number", y=one_or_all(shown), title=title)

    distinct = {name: frame[name].astype(str).nunique(dropna=False) for name in times + labels}
    # A name says more than its id, and a column with one value says nothing.
    ids = [name for name in labels if is_identifier(frame[name])]
    labels.sort(key=lambda name: (distinct[name] == 1, name in ids))
    axes = [name for name in times if distinct[name] > 1] + labels
    if measures and axes:
        x = axes[0]
        if x in times and distinct[x] < len(frame):
            # Such as each customer with the day they joined: the date is a detail, not the axis.
            x = next((name for name in labels if distinct[name] == len(frame) and name not in numbers), x)
        groups = [name for name in [*labels, *times] if name != x and 1 < distinct[name] <= READABLE_SERIES]
        color = groups[0] if groups and distinct[x] < len(frame) else None
        if x in times and color in times and distinct[x] < distinct[color]:
            x, color = color, x  # Months along the axis, and a line for each year.
        spec = ChartSpec(kind="line" if x in times else "bar", x=x, color=color, title=title)
        return on_fitting_axes(spec, frame, measures)
    if len(measures) > 1:
        first = frame[measures[0]]
        is_grouped = held(first) == "integer" and first.is_unique and len(first) <= MAX_NUMBERED_BARS
        spec = ChartSpec(kind="bar" if is_grouped else "scatter", x=measures[0], title=title)
        return on_fitting_axes(spec, frame, measures[1:])
    if measures:
        return ChartSpec(kind="histogram", x=measures[0], title=title)
    if repeating := [name for name in axes if 1 < distinct[name] <= len(frame) / 2]:
        return ChartSpec(kind="line" if repeating[0] in times else "bar", x=repeating[0], title=title)
    reason = "has no rows" if frame.empty else "has no numbers to draw and no repeated values to count"
    raise InvalidInput("nothing_to_chart", f"The result {reason}, so there is nothing to chart.")


def on_fitting_axes(spec: ChartSpec, frame: pd.DataFrame, measures: list[str]) -> ChartSpec:
    """Measures of a like size share an axis. A second size gets a second axis, and with a third all get panels."""
    measures = measures[: max(1, min(READABLE_SERIES, MAX_POINTS // len(frame)))]
    first = _of_like_size(frame, measures)
    rest = [name for name in measures if name not in first]
    if spec.color or rest != _of_like_size(frame, rest):
        return spec.model_copy(update={"y": one_or_all(measures), "panels": len(measures) > 1})
    return spec.model_copy(update={"y": one_or_all(first), "y2": one_or_all(rest)})


def _of_like_size(frame: pd.DataFrame, measures: list[str]) -> list[str]:
    """The first measure, and those that would be readable on its axis."""
    sizes = [frame[name].dropna().astype(float).abs().max() for name in measures]
    return [name for name, size in zip(measures, sizes, strict=True) if sizes[0] / 10 <= size <= sizes[0] * 10]
