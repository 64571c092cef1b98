"""Shapes a result for plotting, so that each point is one of its rows, in the query's order."""

import pandas as pd

from calliope.charts.columns import held, is_identifier, is_instant, is_long, is_numeric, is_period, is_time
from calliope.charts.order import axis_order, comes_back, is_monotonic, is_sortable, may_start_again, wraps_around
from calliope.charts.repeats import telling_columns
from calliope.charts.script import Call, Script
from calliope.charts.spec import BINS, ChartSpec
from calliope.charts.text import escaping, labelling, literal, repeats_an_hour

MAX_POINTS = 100_000
READABLE_SERIES = 12
# Up to this many rows that share an x get a label each. More are drawn as points.
MAX_LABELLED_ROWS = 120
ONE_MARK_TO_A_PLACE = ("bar", "line", "pie")


class Shaped(Script):
    """The frame as Plotly should get it. `kind`, `x`, `y` and `color` follow the specification where the rows allow."""

    def __init__(self, spec: ChartSpec, frame: pd.DataFrame, *, ordered: bool) -> None:
        telling = telling_columns(spec, frame) if spec.measures and spec.kind in ONE_MARK_TO_A_PLACE else []
        used = [name for name in frame.columns if name in (spec.x, *spec.drawn_measures, spec.color, *telling)]
        super().__init__(frame, used)
        self.used, self.kind = used, spec.kind
        self.x, self.color = literal(spec.x or ""), literal(spec.color or "")
        self.y = [literal(name) for name in spec.drawn_measures]
        # The labels along the axis, or None if it is a scale of numbers or times.
        self.categories: list[str] | None = None
        # For each measure that is too long for a browser's numbers, the column with all its digits.
        self.in_full: dict[str, str] = {}
        self.binned = False

        if renamed := {name: literal(name) for name in used if literal(name) != name}:
            self.change(Call("rename", columns=renamed))
        for name in self.y:
            self._as_measure(name)
        if self.color:
            self._as_labels(self.color)
        if self.kind == "histogram":
            self._shape_histogram()
        elif self.x:
            self._shape_axis([literal(name) for name in telling], ordered)
        if self.color:
            self._apply(self.color, escaping(self.data[self.color]))

    @property
    def _keys(self) -> list[str]:
        return [self.x, self.color] if self.color else [self.x]

    def _shape_axis(self, telling: list[str], ordered: bool) -> None:
        column = self.data[self.x]
        if not is_sortable(column):
            self._as_labels(self.x)
        # Bars by id or by rating are separate things, where a line runs along a scale.
        is_sequence = is_time(column) or is_period(column) or (self.kind == "line" and not is_identifier(column))
        on_a_scale = self.kind != "pie" and self._fits_a_scale()
        if not self.y:
            ordered = ordered and not self._x_comes_back()
            self._count()
        if self.kind != "scatter" and self.data.duplicated(self._keys).any():
            self._separate_repeats(telling, ordered)

        order = self._order(ordered, is_sequence)
        if on_a_scale and self._keeps_order_on_a_scale(order):
            self._as_scale(self.x)
        else:
            self._as_categories(order)

    def _fits_a_scale(self) -> bool:
        column = self.data[self.x]
        if column.hasnans and self.kind != "scatter":
            return False  # A scale has no place for it, and its row must not vanish.
        if self.kind == "bar":
            # Two spellings of one time would be one place, where Plotly stacks the bars.
            one_spelling = held(column) != "string" or column.str.len().eq(len("2000-01-01")).all()
            return is_instant(column) and bool(one_spelling) and not repeats_an_hour(column)
        is_id = self.kind == "line" and is_identifier(column)
        return is_instant(column) or (is_numeric(column) and not is_long(column) and not is_id)

    def _keeps_order_on_a_scale(self, order: pd.Series) -> bool:
        column = self.data[self.x]
        if self.kind == "scatter":
            return is_instant(column) or (is_numeric(column) and not wraps_around(order))
        return is_monotonic(order) and (is_instant(column) or (is_numeric(column) and self.kind == "line"))

    def _count(self) -> None:
        self.y = [self.free_name("rows")]
        groups = Call("groupby", self._keys, sort=False, dropna=False)
        self.change(groups, Call("size"), Call("reset_index", name=self.y[0]))

    def _separate_repeats(self, telling: list[str], ordered: bool) -> None:
        """Plotly would stack bars that share a place, and add up slices that share a label."""
        column, is_few = self.data[self.x], len(self.data) <= MAX_LABELLED_ROWS
        values = self.data[telling[0]].astype(str).nunique(dropna=False) if len(telling) == 1 else len(column)
        has_room_for_series = not self.color and len(self.y) == 1 and self.kind != "pie"
        is_quantity = is_sortable(column) and not may_start_again(column)
        # Lines across the years, one for each month, would hide how one month follows another.
        is_within_x = is_period(column) and not comes_back(column) and any(is_period(self.data[n]) for n in telling)
        if has_room_for_series and values < len(column) and values <= READABLE_SERIES and not is_within_x:
            self.color = telling[0]
            self._as_labels(self.color)
        elif telling and (is_few or is_within_x):
            parts = [name for name in self.data.columns if name in (self.x, *telling)]
            if not ordered and all(is_sortable(self.data[name]) for name in parts):
                self.change(Call("sort_values", parts, kind="stable"))
            self._join(parts)
        elif is_few and (self.kind == "pie" or (self._x_comes_back() and not is_quantity)):
            self._as_labels(self.x)
            self.number_repeats(self.x, self._keys)
        else:
            self.kind = "scatter"

    def _order(self, ordered: bool, is_sequence: bool) -> pd.Series:
        """The values along the axis. Rows are sorted only where the query gave them no order along it."""
        column, order = self.data[self.x], self._axis_order()
        is_jumbled = order is None or (is_sortable(column) and not is_monotonic(order.dropna()))
        is_cycle = order is not None and wraps_around(order)
        if self.kind == "scatter":
            # Points need no common order. Labels that are times do, where the rows are not in one.
            must_sort = is_time(column) and not is_instant(column) and (not ordered or self._x_comes_back())
            order = column.drop_duplicates() if order is None else order
        elif not ordered:
            must_sort = order is None or (is_sequence and is_sortable(column) and not is_cycle)
        elif order is not None and self._runs_back_in_time(order):
            must_sort = True
        elif self.kind == "line" and is_jumbled and not is_cycle and self._is_ranking():
            self.kind, must_sort = "bar", False  # A line through a ranking would show a trend that is not there.
        else:
            # Dates that are in no order and no ranking: the query was ordered by something that is not drawn.
            must_sort = self.kind == "line" and is_jumbled and is_sortable(column) and not may_start_again(column)
        if must_sort:
            self.change(Call("sort_values", self.x, kind="stable"))
        elif order is None:
            self._join([name for name in self.data.columns if name in self._keys])  # No one axis suits every series.
        else:
            return order
        return self.data[self.x].drop_duplicates()

    def _runs_back_in_time(self, order: pd.Series) -> bool:
        """Newest first is how a query picks the latest rows. Drawn that way, a rise would look like a fall."""
        is_dated = is_time(order) or (is_period(order) and is_sortable(order) and not may_start_again(order))
        return self.kind != "pie" and is_dated and order.dropna().is_monotonic_decreasing

    def _axis_order(self) -> pd.Series | None:
        return axis_order(self.data[self.x], self.data[self.color] if self.color else None)

    def _x_comes_back(self) -> bool:
        series = self.data.groupby(self.color)[self.x] if self.color else [("", self.data[self.x])]
        return any(comes_back(column) for _, column in series)

    def _is_ranking(self) -> bool:
        return any(is_monotonic(self.data[name]) and self.data[name].nunique() > 1 for name in self.y)

    def _join(self, names: list[str]) -> None:
        for name in names:
            self._as_labels(name)
        self.x = self.join(names)
        self.number_repeats(self.x, self._keys)

    def _shape_histogram(self) -> None:
        self._as_scale(self.x)
        column = self.data[self.x]
        if len(column) > MAX_POINTS and is_numeric(column) and column.nunique() > 1:
            # Each value moves to the middle of its bin, so that counts go to the client instead of every row.
            finite = column[column.abs() < float("inf")]
            low, width = float(finite.min()), float(finite.max() - finite.min()) / BINS or 1.0
            index = Call("sub", low), Call("floordiv", width), Call("clip", upper=BINS - 1)
            self.change_column(self.x, *index, Call("mul", width), Call("add", low + width / 2))
            self._count()
            self.kind, self.binned = "bar", True

    def _as_measure(self, name: str) -> None:
        column = self.data[name]
        if is_long(column):
            self.in_full[name] = self.free_name(f"{name} in full")
            self.change_column(name, *labelling(column), into=self.in_full[name])
            if held(column) == "integer" and len(self.y) == 1:
                return self.change_column(name, Call("astype", "object"))  # Beside a null it would become a float.
        return self._as_scale(name)

    def _as_scale(self, name: str) -> None:
        column = self.data[name]
        if isinstance(column.dtype, pd.DatetimeTZDtype):
            self.change_column(name, Call("dt.tz_localize", None))  # Plotly knows no zones: it gets the wall clock.
        elif is_numeric(column) and str(column.dtype) not in ("int64", "float64"):
            self.change_column(name, Call("astype", "Float64"), Call("astype", "float64"))

    def _as_categories(self, order: pd.Series) -> None:
        for calls_for in (labelling, escaping):
            calls = calls_for(self.data[self.x])
            self._apply(self.x, calls)
            for call in calls:
                order = call.on(order)
        self.categories = order.tolist()

    def _as_labels(self, name: str) -> None:
        self._apply(name, labelling(self.data[name]))

    def _apply(self, name: str, calls: list[Call]) -> None:
        if calls:
            self.change_column(name, *calls)
