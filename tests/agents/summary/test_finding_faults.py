"""What the program alone makes of a summary: it is right, it is wrong, or that depends on its words."""

from decimal import Decimal

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calliope.agents.sql.result import Result
from calliope.agents.sql.summary.writing import find_faults


def result(sql, asked="", notes="", **columns):
    return Result(pd.DataFrame(columns), sql, "sqlite", asked, notes)


BY_TREE = "SELECT tree, SUM(amount) AS sales FROM t GROUP BY 1"
TREES = ["Alder", "Birch", "Cedar"]
RESULTS = {
    "ranked": result(
        f"{BY_TREE} ORDER BY 2 DESC", "Which tree sold most, of those over 5?", tree=TREES, sales=[90, 50, 10]
    ),
    "rising": result(f"{BY_TREE} ORDER BY SUM(amount)", tree=TREES, sales=[10, 50, 90]),
    "unordered": result(BY_TREE, tree=[*TREES, "Elm"], sales=[50, 90, 10, 30]),
    "tied": result(f"{BY_TREE} ORDER BY sales DESC", tree=TREES, sales=[90, 90, 10]),
    "all tied": result(f"{BY_TREE} ORDER BY sales DESC", tree=TREES[:2], sales=[90, 90]),
    "two": result("SELECT * FROM t ORDER BY sales DESC", tree=TREES, sales=[900.5, 512.25, 100], orders=[7, 12, 4]),
    "cities": result(f"{BY_TREE} ORDER BY 2 DESC", city=["北京", "上海", "New York", "York"], sales=[120, 80, 33, 21]),
    "months": result("SELECT * FROM t ORDER BY month", month=["2026-01", "2026-02", "2026-03"], n=[40, 75, 60]),
    "years": result("SELECT * FROM t", year=[2024, 2024, 2025, 2025], shop=["North", "South"] * 2, n=[11, 23, 47, 31]),
    "count": result("SELECT COUNT(*) AS n FROM t WHERE size > 7 LIMIT 1", "How many in 2025?", n=[40]),
    "year": result("SELECT MAX(y) AS year FROM t", year=[2024]),
    "total": result("SELECT SUM(amount) AS total FROM t", total=[Decimal("1200.00")]),
    "euros": result("SELECT SUM(amount_eur) AS total FROM t", total=[1234567.8]),
    "noted": result("SELECT SUM(amount) AS total FROM t", notes="Note: amount is in millions of dollars", total=[1200]),
    "share": result("SELECT 1.0 * SUM(late) / COUNT(*) AS pct FROM t", "What percentage is late?", pct=[0.4]),
    "percent": result("SELECT 100.0 * SUM(late) / COUNT(*) AS share FROM t", share=[0.4]),
    "rate": result("SELECT AVG(rate) AS rate FROM t", rate=[12.5]),
    "loss": result("SELECT SUM(profit) AS profit FROM t", profit=[-120]),
    "nothing": result("SELECT tree, sales FROM t", tree=[], sales=[]),
}
RIGHT = [
    ("ranked", "Alder sold most, with 90."),
    ("ranked", "Alder: 90, Birch: 50, Cedar: 10"),
    ("ranked", "90 for Alder, 50 for Birch and 10 for Cedar."),
    ("ranked", "Alder and Birch sold 90 and 50."),
    ("ranked", "**Alder** - 90\n1. Birch - 50"),
    ("ranked", "Alder leads the 3 trees over 5 with 90 of 150, or 60%, and Cedar is lowest with 10."),
    ("ranked", "Cedar sold least, 10, and Alder most, 90."),
    ("ranked", "Alder sold 40 more than Birch: 80% more, or 1.8 times as much. Together they sold 140, or 93.3%."),
    ("ranked", "Alder leads with 90, while the lowest is 10. The mean is 50."),
    ("ranked", "Sales range from 10 to 90, with Alder in front."),
    ("ranked", "Alders Umsatz ist mit 90 am höchsten, gefolgt von Birch (50)."),
    ("ranked", "Here are the sales."),
    ("rising", "Alder sold least, with 10."),
    ("unordered", "Birch sold most (90), and Cedar least (10)."),
    ("unordered", "Alder sold 50, Birch 90, Cedar 10 and Elm 30."),
    ("tied", "Alder and Birch tie at 90."),
    ("tied", "Two trees tie at 90."),
    ("two", "Alder leads with about 900 from 7 orders, or 128.64 an order; Birch has 512,3 and 12."),
    ("cities", "北京最高，为120，其次是上海（80）。New York有33，York有21。"),
    ("months", "It rose from 40 in 2026-01 to 60 in 2026-03, by 50%, and peaked at 75 in February."),
    ("years", "North sold 47 in 2025, up from 11 in 2024, and 58 in all. South sold 23 in 2024."),
    ("count", "In 2025, 40 had a size over 7."),
    ("year", "It was 2024."),
    ("total", "The total is 1,200, or 1.2k."),
    ("euros", "It is €1.2 million, or 1.234.568 Euro."),
    ("noted", "It is $1,200 million."),
    ("share", "40% are late, a share of 0.4."),
    ("percent", "0,4 % sind verspätet."),
    ("rate", "The rate is 12.5%."),
    ("loss", "The profit is -120, or −120, 利润为-120."),
    ("nothing", "There are 0 rows for 2025."),
]
WRONG = [
    ("ranked", "Alder sold 95.", "95 is not in"),
    ("ranked", "Alder: 50", "50 is not the figure of Alder"),
    ("ranked", "Alder: 50, Birch: 90, Cedar: 10", "50 is not the figure of Alder"),
    ("ranked", "50 for Alder and 90 for Birch.", "not the figure of"),
    ("ranked", "Alder and Birch sold 50 and 90.", "50 is not the figure of Alder"),
    ("ranked", "Birch sold most, with 90.", "90 is not the figure of Birch"),
    ("ranked", "Alder sold 90, which is 75% of all.", "75 is not in"),
    ("ranked", "Alder sold 90%.", "in that unit"),
    ("ranked", "Alder sold -90.", "above zero"),
    ("ranked", "Alder vendió 90 dólares.", "in $"),
    ("tied", "Alder sold most, with 90.", "Alder, Birch"),
    ("all tied", "Birch führt mit 90.", "Alder, Birch"),
    ("two", "Alder has 900.5 from 12 orders.", "12 is not the figure of Alder"),
    ("cities", "北京最高，为80。", "80 is not the figure of 北京"),
    ("cities", "北京 has 120. New York has 21.", "21 is not the figure of New York"),
    ("years", "In 2025 North sold 31.", "31 is not the figure of North"),
    ("count", "There are 7.", "7 is not in"),
    ("count", "There is 1.", "1 is not in"),
    ("count", "It is 40%.", "in that unit"),
    ("year", "It was 2023.", "2023 is not in"),
    ("total", "The total is 1.2 million.", "1.2 is not in"),
    ("total", "Es sind 1.200 Mio.", "in that unit"),
    ("total", "The total is $1,200.", "in $"),
    ("total", "总额为1200元。", "in ¥"),
    ("euros", "It is USD 1,234,568.", "in $"),
    ("share", "0.4% are late.", "in that unit"),
    ("percent", "40% are late.", "in that unit"),
    ("loss", "The profit is +120.", "below zero"),
]
# The choices under which each is right.
DEPENDS = [
    ("ranked", "Birch sold most, with 50.", {"neither"}),
    ("ranked", "Birch liegt mit 50 vor Alder mit 90.", {"neither"}),
    ("ranked", "Cedar sold most.", {"neither", "lowest"}),
    ("ranked", "Cedar sold most, 10, and Alder least, 90.", {"neither", "lowest"}),
    ("rising", "Cedar sold least.", {"neither", "highest"}),
    ("unordered", "Alder sold most, with 50.", {"neither"}),
    ("months", "The peak was in 2026-03, at 60.", {"neither"}),
    ("loss", "The profit is 120.", {"negative"}),
]


@pytest.mark.parametrize(("name", "summary"), RIGHT)
def test_a_right_summary_raises_no_doubt(name, summary):
    assert find_faults(summary, RESULTS[name]) == []


@pytest.mark.parametrize(("name", "summary", "told"), WRONG)
def test_a_wrong_summary_is_found_with_no_model(name, summary, told):
    assert told in " ".join(fault.told for fault in find_faults(summary, RESULTS[name]) if not fault.depends_on)


@pytest.mark.parametrize(("name", "summary", "unless"), DEPENDS)
def test_what_only_the_words_can_tell_is_left_to_a_choice(name, summary, unless):
    assert [fault.unless for fault in find_faults(summary, RESULTS[name])] == [unless]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from([*TREES, *"0159.,;-%$ \n(", "2026-01", "million", "9" * 400])).map("".join),
    st.lists(st.sampled_from([None, 0.0, -5.0, 1e308, float("inf"), 90.0]), min_size=3, max_size=3),
)
def test_no_text_or_value_breaks_the_check(text, sales):
    odd = result(f"{BY_TREE} ORDER BY 2", tree=["Alder", None, "Cedar"], sales=sales, photo=[b"\xff"] * 3)
    assert all(fault.told for fault in find_faults(text, odd))
