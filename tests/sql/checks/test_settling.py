import pytest
from sqlglot import parse_one

from calliope.sql.checks.doubt import Doubt


def test_a_query_that_no_check_doubts_costs_no_query(settled, shop_db):
    outcome = settled(f"sqlite:///{shop_db}")("SELECT COUNT(*) FROM customers WHERE id > 1")
    assert (outcome.rows, outcome.queries, outcome.is_quiet) == ([(3,)], [], True)


def doubting(counter):
    def check(subject):
        if subject.tree != (tree := parse_one(counter, subject.dialect)):
            yield Doubt("doubted", "It may be wrong.", tree, "It was changed.")

    return [check]


ENDLESS = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT MAX(i) FROM n"


@pytest.mark.parametrize(
    ("counter", "rows", "assumptions", "warnings"),
    [
        ("SELECT 4.0 AS n", [(4,)], [], []),
        ("SELECT 5 AS n", [(5,)], ["It was changed."], []),
        ("SELECT nothing FROM customers", [(4,)], [], ["doubted"]),
        (ENDLESS, [(4,)], [], ["doubted"]),
    ],
)
def test_a_counter_is_taken_if_it_differs_and_warned_of_if_it_cannot_be_run(
    settled, shop_db, counter, rows, assumptions, warnings
):
    settle = settled(f"sqlite:///{shop_db}", timeout_seconds=1)
    outcome = settle("SELECT COUNT(*) AS n FROM customers", checks=doubting(counter))
    assert (outcome.rows, outcome.checked.assumptions, outcome.warnings) == (rows, assumptions, warnings)


def test_a_check_that_fails_is_not_passed_over(settled, shop_db):
    def check(subject):
        yield from subject.probes.rows("SELECT nothing FROM customers")

    def broken(subject):
        yield subject.tree.expressions[5]

    for each in (check, broken):
        assert settled(f"sqlite:///{shop_db}")("SELECT 1", checks=[each]).warnings == ["check_unfinished"]
