"""The chart that rules choose, for when no model does."""

import pandas as pd

from calliope.charts.columns import held, is_drawable, is_identifier, is_numeric, is_period, is_time
from calliope.charts.shaping import READABLE_SERIES
from calliope.charts.spec import ChartSpec
from calliope.core.errors import InvalidInput

# A few distinct whole numbers, such as ratings, are what the query grouped by.
MAX_NUMBERED_BARS = 30


def default_spec(frame: pd.DataFrame, title: str = "") -> ChartSpec:
    filled = [name for name in frame.columns if is_drawable(frame[name]) and frame[name].notna().any()]
    times = [name for name in filled if is_time(frame[name]) or is_period(frame[name])]
    numbers = [name for name in filled if is_numeric(frame[name])]
    measures = [name for name in numbers if name not in times and not is_identifier(frame[name])]
    labels = [name for name in filled if name not in times + measures]

    shown = numbers if len(filled) == 1 else measures
    if len(frame) == 1 and shown and (len(filled) == 1 or not labels):
        return ChartSpec(kind="number", y=_one_or_all(shown), title=title)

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
        y = measures[0] if color else _one_or_all(_of_like_size(frame, measures))
        return ChartSpec(kind="line" if x in times else "bar", x=x, y=y, color=color, title=title)
    if len(measures) > 1:
        first = frame[measures[0]]
        is_grouped = held(first) == "integer" and first.is_unique and len(first) <= MAX_NUMBERED_BARS
        return ChartSpec(kind="bar" if is_grouped else "scatter", x=measures[0], y=measures[1], title=title)
    if measures:
        return ChartSpec(kind="histogram", x=measures[0], title=title)
    if repeating := [name for name in axes if 1 < distinct[name] <= len(frame) / 2]:
        return ChartSpec(kind="line" if repeating[0] in times else "bar", x=repeating[0], title=title)
    reason = "has no rows" if frame.empty else "has no numbers to draw and no repeated values to count"
    raise InvalidInput("nothing_to_chart", f"The result {reason}, so there is nothing to chart.")


def _of_like_size(frame: pd.DataFrame, measures: list[str]) -> list[str]:
    """The first measure, and those that would be readable on its axis."""
    first, *sizes = (frame[name].dropna().astype(float).abs().max() for name in measures)
    alike = [name for name, size in zip(measures[1:], sizes, strict=True) if first / 10 <= size <= first * 10]
    return [measures[0], *alike][:READABLE_SERIES]


def _one_or_all(names: list[str]) -> str | list[str]:
    return names[0] if len(names) == 1 else names
