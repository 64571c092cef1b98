import pytest

from calliope.sql.checks import CHECKS
from calliope.sql.checks.question import QUESTION_CHECKS
from tests.clinic import REAL, SAVED, SCRIPT, VISITS
from tests.databases import ENGINES

MENDED = {
    "SELECT SUM(fee) FROM visits": [(7,)],
    "SELECT id FROM visits WHERE fee = 1 OR fee > 3": [(1,), (3,)],
    "SELECT SUM(ml) FROM doses": [(7,)],
    "SELECT * FROM doses WHERE ml > 2": [(3, 3, "b", 4)],
    "SELECT SUM(ml) FROM doses d, visits v WHERE d.visit_id = v.id": [(7,)],
    "SELECT COUNT(*) FROM owners": [(3,)],
    "SELECT SUM(v.fee) FROM visits v JOIN owners o ON o.id = v.owner_id WHERE o.town = 'Ayr'": [(1,)],
    "SELECT SUM(fee) FROM visits WHERE state = 'no-show'": [(32,)],
    "SELECT state, SUM(fee) FROM visits GROUP BY state": [("billed", 2), ("no-show", 32), ("seen", 5)],
    "SELECT t.id, COUNT(v.id) FROM vets t LEFT JOIN visits v ON v.vet_id = t.id GROUP BY t.id": [
        (1, 2),
        (2, 0),
        (3, 0),
    ],
    "SELECT id FROM owners o WHERE NOT EXISTS (SELECT 1 FROM visits v WHERE v.owner_id = o.id)": [(4,)],
    "WITH v AS (SELECT * FROM visits) SELECT SUM(fee) FROM v UNION ALL SELECT MAX(fee) FROM visits": [(4,), (7,)],
}
LEFT_ALONE = [
    f"SELECT SUM(v.fee) FROM {VISITS} WHERE {REAL}",
    "SELECT SUM(fee) FROM real_visits",
    "SELECT SUM(ml) FROM doses JOIN real_visits r ON r.id = visit_id",
    "SELECT fee FROM visits WHERE id = 5",
    "SELECT ml FROM doses WHERE visit_id = 4",
    "SELECT COUNT(*) FROM vets",
]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_query_gets_the_usual_conditions_of_its_tables(settled, make_database, engine):
    settle = settled(make_database(engine, SCRIPT).url, saved=SAVED.values())
    for sql, rows in MENDED.items():
        outcome = settle(sql)
        assert (sorted(outcome.rows), outcome.warnings) == (rows, []), outcome.checked.sql
    for sql in LEFT_ALONE:
        assert settle(sql).checked.sql == sql


def test_each_condition_has_a_reading_without_it(settled, make_database):
    url = make_database("sqlite", SCRIPT).url
    settle, sql = settled(url, saved=SAVED.values()), "SELECT SUM(fee) FROM visits"
    outcome = settle(sql, "The fee of visits", checks=[*QUESTION_CHECKS, *CHECKS])
    assert outcome.changes == ["usual_condition_left_out"] * 3
    assert sorted(settle(other.sql, checks=[]).rows for other in outcome.checked.settled.others.values()) == [
        [(7 + 8,)],
        [(7 + 16,)],
        [(7 + 32,)],
    ]
    assert settle(sql, picks_as_written=True).rows == [(63,)]
    assert settled(url)(sql).queries == []
