"""Fits a specification's options to the data. One that does not fit is left out, with a sentence that says so."""

import math
from contextlib import suppress

import pandas as pd

from calliope.charts.columns import is_numeric
from calliope.charts.formats import Format
from calliope.charts.spec import MEAN, ChartSpec, column_named, one_or_all
from calliope.core.errors import InvalidInput

ON_AXES = ("bar", "line", "scatter")
MOST_PANELS = 4


def fit_options(spec: ChartSpec, frame: pd.DataFrame) -> None:
    _fit_second_axis(spec, frame)
    _fit_references(spec, frame)
    _fit_panels(spec)
    _fit_style(spec, frame)
    spec.left_out = list(dict.fromkeys(spec.left_out))


def _fit_second_axis(spec: ChartSpec, frame: pd.DataFrame) -> None:
    second = []
    for asked in spec.second_measures:
        name = _measure(asked, frame)
        if spec.kind not in ON_AXES or not spec.y or name in (None, spec.x, spec.color):
            spec.left_out.append(f"{asked} could not be drawn on a second axis.")
        elif name and [name] != spec.measures:
            second.append(name)
            spec.y = one_or_all([each for each in spec.measures if each != name])
    spec.y2 = one_or_all(list(dict.fromkeys(second)))


def _fit_panels(spec: ChartSpec) -> None:
    """Colours cannot tell apart both series and measures, so then each measure gets a panel."""
    count = len(spec.measures + spec.second_measures)
    if spec.color and spec.y2:
        spec.left_out.append(
            f"With a colour for each {spec.color}, each measure has a panel in place of a second axis."
        )
    spec.panels = spec.kind in ON_AXES and count > 1 and bool(spec.panels or spec.color)
    if spec.panels:
        spec.y = one_or_all(spec.measures[:MOST_PANELS])
        spec.y2 = one_or_all(spec.second_measures[: MOST_PANELS - len(spec.measures)])


def _fit_references(spec: ChartSpec, frame: pd.DataFrame) -> None:
    references = []
    for asked in spec.reference:
        found = _reference(asked, frame)
        is_column = isinstance(found, str) and found != MEAN
        if is_column and found in spec.second_measures:
            continue
        is_taken = is_column and (not spec.y or found in (spec.x, spec.color) or [found] == spec.measures)
        if found is None or is_taken or spec.kind not in ON_AXES or spec.stack == "percent":
            spec.left_out.append(f"No reference line could be drawn for {asked}.")
        else:
            references.append(found)
            spec.y = one_or_all([each for each in spec.measures if not (is_column and each == found)])
    spec.reference = list(dict.fromkeys(references))


def _fit_style(spec: ChartSpec, frame: pd.DataFrame) -> None:
    if spec.horizontal and (spec.kind != "bar" or spec.y2 or spec.panels):
        spec.left_out.append("The chart is upright, as only bars on one axis can be horizontal.")
        spec.horizontal = False
    if spec.stack and spec.kind not in ("bar", "line", "histogram"):
        spec.left_out.append(f"A {spec.kind} chart cannot be stacked.")
        spec.stack = False
    if spec.stack == "percent" and (spec.y2 or frame[spec.measures].astype(float).lt(0).any(axis=None)):
        spec.left_out.append("The stacks show amounts: shares allow no negative value and no second axis.")
        spec.stack = True
    for field in ("format", "format2"):
        if (text := getattr(spec, field)) and not Format.read(text):
            spec.left_out.append(f"The numbers could not be written as {text}.")
            setattr(spec, field, None)


def _reference(asked: float | str, frame: pd.DataFrame) -> float | str | None:
    if isinstance(asked, str):
        if name := _measure(asked, frame):
            return name
        if asked.lower() in (MEAN, "average", "avg"):
            return MEAN
    with suppress(ValueError):
        return float(asked) if math.isfinite(float(asked)) else None
    return None


def _measure(name: str, frame: pd.DataFrame) -> str | None:
    with suppress(InvalidInput):
        return found if is_numeric(frame[found := column_named(name, frame)]) else None
    return None
