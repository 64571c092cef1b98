"""Draws a specification with Plotly."""

import json
import threading
from typing import Any

import pandas as pd
from pydantic import BaseModel

from calliope.charts.columns import is_numeric
from calliope.charts.script import Call
from calliope.charts.shaping import MAX_POINTS, Shaped
from calliope.charts.spec import ChartSpec, check_spec
from calliope.charts.text import literal
from calliope.core.errors import TooLarge

MAX_SERIES = 50
MAX_CATEGORIES = 5_000
MAX_MARKED_POINTS = 100
# Plotly's own formats round to as few as three digits.
EVERY_DIGIT = ",.15~r"
# Plotly fills in its shared default template lazily, which is not safe from several threads.
_PLOTLY = threading.Lock()


class Chart(BaseModel):
    figure: dict[str, Any]
    code: str


def draw(spec: ChartSpec, frame: pd.DataFrame, *, ordered: bool = True) -> Chart:
    """Draws the rows of a result. The chart's `code` draws the same figure from a DataFrame `df` into `fig`.

    `ordered` is False if the order of the rows is known to be an accident.
    """
    spec = check_spec(spec, frame)
    _check_size("points", len(frame) * len(spec.measures), MAX_POINTS)
    shaped = Shaped(spec, frame, ordered=ordered)
    _check_size("points", len(shaped.data), MAX_POINTS)
    _check_size("series", shaped.data[shaped.color].nunique() if shaped.color else len(shaped.y), MAX_SERIES)
    _check_size("categories", len(shaped.categories or ()), MAX_CATEGORIES)
    with _PLOTLY:
        from plotly.io.json import to_json_plotly

        fig, imports, lines = _numbers(shaped) if spec.kind == "number" else _plot(shaped)
        for update in _updates(shaped, spec.title):
            update.on(fig)
            lines.append(f"fig{update.code()}")
        # The figure's own to_json would pack the values as base64.
        parts = {"data": [trace.to_plotly_json() for trace in fig.data], "layout": fig.layout.to_plotly_json()}
        figure = json.loads(to_json_plotly(parts, engine="json"))
    return Chart(figure=figure, code="\n".join([imports, "", *shaped.lines, *lines, ""]))


def _check_size(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise TooLarge(
            "chart_too_large",
            f"The chart would have {count:,} {what}, and the limit is {limit:,}. Group or filter the rows first.",
        )


def _plot(shaped: Shaped) -> tuple[Any, str, list[str]]:
    import plotly.express as px

    kind, data = shaped.kind, shaped.data
    y = shaped.y[0] if len(shaped.y) == 1 else shaped.y
    arguments: dict[str, object] = {"x": shaped.x, "y": y, "color": shaped.color}
    if kind == "pie":
        arguments = {"names": shaped.x, "values": y}
    elif kind != "histogram":
        arguments["orientation"] = "v"
    arguments["hover_data"] = list(shaped.in_full.values())
    if kind in ("bar", "histogram") and (shaped.color or len(shaped.y) > 1):
        # Side by side, since a stack shows a sum. Bars that have their place to themselves keep their width.
        arguments["barmode"] = "relative" if kind == "bar" and shaped.color and data[shaped.x].is_unique else "group"
    if kind == "line":
        # A point with no neighbour has no line, and so shows only as a marker.
        has_lone_points = data[shaped.y].isna().any(axis=None) or (
            shaped.color and data[shaped.color].value_counts().min() == 1
        )
        arguments["markers"] = bool(len(data) <= MAX_MARKED_POINTS or has_lone_points)
    plot = Call(kind, **{key: value for key, value in arguments.items() if value})
    return plot.on(px, data), "import plotly.express as px", [f"fig = px{plot.code('data')}"]


def _numbers(shaped: Shaped) -> tuple[Any, str, list[str]]:
    import plotly.graph_objects as go

    fig, lines = go.Figure(), ["fig = go.Figure()"]
    for position, name in enumerate(shaped.y):
        title, title_code, digits = name, repr(name), EVERY_DIGIT
        if in_full := shaped.in_full.get(name):
            title += f": {shaped.data[in_full].iloc[0]}"
            title_code, digits = f"{name + ': '!r} + data[{in_full!r}].iloc[0]", ".4~s"
        style = {"number": {"valueformat": digits}, "domain": {"column": position}}
        fig.add_indicator(value=float(shaped.data[name].iloc[0]), title_text=title, **style)
        from_data = f"value=float(data[{name!r}].iloc[0])", f"title_text={title_code}"
        lines.append(f"fig{Call('add_indicator', **style).code(*from_data)}")
    return fig, "import plotly.graph_objects as go", lines


def _updates(shaped: Shaped, title: str) -> list[Call]:
    updates = []
    layout: dict[str, object] = {"title_text": literal(title)} if title else {}
    if shaped.kind == "number":
        layout["grid"] = {"rows": 1, "columns": len(shaped.y)}
    elif shaped.kind == "pie":
        # Plotly would sort the slices by size, and write shares on them that the query did not compute.
        value = "%{customdata[0]}" if shaped.in_full else f"%{{value:{EVERY_DIGIT}}}"
        texts = {"texttemplate": value, "hovertemplate": f"%{{label}}<br>{value}<extra></extra>"}
        updates.append(Call("update_traces", sort=False, direction="clockwise", **texts))
    else:
        if not shaped.in_full:
            layout["yaxis_hoverformat"] = EVERY_DIGIT
        if shaped.categories is not None:
            layout["xaxis_type"] = "category"  # Or Plotly reads "007" and "2024" as numbers.
            if shaped.color:
                layout["xaxis_categoryarray"] = shaped.categories
        elif is_numeric(shaped.data[shaped.x]):
            layout["xaxis_hoverformat"] = EVERY_DIGIT.removeprefix(",")  # It may be a year.
        else:
            layout["xaxis_type"] = "date"
    if shaped.binned:
        layout["bargap"] = 0
    return [*updates, Call("update_layout", **layout)] if layout else updates
