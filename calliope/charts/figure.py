"""Draws a specification with Plotly."""

import json
import threading
from typing import Any

import pandas as pd
from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from calliope.charts.checking import check_spec
from calliope.charts.columns import is_measure
from calliope.charts.dressing import Dressing
from calliope.charts.script import Call
from calliope.charts.shaping import MAX_POINTS, Shaped
from calliope.charts.spec import ChartSpec
from calliope.core.errors import TooLarge
from calliope.core.notice import Notice

MAX_SERIES = 50
MAX_CATEGORIES = 5_000
MAX_MARKED_POINTS = 100
# Plotly fills in its shared default template lazily, which is not safe from several threads.
_PLOTLY = threading.Lock()


class Drawing(BaseModel):
    """The arguments of `draw`, kept to draw other rows in the same way."""

    spec: ChartSpec
    ordered: bool = True
    in_percent: bool = False

    def of(self, frame: pd.DataFrame) -> "Chart":
        return draw(self.spec, frame, ordered=self.ordered, in_percent=self.in_percent)


class Chart(BaseModel):
    figure: dict[str, Any]
    code: str
    warnings: list[Notice] = []
    drawing: SkipJsonSchema[Drawing | None] = Field(None, exclude=True)


def draw(spec: ChartSpec, frame: pd.DataFrame, *, ordered: bool = True, in_percent: bool = False) -> Chart:
    """Draws the rows of a result. The chart's `code` draws the same figure from a DataFrame `df` into `fig`.

    `ordered` is False if the order of the rows is known to be an accident. `in_percent` is True if the query
    multiplied its shares by 100.
    """
    drawing = Drawing(spec=spec.model_copy(deep=True), ordered=ordered, in_percent=in_percent)
    spec = check_spec(spec, frame)
    _check_size("points", len(frame) * len(spec.drawn_measures), MAX_POINTS)
    shaped = Shaped(spec, frame, ordered=ordered)
    _check_size("points", len(shaped.data), MAX_POINTS)
    _check_size("series", shaped.data[shaped.color].nunique() if shaped.color else len(shaped.y), MAX_SERIES)
    _check_size("categories", len(shaped.categories or ()), MAX_CATEGORIES)
    dressing = Dressing(spec, shaped, in_percent=in_percent)
    with _PLOTLY:
        from plotly.io.json import to_json_plotly

        fig, imports, lines = _numbers(shaped, dressing) if spec.kind == "number" else _plot(shaped, dressing)
        for call in dressing.calls():
            call.with_columns_of(shaped.data).on(fig)
            lines.append(f"fig{call.code()}")
        # The figure's own to_json would pack the values as base64.
        parts = {"data": [trace.to_plotly_json() for trace in fig.data], "layout": fig.layout.to_plotly_json()}
        figure = json.loads(to_json_plotly(parts, engine="json"))
    left_out = [*spec.left_out, *dressing.left_out()]
    if spec.missing:
        left_out.append(f"The chart cannot show this: {spec.missing}.")
    if unused := [name for name in frame.columns if name not in shaped.used and is_measure(frame[name])]:
        left_out.append(f"The chart does not show {', '.join(unused)}.")
    warnings = [chart_incomplete(sentence) for sentence in left_out]
    code = "\n".join([imports, "", *shaped.lines, *lines, ""])
    return Chart(figure=figure, code=code, warnings=warnings, drawing=drawing)


def chart_incomplete(sentence: str) -> Notice:
    return Notice(code="chart_incomplete", message=sentence)


def _check_size(what: str, count: int, limit: int) -> None:
    if count > limit:
        raise TooLarge(
            "chart_too_large",
            f"The chart would have {count:,} {what}, and the limit is {limit:,}. Group or filter the rows first.",
        )


def _plot(shaped: Shaped, dressing: Dressing) -> tuple[Any, str, list[str]]:
    import plotly.express as px

    kind, data, plotted = shaped.kind, shaped.data, dressing.plotted
    y = plotted[0] if len(plotted) == 1 else plotted
    arguments: dict[str, object] = {"x": shaped.x, "y": y, "color": shaped.color}
    if kind == "pie":
        arguments = {"names": shaped.x, "values": y}
    elif dressing.is_horizontal:
        arguments |= {"x": y, "y": shaped.x, "orientation": "h"}
    elif kind != "histogram":
        arguments["orientation"] = "v"
    arguments["hover_data"] = [column for name, column in shaped.in_full.items() if name in plotted]
    if dressing.spec.panels:
        # Plotly Express calls the measures' names "variable", unless a column has that name.
        arguments |= {"facet_row": "_variable" if "variable" in data else "variable", "facet_row_spacing": 0.08}
    if kind in ("bar", "histogram") and (shaped.color or len(plotted) > 1):
        # Side by side unless asked, since a stack shows a sum. Bars with a place to themselves keep their width.
        is_alone = kind == "bar" and (data[shaped.x].is_unique if shaped.color else dressing.spec.panels)
        arguments["barmode"] = "relative" if dressing.is_stacked or is_alone else "group"
    if kind == "line":
        # A point with no neighbour has no line, and so shows only as a marker.
        has_lone_points = data[shaped.y].isna().any(axis=None) or (
            shaped.color and data[shaped.color].value_counts().min() == 1
        )
        arguments["markers"] = bool(len(data) <= MAX_MARKED_POINTS or has_lone_points)
    plot = Call(
        "area" if kind == "line" and dressing.is_stacked else kind,
        **{key: value for key, value in arguments.items() if value},
    )
    return plot.on(px, data), "import plotly.express as px", [f"fig = px{plot.code('data')}"]


def _numbers(shaped: Shaped, dressing: Dressing) -> tuple[Any, str, list[str]]:
    import plotly.graph_objects as go

    fig, lines = go.Figure(), ["fig = go.Figure()"]
    written = dressing.written
    around = {key: text for key, text in (("prefix", written.prefix), ("suffix", written.suffix)) if text}
    for position, name in enumerate(shaped.y):
        title, title_code, digits = name, repr(name), written.digits
        if in_full := shaped.in_full.get(name):
            title += f": {shaped.data[in_full].iloc[0]}"
            title_code, digits = f"{name + ': '!r} + data[{in_full!r}].iloc[0]", ".4~s"
        style = {"number": {"valueformat": digits, **around}, "domain": {"column": position}}
        fig.add_indicator(value=float(shaped.data[name].iloc[0]), title_text=title, **style)
        from_data = f"value=float(data[{name!r}].iloc[0])", f"title_text={title_code}"
        lines.append(f"fig{Call('add_indicator', **style).code(*from_data)}")
    return fig, "import plotly.graph_objects as go", lines
