"""What a browser draws of a chart, since Plotly sorts, adds and rounds by itself."""

import json
from decimal import Decimal

import pandas as pd
import pytest
from playwright.sync_api import expect

from calliope.charts import ChartSpec, draw
from tests.harness import Gate, sql

SHOW = """async (figure) => {
    const { chartView } = await import(new URL("chart.js", document.querySelector("script[type=module]").src));
    document.body.replaceChildren(chartView(JSON.parse(figure)));
}"""
HOVER = "(point) => Plotly.Fx.hover(document.querySelector('.plot'), [{ curveNumber: 0, pointNumber: point }])"


@pytest.fixture
def show(page):
    page.goto("/")
    expect(page.get_by_role("button", name="Send")).to_be_enabled()

    def chart_of(columns, **fields):
        page.evaluate(SHOW, json.dumps(draw(ChartSpec(**fields), pd.DataFrame(columns)).figure))
        expect(page.locator(".main-svg").first).to_be_visible()
        return page

    return chart_of


def hovered(page, point=0):
    page.evaluate(HOVER, point)
    return page.locator(".hovertext")


def test_the_order_is_the_querys(show):
    years = {"year": [2025] * 2 + [2026] * 4, "month": ["Mar", "Apr", "Jan", "Feb", "Mar", "Apr"], "n": range(6)}
    page = show(years, kind="line", x="month", y="n", color="year")
    expect(page.locator(".xtick")).to_have_text(["Jan", "Feb", "Mar", "Apr"])
    show({"month": [11, 12, 1, 2], "n": [1, 2, 3, 4]}, kind="line", x="month", y="n")
    expect(page.locator(".xtick")).to_have_text(["11", "12", "1", "2"])
    show({"name": ["a", "b", "a"], "n": [2, 9, 5]}, kind="pie", x="name", y="n")
    expect(page.locator(".legendtext")).to_have_text(["a", "b", "a (2)"])
    expect(page.locator("text.slicetext")).to_have_text(["2", "9", "5"])


def test_a_time_is_the_datasources_wall_clock(show):
    texts = ["2026-07-01T00:00:00+02:00", "2026-07-01T06:00:00+02:00"]
    for times in (pd.to_datetime(texts).tz_convert("Europe/Berlin"), pd.to_datetime(texts), texts):
        for kind in ("line", "scatter"):
            page = show({"at": times, "n": [1, 2]}, kind=kind, x="at", y="n")
            expect(hovered(page, 1)).to_contain_text("Jul 1, 2026, 06:00")


def test_numbers_keep_their_digits(show):
    amounts = {"name": ["a"], "n": [Decimal("1234567890123.45")]}
    expect(show(amounts, kind="number", y="n").locator("text.number")).to_have_text("1,234,567,890,123.45")
    expect(hovered(show(amounts, kind="bar", x="name", y="n"))).to_contain_text("1,234,567,890,123.45")
    expect(show(amounts, kind="pie", x="name", y="n").locator("text.slicetext")).to_have_text("1,234,567,890,123.45")
    long = {"name": ["a"], "n": [9007199254740993]}
    expect(show(long, kind="number", y="n").locator(".chart")).to_contain_text("9007199254740993")
    expect(hovered(show(long, kind="bar", x="name", y="n"))).to_contain_text("9007199254740993")
    expect(show(long, kind="pie", x="name", y="n").locator("text.slicetext")).to_have_text("9007199254740993")


def test_stacks_a_second_axis_and_a_target_are_drawn(show):
    sales = {"shop": ["a", "a", "b", "b"], "kind": ["x", "y"] * 2, "n": [1, 3, 2, 2]}
    page = show(sales, kind="bar", x="shop", y="n", color="kind", stack="percent")
    expect(page.locator(".ytick").last).to_have_text("100%")
    expect(hovered(page)).to_contain_text("25.0%")
    both = {"shop": ["a", "b"], "revenue": [12_000, 30_000], "late": [0.1, 0.4]}
    show(both, kind="bar", x="shop", y="revenue", y2="late", reference=[50_000], format="€", format2="percent")
    expect(page.locator(".ytick").last).to_have_text("€50,000")
    expect(page.locator(".y2tick").last).to_have_text("40%")
    expect(page.locator(".annotation")).to_have_text("€50,000")
    expect(page.locator(".legendtext")).to_have_text(["revenue", "late"])


def test_a_wrong_summary_does_not_stay_and_the_chart_button_says_what_it_left_out(page, server):
    query = "SELECT 'Alder' AS tree, 90 AS sales, 3 AS orders UNION ALL SELECT 'Birch', 50, 4"
    again = Gate("Alder sold 90.")
    bars = '{"kind": "bar", "x": "tree", "y": "sales"}'
    server.model.script("sql", sql(query), "Alder sold 77.", again, "no", "And by month?", bars)
    page.goto("/")
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    page.get_by_label("Question", exact=True).fill("Sales by tree")
    page.keyboard.press("Enter")
    expect(page.get_by_text("Hold the summary against the table")).to_be_visible()
    expect(page.get_by_text("Alder sold 77")).to_have_count(0)
    again.opened.set()
    expect(page.locator(".answer")).to_have_text("Alder sold 90.")

    expect(page.get_by_role("button", name="And by month?")).to_be_visible()
    page.get_by_role("button", name="Chart", exact=True).click()
    expect(page.locator(".notice.warning")).to_have_text("The chart does not show orders.")
    expect(page.locator(".main-svg").first).to_be_visible()
