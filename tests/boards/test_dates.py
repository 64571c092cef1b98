from datetime import date, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from calliope.boards.dates import moved, read_dates
from calliope.knowledge.metrics.periods import read_period
from tests.boards.sales import ask, board_of, last_month, rows

ASKED, LATER = date(2026, 12, 15), date(2028, 3, 9)


@pytest.mark.parametrize(
    ("question", "then", "later"),
    [
        ("Sales last month", "d >= '2026-11-01' AND d < '2026-12-01'", "d >= '2028-02-01' AND d < '2028-03-01'"),
        ("Last month's sales", "'2026-11-01' AND '2026-11-30 23:59:59'", "'2028-02-01' AND '2028-02-29 23:59:59'"),
        ("In the prior calendar month", "d LIKE '2026-11-%'", "d LIKE '2028-02-%'"),
        ("Last month", "day_key BETWEEN 20261101 AND 20261130", "day_key BETWEEN 20280201 AND 20280229"),
        ("Last month against the one before", "m IN ('2026-11', '2026-10')", "m IN ('2028-02', '2028-01')"),
        ("Last month, year on year", "m IN ('2026-11', '2025-11')", "m IN ('2028-02', '2027-02')"),
        ("This year against last year", "y IN (2026, 2025)", "y IN (2028, 2027)"),
        ("YTD", "d BETWEEN '2026-01-01' AND '2026-12-15'", "d BETWEEN '2028-01-01' AND '2028-03-09'"),
        ("So far this quarter", "'2026-10-01' AND '2026-12-15'", "'2028-01-01' AND '2028-03-09'"),
        ("The last 30 days", "d > '2026-11-15'", "d > '2028-02-08'"),
        ("The past three months", "d >= '2026-09-15'", "d >= '2027-12-09'"),
        ("Yesterday", "d = '2026-12-14'", "d = '2028-03-08'"),
        ("Last week", "'2026-12-07' AND '2026-12-13'", "'2028-02-28' AND '2028-03-05'"),
        ("Last month", "m = '2026-11' AND born > '1970-01-01'", "m = '2028-02' AND born > '1970-01-01'"),
        ("Sales in 2025", "d >= '2025-01-01' AND d < '2026-01-01'", "d >= '2025-01-01' AND d < '2026-01-01'"),
        ("Last month against November 2024", "m IN ('2026-11', '2024-11')", "m IN ('2028-02', '2024-11')"),
    ],
)
def test_dates_move_as_the_question_means_them(question, then, later):
    dates = read_dates(then, [question], ASKED, None)
    assert (dates.doubtful, moved(then, dates.moving, LATER, None)) == ([], later)


@pytest.mark.parametrize(
    ("question", "text"),
    [
        ("Last month", "year = 2026 AND month = 11"),
        ("Last quarter", "quarter = '2026-Q3'"),
        ("Last month", "d >= '2026-11-03'"),
        ("Last month", "d >= '01/11/2026'"),
        ("This year", "date(2026, 12, 15)"),
        ("This year", "SELECT SUM(x) AS sales_2026 FROM t WHERE y = 2026"),
        ("Last month", "SELECT SUM(x) AS nov_sales FROM t WHERE m = '2026-11'"),
        ("Last month against October", "m IN ('2026-11', '2026-10')"),
        ("Last month (November 2026)", "m = '2026-11'"),
        ("Umsatz im letzten Monat", "m = '2026-11'"),
        ("Last month", "d >= '2025-11-01' AND d < '2025-12-01'"),
        ("Last month", "d >= '2026-12-01' AND d < '2026-12-16'"),
        ("Last month", "SELECT MAX(x) FROM t WHERE month = 11"),
        ("Last month", "strftime('%m', d) = '11' AND strftime('%Y', d) = strftime('%Y', 'now')"),
        ("Last month and this year", "df[(df.d.dt.year == 2026) & (df.d.dt.month == 11)]"),
        ("Last quarter", "quarter = 3 AND year = EXTRACT(year FROM current_date)"),
        ("Last quarter", "SELECT SUM(x) AS q3_sales FROM t WHERE d >= '2026-07-01' AND d < '2026-10-01'"),
        ("Last month", "SELECT SUM(x) AS november FROM t WHERE d >= date('now', 'start of month', '-1 month')"),
        ("Recent sales", "d > '2026-12-01'"),
    ],
)
def test_a_date_that_cannot_be_told_is_doubted(question, text):
    assert read_dates(text, [question], ASKED, None).doubtful


