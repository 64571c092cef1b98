"""A chart shows the rows of the result, in the query's order, and nothing else."""

import random
from collections import Counter
from datetime import date, timedelta, timezone
from decimal import Decimal

import pandas as pd
import pytest

from calliope.charts import ChartSpec, draw
from tests.charts.helpers import axis, drawn, points

LONG = 9007199254740993


def table(header, *rows):
    return pd.DataFrame(rows, columns=header.split())


def along(frame, **fields):
    return [str(place) for place in axis(*drawn(frame, **fields))]


@pytest.mark.parametrize("kind", ["bar", "line", "pie"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("month", [11, 12, 1, 2]),
        ("month", ["11", "12", "01", "02"]),
        ("month", ["8", "9", "10", "11"]),
        ("monat", [Decimal(11), Decimal(12), Decimal(1), Decimal(2)]),
        ("week", [51, 52, 1, 2]),
        ("dow", [4, 5, 6, 0]),
        ("month", [2, 1, 12, 11]),
        ("mois", ["nov.", "déc.", "janv.", "févr."]),
        ("fiscal", ["2008-09", "2009-10", "2010-11", "2011-12"]),
        ("day", ["2026-02-28", "2026-02-29", "2026-02-30", "2026-03-01"]),
    ],
)
def test_the_axis_runs_in_the_querys_order(kind, name, values):
    frame = pd.DataFrame({name: values, "n": [1, 2, 4, 3]})
    assert along(frame, kind=kind, x=name, y="n") == list(map(str, values))


@pytest.mark.parametrize("kind", ["bar", "line"])
@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("year", [2026, 2025, 2024, 2023]),
        ("month", ["2026-02", "2026-01", "2025-12", "2025-11"]),
        ("day", [date(2026, 1, day) for day in (9, 7, 5, 3)]),
    ],
)
def test_time_runs_forward_when_the_query_gives_the_newest_first(kind, name, values):
    frame = pd.DataFrame({name: values, "n": [4, 3, 2, 1]})
    assert along(frame, kind=kind, x=name, y="n") == list(map(str, reversed(values)))


@pytest.mark.parametrize("fields", [{}, {"kind": "scatter", "x": "month", "y": "n"}])
def test_a_rise_over_new_year_stays_a_rise(fields):
    traces, layout = drawn(table("month n", (11, 1), (12, 2), (1, 3), (2, 4)), **fields)
    assert (axis(traces, layout), traces[0]["y"]) == (["11", "12", "1", "2"], [1, 2, 3, 4])


@pytest.mark.parametrize("texts", [["2009-10", "2010-11", "2011-12"], ["2026-02-28", "2026-02-30", "2026-03-01"]])
def test_text_that_only_looks_like_a_date_is_a_label(texts):
    assert drawn(pd.DataFrame({"at": texts, "n": [1, 3, 2]}))[1]["xaxis"].get("type") == "category"


@pytest.mark.parametrize("kind", ["bar", "line"])
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Mar Apr", "Jan Feb Mar Apr", "Jan Feb Mar Apr"),
        ("3月 4月", "1月 2月 3月", "1月 2月 3月 4月"),
        ([3, 4], [1, 2, 3, 4], "1 2 3 4"),
        ([1, 3, 4], [1, 2, 4], "1 2 3 4"),
        ([11, 1, 2], [11, 12, 2], "11 12 1 2"),
        ([11, 12], [1, 2], "11 12 1 2"),
    ],
)
def test_the_axis_agrees_with_every_series(kind, first, second, expected):
    years = {2025: first, 2026: second}
    rows = [
        (year, m) for year, months in years.items() for m in (months.split() if isinstance(months, str) else months)
    ]
    frame = table("year month", *rows).assign(n=range(len(rows)))
    assert along(frame, kind=kind, x="month", y="n", color="year") == expected.split()


def test_series_that_disagree_each_keep_their_order():
    frame = table("shop item n", ("A", "tea", 9), ("A", "jam", 2), ("B", "jam", 7), ("B", "tea", 1))
    assert along(frame, kind="bar", x="item", y="n", color="shop") == ["A, tea", "A, jam", "B, jam", "B, tea"]


@pytest.mark.parametrize("fields", [{}, {"kind": "line", "x": "day", "y": "n"}, {"kind": "bar", "x": "day", "y": "n"}])
def test_a_ranking_of_days_is_bars_in_its_order(fields):
    traces, layout = drawn(
        table("day n", (date(2026, 1, 5), 9), (date(2026, 1, 2), 7), (date(2026, 1, 8), 1)), **fields
    )
    assert (traces[0]["type"], axis(traces, layout)) == ("bar", ["2026-01-05", "2026-01-02", "2026-01-08"])


