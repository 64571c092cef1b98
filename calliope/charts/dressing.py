"""What is added to a plotted figure: a second axis, reference lines, and the formats of its axes."""

import math
from collections.abc import Iterator
from typing import Any

from calliope.charts.columns import is_numeric
from calliope.charts.formats import EVERY_DIGIT, Written
from calliope.charts.script import Call, Column
from calliope.charts.shaping import Shaped
from calliope.charts.spec import MEAN, ChartSpec
from calliope.charts.text import literal

# A grey that shows on light and on dark.
REFERENCE_LINE = {"line_dash": "dash", "line_color": "#8a8f98", "line_width": 2}


class Dressing:
    def __init__(self, spec: ChartSpec, shaped: Shaped, *, in_percent: bool) -> None:
        self.spec, self.shaped, self.in_percent = spec, shaped, in_percent
        self.second = [literal(name) for name in spec.second_measures]
        self.along = [literal(name) for name in spec.reference_columns]
        self.first = [name for name in shaped.y if name not in self.second + self.along]
        # The measures that Plotly Express draws.
        self.plotted = self.first + self.second if spec.panels else self.first
        self.written = Written.of(spec.format, shaped.data[self.first], in_percent=in_percent)
        self.written_second = Written.of(spec.format2, shaped.data[self.second], in_percent=in_percent)
        has_series = len(self.first) > 1 and not spec.panels
        self.is_stacked = bool(spec.stack) and shaped.kind != "scatter" and bool(shaped.color or has_series)
        self.is_horizontal = spec.horizontal and shaped.kind == "bar"

    def calls(self) -> Iterator[Call]:
        kind = self.shaped.kind
        if kind == "number":
            yield Call("update_layout", grid={"rows": 1, "columns": len(self.shaped.y)})
        elif kind == "pie":
            yield self._slices()
        else:
            yield from self._axes()
            yield from self._second_axis()
            yield from self._references()
        if self.spec.title:
            yield Call("update_layout", title_text=literal(self.spec.title))

    def left_out(self) -> Iterator[str]:
        """What the rows turned out not to allow."""
        if self.spec.stack and not self.is_stacked:
            yield "Nothing is stacked, as the result does not split its figures into series."
        if self.spec.kind != self.shaped.kind and not self.shaped.binned:
            why = {
                "bar": "Bars are drawn, as the rows are a ranking",
                "scatter": "Points are drawn, as rows share an x",
            }
            yield f"{why[self.shaped.kind]}: a {self.spec.kind} chart would mislead."

    def _slices(self) -> Call:
        # Plotly would sort the slices by size, and write shares on them that the query did not compute.
        written = self.written
        digits = "%{customdata[0]}" if self.shaped.in_full else f"%{{value:{written.digits}}}"
        value = written.prefix + digits + written.suffix
        total = self.shaped.data[self.first[0]].astype(float).sum()
        if written.suffix and not (self.in_percent or math.isclose(total, 100, rel_tol=0.01)):
            value = "%{percent}"  # Of amounts, a percent can only mean each slice's share.
        texts = {"texttemplate": value, "hovertemplate": f"%{{label}}<br>{value}<extra></extra>"}
        return Call("update_traces", sort=False, direction="clockwise", **texts)

    def _axes(self) -> Iterator[Call]:
        shaped = self.shaped
        places, values = ("update_yaxes", "update_xaxes") if self.is_horizontal else ("update_xaxes", "update_yaxes")
        if shaped.categories is not None:
            # Or Plotly reads "007" and "2024" as numbers.
            yield Call(places, type="category", **{"categoryarray": shaped.categories} if shaped.color else {})
        elif is_numeric(shaped.data[shaped.x]):
            yield Call(places, hoverformat=EVERY_DIGIT.removeprefix(","))  # It may be a year.
        else:
            yield Call(places, type="date")
        if self.is_horizontal:
            yield Call(places, autorange="reversed")  # The first row on top, as in the table.
        if self.spec.panels:
            yield Call("update_annotations", text="")
            for name in self.plotted:
                style = self._style(self.written_second if name in self.second else self.written)
                yield Call(values, matches=None, title_text=name, **style, **self._panel(name))
        elif style := self._style(self.written) | ({"title_text": ", ".join(self.first)} if self.first[1:] else {}):
            yield Call(values, **style)
        if len(self.plotted) > 1 and not shaped.color:
            yield Call("update_layout", legend_title_text="")
        if self.is_stacked and self.spec.stack == "percent":
            yield Call(values, ticksuffix="%", tickprefix="", tickformat="", hoverformat=".1f")
            is_line = shaped.kind == "line"
            yield Call("update_traces", groupnorm="percent") if is_line else Call("update_layout", barnorm="percent")
        if shaped.binned:
            yield Call("update_layout", bargap=0)

    def _second_axis(self) -> Iterator[Call]:
        if self.spec.panels or not self.second:
            return
        yield from self._name_the_first()
        mode = "markers" if self.shaped.kind == "scatter" else "lines+markers"
        for name in self.second:
            yield self._trace(name, mode=mode, yaxis="y2")
        # A scale that starts elsewhere than the bars' would exaggerate the line.
        zero = {"rangemode": "tozero"} if self.shaped.kind == "bar" else {}
        beside = {"overlaying": "y", "side": "right", "showgrid": False, "tickmode": "auto"}
        axis = beside | zero | self._style(self.written_second) | {"title": {"text": ", ".join(self.second)}}
        legend = {"orientation": "h", "x": 1, "xanchor": "right", "y": 1, "yanchor": "bottom"}
        yield Call("update_layout", yaxis2=axis, legend=legend)

    def _references(self) -> Iterator[Call]:
        data = self.shaped.data
        panel = self._panel(self.first[0]) if self.spec.panels else {}
        for reference in self.spec.reference:
            if reference == MEAN:
                values = data[self.first[0]].astype(float)
                label, level = f"mean of {self.first[0]}", float(values[values.abs() < math.inf].mean())
            elif not isinstance(reference, str):
                label, level = "", reference
            elif data[name := literal(reference)].nunique(dropna=False) == 1:
                label, level = name, float(data[name].iloc[0])
            else:
                yield from self._name_the_first()
                # Series share each place, and a line through their own targets would zigzag.
                mode = "markers" if self.shaped.color or self.shaped.kind == "scatter" else "lines+markers"
                yield self._trace(name, mode=mode, **REFERENCE_LINE, **panel)
                continue
            if math.isfinite(level):
                text = f"{label}: " * bool(label) + self.written.text(level)
                line = "add_vline" if self.is_horizontal else "add_hline"
                yield Call(line, level, annotation_text=text, **REFERENCE_LINE, **panel)

    def _name_the_first(self) -> Iterator[Call]:
        """Plotly Express leaves a lone series out of the legend."""
        if len(self.plotted) == 1 and not self.shaped.color:
            yield Call("update_traces", name=self.first[0], showlegend=True, selector=0)

    def _trace(self, name: str, **style: Any) -> Call:
        x, y = (name, self.shaped.x) if self.is_horizontal else (self.shaped.x, name)
        in_full = self.shaped.in_full.get(name)
        return Call(
            "add_scatter",
            x=Column(x),
            y=Column(y),
            name=name,
            **style,
            **{"hovertext": Column(in_full)} if in_full else {},
        )

    def _panel(self, name: str) -> dict[str, Any]:
        """Plotly Express counts rows from the bottom."""
        return {"row": len(self.plotted) - self.plotted.index(name), "col": 1}

    def _style(self, written: Written) -> dict[str, Any]:
        style = {"tickprefix": written.prefix, "tickformat": written.ticks, "ticksuffix": written.suffix}
        style["hoverformat"] = "" if self.shaped.in_full else written.digits
        return {name: value for name, value in style.items() if value}
