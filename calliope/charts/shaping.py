"""Shapes a frame for plotting, and writes down each step as the line of pandas that does the same."""

import re
from operator import attrgetter
from typing import Any

import pandas as pd

from calliope.charts.columns import held, is_identifier, is_numeric, is_period, is_time
from calliope.charts.spec import ChartSpec

BINS = 100
MAX_POINTS = 100_000
# Only what Plotly would interpret (entities, tags, templates, TeX), so that "R&D" and "<18" stay as they are.
MARKUP = {r"&(?=#?\w+;)": "&amp;", r"<(?=[A-Za-z/])": "&lt;", r"%(?=\w*\{)": "&#37;", r"\$(?=[^$]*\$)": "&#36;"}


def literal(text: str) -> str:
    """Text that Plotly shows as it is."""
    for pattern, entity in MARKUP.items():
        text = re.sub(pattern, entity, text)
    return text


class Call:
    """A method call that can be made and also printed. Users' text reaches the code only through `repr` here."""

    def __init__(self, method: str, /, *args: object, **kwargs: object) -> None:
        self.method, self.args, self.kwargs = method, args, kwargs

    def on(self, target: object, *first: object) -> Any:
        return attrgetter(self.method)(target)(*first, *self.args, **self.kwargs)

    def code(self, *first: str) -> str:
        arguments = [*first, *map(repr, self.args), *(f"{key}={value!r}" for key, value in self.kwargs.items())]
        return f".{self.method}({', '.join(arguments)})"


class Shaped:
    """`data` is what `lines` make of the frame `df`; `x`, `y` and `color` name its columns."""

    def __init__(self, spec: ChartSpec, frame: pd.DataFrame) -> None:
        used = [name for name in (spec.x, *spec.measures, spec.color) if name]
        self.data = frame[used].reset_index(drop=True)
        self.lines = [f"data = df[{used!r}].reset_index(drop=True)"]
        self.x, self.color = spec.x and literal(spec.x), spec.color and literal(spec.color)
        self.y = [literal(name) for name in spec.measures]
        self.categorical = self.summed = self.binned = False

        if renamed := {name: literal(name) for name in used if literal(name) != name}:
            self._change(Call("rename", columns=renamed))
        for name in self.y:
            self._as_numbers(name)
        if self.color:
            self._as_labels(self.color)
        if self.x:
            self._shape_axis(self.x, spec.kind)

    def _shape_axis(self, x: str, kind: str) -> None:
        column = self.data[x]
        is_label = kind == "bar" or (kind == "line" and is_identifier(column))
        temporal = is_time(column)
        in_order = temporal or is_period(column) or (is_numeric(column) and kind == "line")
        # An axis of numbers or dates has no place for a missing value, and its rows must not vanish from the sums.
        has_gaps = kind in ("bar", "line") and column.hasnans
        self.categorical = kind == "pie" or has_gaps or not (temporal or (is_numeric(column) and not is_label))
        if in_order and kind in ("bar", "line"):
            self._change(Call("sort_values", x, kind="stable"))
        if self.categorical or (kind == "bar" and held(column) == "string"):
            self._as_labels(x)
        elif not temporal:
            self._as_numbers(x)

        keys = [x, self.color] if self.color else [x]
        if kind == "histogram" and len(column) > MAX_POINTS and not temporal and column.nunique() > 1:
            self._bin(x)
        if self.binned or (kind in ("bar", "line", "pie") and not self.y):
            self.y = ["rows" if "rows" not in keys else f"rows by {' and '.join(keys)}"]
            self._change(Call("groupby", keys, sort=False), Call("size"), Call("reset_index", name=self.y[0]))
        elif kind in ("bar", "line", "pie") and self.data.duplicated(keys).any():
            self._change(Call("groupby", keys, sort=False, as_index=False), Call("sum", min_count=1))
            self.summed = True

    def _bin(self, x: str) -> None:
        """Moves each value to the middle of its bin, so that counts go to the client instead of every row."""
        finite = self.data[x][self.data[x].abs() < float("inf")]
        low, width = float(finite.min()), float(finite.max() - finite.min()) / BINS or 1.0
        index = Call("sub", low), Call("floordiv", width), Call("clip", upper=BINS - 1)
        self._change_column(x, *index, Call("mul", width), Call("add", low + width / 2))
        self.binned = True

    def _as_numbers(self, name: str) -> None:
        if str(self.data[name].dtype) not in ("int64", "float64"):
            self._change_column(name, Call("astype", "Float64"), Call("astype", "float64"))

    def _as_labels(self, name: str) -> None:
        column = self.data[name]
        calls = [] if column.dtype == "str" else [Call("astype", "str")]
        if held(column) == "floating":  # Whole numbers with a gap among them arrive as floats.
            calls.append(Call("str.removesuffix", ".0"))
        if column.hasnans:
            calls.append(Call("fillna", "(missing)"))
        if calls:
            self._change_column(name, *calls)
        labels = "\n".join(self.data[name].unique())
        if found := [(pattern, entity) for pattern, entity in MARKUP.items() if re.search(pattern, labels)]:
            self._change_column(name, *(Call("str.replace", *pair, regex=True) for pair in found))

    def _change(self, *calls: Call) -> None:
        for call in calls:
            self.data = call.on(self.data)
        self.lines.append("data = data" + "".join(call.code() for call in calls))

    def _change_column(self, name: str, *calls: Call) -> None:
        for call in calls:
            self.data[name] = call.on(self.data[name])
        self.lines.append(f"data[{name!r}] = data[{name!r}]" + "".join(call.code() for call in calls))