def test_groups_in_no_order_are_sorted_unless_they_wrap_around():
    assert along(table("hour n", (9, 1), (7, 5), (10, 2), (8, 3)), ordered=False) == ["7", "8", "9", "10"]
    assert along(table("month n", (11, 1), (12, 5), (1, 2)), ordered=False) == ["11", "12", "1"]


@pytest.mark.parametrize("kind", ["bar", "line", "pie"])
def test_year_and_month_in_two_columns(kind):
    frame = table("year month n", (2025, 11, 1), (2025, 12, 2), (2026, 1, 3), (2026, 11, 4))
    assert along(frame, kind=kind, x="year", y="n") == ["2025, 11", "2025, 12", "2026, 1", "2026, 11"]
    assert [y for *_, y in points(drawn(frame, kind=kind, x="month", y="n")[0])] == [1, 2, 3, 4]


def test_three_years_of_weeks_are_not_added_up_by_year():
    rows = [(year, week) for year in (2024, 2025, 2026) for week in range(1, 53)]
    traces, layout = drawn(table("year week", *rows).assign(n=7))
    assert (axis(traces, layout), set(traces[0]["y"])) == ([f"{year}, {week}" for year, week in rows], {7})


@pytest.mark.parametrize("fields", [{}, *({"kind": kind, "x": "city", "y": "degrees"} for kind in ("bar", "line"))])
def test_rows_at_one_x_are_points(fields):
    (trace,), _ = drawn(table("city degrees", ("Oslo", 5.5), ("Oslo", 7.0), ("Rome", 20.0), ("Rome", 20.0)), **fields)
    assert (trace["type"], trace.get("mode"), trace["y"]) == ("scatter", "markers", [5.5, 7, 20, 20])


def test_a_column_that_the_model_left_out_splits_the_series():
    frame = table("day city mean", *[(date(2026, 1, day), city, day / 2) for day in (1, 2) for city in "AB"])
    traces, _ = drawn(frame, kind="line", x="day", y="mean")
    assert [(trace["name"], trace["y"]) for trace in traces] == [("A", [0.5, 1]), ("B", [0.5, 1])]


@pytest.mark.parametrize("kind", ["bar", "pie"])
def test_namesakes_stay_apart(kind):
    frame = table("id name n", (7, "Smith", 9), (8, "Jones", 5), (9, "Smith", 2))
    assert along(frame, kind=kind, x="name", y="n") == ["7, Smith", "8, Jones", "9, Smith"]
    assert along(frame[["name", "n"]], kind=kind, x="name", y="n") == ["Smith", "Jones", "Smith (2)"]


def test_a_null_is_not_the_text_that_stands_for_it():
    frame = table("name n", (None, 3), ("(missing)", 2), ("", 1))
    assert along(frame, kind="pie", x="name", y="n") == ["((missing))", "(missing)", "(empty)"]
    assert drawn(frame[["name"]], kind="bar", x="name")[0][0]["y"] == [1, 1, 1]


@pytest.mark.parametrize("kind", ["histogram", "bar", "pie"])
def test_counts_are_not_counted_again(kind):
    traces, _ = drawn(table("stars n", (1, 40), (2, 7), (3, 90)), kind=kind, x="stars")
    assert points(traces) == [("", "1", 40), ("", "2", 7), ("", "3", 90)]


def test_a_histograms_series_are_not_stacked():
    frame = table("age team", (30, "a"), (30, "b"), (41, "a"))
    assert drawn(frame, kind="histogram", x="age", color="team")[1]["barmode"] == "group"


@pytest.mark.parametrize("kind", ["line", "scatter"])
def test_long_integers_keep_their_digits(kind):
    frame = pd.DataFrame({"serial": [LONG - 1, LONG], "n": [LONG, None]}, dtype=object).astype("Int64")
    traces, _ = drawn(frame, kind=kind, x="serial", y="n")
    assert points(traces) == [("", str(LONG - 1), LONG), ("", str(LONG), None)]


def test_a_row_with_no_neighbour_on_a_long_line_is_marked():
    frame = pd.DataFrame({"t": range(400), "n": [1.0, None] * 200})
    assert "markers" in drawn(frame, kind="line", x="t", y="n")[0][0]["mode"]


@pytest.mark.parametrize("zone", ["Europe/Berlin", timezone(timedelta(hours=-7))])
@pytest.mark.parametrize("kind", ["bar", "line", "scatter", "pie"])
def test_times_are_those_on_the_wall_clock(kind, zone):
    months = pd.to_datetime(["2026-07-01", "2026-12-01"]).tz_localize(zone).as_unit("us")
    shown = along(pd.DataFrame({"at": months, "n": [1, 2]}), kind=kind, x="at", y="n")
    assert list(map(pd.Timestamp, shown)) == [pd.Timestamp("2026-07-01"), pd.Timestamp("2026-12-01")]


