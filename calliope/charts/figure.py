"""Draws a specification with Plotly."""

import json
import threading
from typing import Any

import pandas as pd
from pydantic import BaseModel

from calliope.charts.shaping import MAX_POINTS, Call, Shaped, literal
from calliope.charts.spec import ChartSpec, check_spec
from calliope.core.errors import TooLarge

MAX_SERIES = 50
MAX_CATEGORIES = 5_000
# Plotly fills in its shared default template lazily, which is not safe from several threads.
_PLOTLY = threading.Lock()


class Chart(BaseModel):
    figure: dict[str, Any]
    code: str


def draw(spec: ChartSpec, frame: pd.DataFrame) -> Chart:
    """`code` draws the same figure from a DataFrame `df` into `fig`."""
    spec = check_spec(spec, frame)
    shaped = Shaped(spec, frame)
    _check_size(shaped)
    with _PLOTLY:
        from plotly.io.json import to_json_plotly

        fig, imports, lines = _numbers(shaped) if spec.kind == "number" else _plot(spec, shaped)
        if layout := _layout(spec, shaped):
            update = Call("update_layout", **layout)
            update.on(fig)
            lines.append(f"fig{update.code()}")
        # The figure's own to_json would pack the values as base64.
        parts = {"data": [trace.to_plotly_json() for trace in fig.data], "layout": fig.layout.to_plotly_json()}
        figure = json.loads(to_json_plotly(parts, engine="json"))
    return Chart(figure=figure, code="\n".join([imports, "", *shaped.lines, *lines, ""]))


def _check_size(shaped: Shaped) -> None:
    data = shaped.data
    for what, count, limit in (
        ("points", len(data) * max(len(shaped.y), 1), MAX_POINTS),
        ("series", data[shaped.color].nunique() if shaped.color else len(shaped.y), MAX_SERIES),
        ("categories", data[shaped.x].nunique() if shaped.x and shaped.categorical else 0, MAX_CATEGORIES),
    ):
        if count > limit:
            raise TooLarge(
                "chart_too_large",
                f"The chart would have {count:,} {what}, and the limit is {limit:,}. Group or filter the rows first.",
            )


def _plot(spec: ChartSpec, shaped: Shaped) -> tuple[Any, str, list[str]]:
    import plotly.express as px

    kind = "bar" if shaped.binned else spec.kind
    y = shaped.y[0] if len(shaped.y) == 1 else shaped.y
    arguments: dict[str, object] = {"x": shaped.x, "y": y, "color": shaped.color}
    if kind == "pie":
        arguments = {"names": shaped.x, "values": y}
    elif kind != "histogram":
        arguments["orientation"] = "v"
    if spec.kind == "bar" and (shaped.color or len(shaped.y) > 1):
        arguments["barmode"] = "group"
    if kind == "line":
        arguments["markers"] = len(shaped.data) <= 100
    plot = Call(kind, **{key: value for key, value in arguments.items() if value})
    return plot.on(px, shaped.data), "import plotly.express as px", [f"fig = px{plot.code('data')}"]


def _numbers(shaped: Shaped) -> tuple[Any, str, list[str]]:
    import plotly.graph_objects as go

    fig, lines = go.Figure(), ["fig = go.Figure()"]
    for position, name in enumerate(shaped.y):
        # Without a format Plotly rounds to three digits.
        style = {"title": {"text": name}, "number": {"valueformat": ",.12~r"}, "domain": {"column": position}}
        fig.add_indicator(value=float(shaped.data[name].iloc[0]), **style)
        lines.append(f"fig{Call('add_indicator', **style).code(f'value=float(data[{name!r}].iloc[0])')}")
    return fig, "import plotly.graph_objects as go", lines


def _layout(spec: ChartSpec, shaped: Shaped) -> dict[str, object]:
    layout: dict[str, object] = {}
    title = literal(spec.title)
    if spec.kind == "number":
        layout["grid"] = {"rows": 1, "columns": len(shaped.y)}
    elif shaped.categorical and spec.kind != "pie":
        layout["xaxis_type"] = "category"  # Or Plotly reads "007" and "2024" as numbers.
        if shaped.color and shaped.x:
            layout["xaxis_categoryarray"] = shaped.data[shaped.x].unique().tolist()
    if shaped.summed and spec.kind != "pie":
        layout["yaxis_title_text"] = f"sum of {', '.join(shaped.y)}"
    if shaped.binned:
        layout["bargap"] = 0
    return layout | ({"title_text": title} if title else {})