@pytest.mark.parametrize(
    ("text", "follows"),
    [
        ("SELECT MAX(amount) FROM t WHERE period_id = 47", False),
        ("SELECT SUM(amount) FROM t WHERE period_id = (SELECT MAX(period_id) - 1 FROM t)", True),
        ("# now, today's figures\ndf[df.period_id == 47]", False),
        ("d >= date('now', 'start of month', '-1 month') AND kind = 11", True),
        ("df[df.month == df.month.max()]", True),
    ],
)
def test_a_period_moves_by_itself_only_if_it_is_reckoned_from_the_clock_or_the_latest_row(text, follows):
    dates = read_dates(text, ["Last month"], ASKED, None)
    assert (dates.follows_the_clock, dates.doubtful) == (follows, [])


def test_a_date_with_two_meanings_is_doubted():
    assert read_dates("d >= '2026-01-01'", ["This year and last month"], date(2026, 2, 10), None).doubtful


DAYS = st.dates(date(2020, 1, 1), date(2035, 1, 1))
PERIODS = ["last month", "this month", "last quarter", "last year", "last week", "last 7 days", "last 12 months", "ytd"]


@given(st.sampled_from(PERIODS), DAYS, DAYS, st.booleans())
def test_a_periods_bounds_become_those_of_any_other_day_or_are_doubted(words, asked, later, is_inclusive):
    def bounds(day):
        period = read_period(words, day, None)
        return f"'{period.start}' and '{period.end_exclusive - timedelta(is_inclusive)}'"

    dates = read_dates(bounds(asked), [words], asked, None)
    if dates.doubtful:
        assert (words, asked.month, asked.day) == ("ytd", 1, 1)  # when its first day is also its last
    else:
        assert moved(bounds(asked), dates.moving, later, None) == bounds(later)


def test_a_cards_query_moves_with_the_calendar_and_says_which_days(start, sales, set_today):
    month = last_month()
    sales.run(f"INSERT INTO sales VALUES (9, 1, '{month.start}', 1)")
    server, within = start(), f"sold_on >= '{month.start}' AND sold_on < '{month.end_exclusive}'"
    path = board_of(server, ask(server, f"SELECT COUNT(*), SUM(amount) FROM sales WHERE {within}", "Sales last month?"))
    assert rows(server.get(path)) == [[[1, 1]]]
    set_today("2025-03-10")
    (card,) = server.post(f"{path}/refresh")["cards"]
    assert (card["title"], card["table"]["rows"], card["warnings"]) == ("Sales last month?", [[2, 4003]], [])
    assert card["notes"] == ["The period is last month (2025-02-01 to 2025-02-28)."]


def test_a_card_whose_dates_cannot_move_says_so_in_its_title(start):
    server = start()
    run = ask(server, "SELECT SUM(amount) FROM sales WHERE strftime('%m', sold_on) = '02'", "Sales last month?")
    (card,) = server.get(board_of(server, run))["cards"]
    assert card["title"].startswith("Sales last month? (as asked on 20")
    assert card["warnings"][0]["code"] == "fixed_dates"


def test_a_card_of_metrics_is_compiled_again_for_the_day(start, sales, set_today):
    sales.run(f"INSERT INTO sales VALUES (9, 1, '{last_month().end_exclusive}', 1)")
    server = start(model_profile="capable")
    metric = {"name": "takings", "description": "Sold.", "table": "sales", "expression": "SUM(amount)"}
    server.post("/rag/train", metric=metric)
    server.indexed()
    server.model.script('```metrics\n{"metrics": ["takings"], "period": "this month", "compare": "period_before"}\n```')
    run = server.post("/sql/ask", question="Umsatz diesen Monat, gegen den Vormonat?", summarize=False)
    path = board_of(server, run)
    set_today("2025-02-15")
    board = server.post(f"{path}/refresh")
    assert rows(board) == [[[3, 100, -97]]]
    assert "2025-02-01 to 2025-02-15 is compared with 2025-01-01 to 2025-01-15." in board["cards"][0]["notes"]
    assert board["cards"][0]["warnings"] == []