def test_the_hour_that_comes_twice_has_two_bars():
    hours = pd.date_range("2026-10-25 00:00", periods=2, freq="h", tz="UTC").tz_convert("Europe/Berlin")
    shown = along(pd.DataFrame({"at": hours, "n": [1, 2]}), kind="bar", x="at", y="n")
    assert shown == ["2026-10-25 02:00:00+02:00", "2026-10-25 02:00:00+01:00"]


def test_the_code_draws_the_same_labels_from_a_notebooks_floats():
    frame = table("month year n", (Decimal("12.00"), 2025, 1), (Decimal("1.00"), 2026, 2))
    chart = draw(ChartSpec(kind="bar", x="month", y="n", color="year"), frame)
    names = {"df": frame.astype({"month": float})}
    exec(chart.code, names)
    assert [trace.x[0] for trace in names["fig"].data] == chart.figure["layout"]["xaxis"]["categoryarray"]


AXES = {
    "month": [9, 10, 11, 12, 1, 2],
    "woche": [Decimal(week) for week in (50, 51, 52, 1, 2, 3)],
    "year": [2021, 2022, 2023, 2024, 2025, 2026],
    "name": ["Mär", "007", "7", "R&D", "a, b", "a"],
    "fiscal": ["2006-07", "2007-08", "2008-09", "2009-10", "2010-11", "2011-12"],
    "day": [date(2026, 1, 1) + timedelta(days=20 * step) for step in range(6)],
    "at": list(pd.date_range("2026-06-01", periods=6, freq="MS", tz="Europe/Berlin")),
    "serial": [LONG + step for step in range(6)],
}


def random_result(rng):
    """Rows as an ORDER BY gives them. Each has a value of its own, by which its point is known."""
    name = rng.choice(list(AXES))
    values = AXES[name][:: rng.choice([1, -1])]
    values = [*values, None] if rng.random() < 0.2 else values
    pairs = [(shop, value) for shop in "ABC"[: rng.randint(1, 3)] for value in values]
    if rng.random() < 0.5:
        pairs.sort(key=lambda pair: values.index(pair[1]))
    most = rng.choice([1, 1, 2])
    rows = [pair for pair in pairs for _ in range(rng.choice([0, 1, 1, most]))] or pairs
    shops, places = zip(*rows, strict=True)
    is_integer = isinstance(values[0], int)
    frame = pd.DataFrame({"shop": shops, name: pd.array(places, dtype="Int64") if is_integer else places})
    return frame.assign(mean=[n + 0.25 for n in rng.sample(range(1000), len(rows))]), name


def shows(place, value):
    if pd.isna(value):
        return place in (None, "NaT") or "(missing)" in place
    if isinstance(value, date):
        return f"{value:%Y-%m-%d}" in place and "22:00" not in place and "23:00" not in place
    return place == value or f", {value}, " in f", {str(place).partition(' (')[0]}, "


@pytest.mark.parametrize("seed", range(4))
def test_the_points_of_any_chart_are_the_rows_of_its_result(seed):
    rng = random.Random(seed)
    for _ in range(20):
        frame, x = random_result(rng)
        kind = rng.choice(["bar", "line", "scatter", "pie"])
        fields = {"kind": kind, "x": x, "y": "mean", "color": rng.choice(["shop", None])}
        traces, layout = drawn(frame, **fields)
        about = f"{fields}\n{frame}"

        marks = points(traces)
        assert Counter(y for *_, y in marks) == Counter(frame["mean"]), about
        row_of = {y: row for row, y in enumerate(frame["mean"])}
        for series, place, y in marks:
            assert shows(place, frame[x][row_of[y]]), about
            assert series in ("", frame["shop"][row_of[y]]), about
        if traces[0].get("mode") == "markers":
            continue
        assert len({(series, place) for series, place, _ in marks}) == len(marks), about
        places = axis(traces, layout)
        for trace in traces:
            left_to_right = [row_of[y] for _, place, y in sorted(points([trace]), key=lambda p: places.index(p[1]))]
            # Where the newest come first, or a line runs along a scale of numbers, the axis may run the other way.
            values = frame[x][left_to_right].dropna()
            runs_forward = (x in ("year", "fiscal", "day", "at") or kind == "line") and values.is_monotonic_increasing
            assert left_to_right == sorted(left_to_right) or runs_forward, about
