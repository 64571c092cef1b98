import pytest

from tests.databases import ENGINES
from tests.sql.checks.ledger import SCRIPT, Case, failures

LEFT_OUT, INCLUDED, LAST = "Blanks in the list", "Rows with no tier are included", "were ranked last"
NAMES = "SELECT name FROM clients"
TOTALS = "FROM clients c LEFT JOIN invoices i ON i.client_id = c.id GROUP BY c.id, c.name"
CASES = [
    Case(f"{NAMES} WHERE id NOT IN (SELECT client_id FROM invoices)", ["Elm"], LEFT_OUT),
    Case(f"{NAMES} WHERE NOT (id IN (SELECT DISTINCT payer FROM bills WHERE paid = 0 OR paid = 1))", ["Elm"], LEFT_OUT),
    Case(f"{NAMES} WHERE id NOT IN (SELECT buyer FROM sales GROUP BY buyer)", ["Elm"], LEFT_OUT),
    Case(f"{NAMES} WHERE id NOT IN (SELECT MAX(client_id) FROM invoices GROUP BY id)", ["Elm"], LEFT_OUT),
    Case(f"{NAMES} WHERE id NOT IN (SELECT 1 UNION SELECT client_id FROM invoices)", ["Elm"], LEFT_OUT),
    Case(f"WITH b AS (SELECT client_id FROM invoices) {NAMES} WHERE id NOT IN (SELECT * FROM b)", ["Elm"], LEFT_OUT),
    Case(f"{NAMES} WHERE id <> ALL (SELECT client_id FROM invoices)", ["Elm"], LEFT_OUT, "postgresql mysql duckdb"),
    Case(f"{NAMES} WHERE id <> ALL (ARRAY[1, 2, 3, NULL])", ["Elm"], LEFT_OUT, "postgresql"),
    Case(f"{NAMES} WHERE id NOT IN (1, 2, 3, NULL)", ["Elm"], LEFT_OUT),
    Case("SELECT SUM(CASE WHEN id NOT IN (SELECT payer FROM bills) THEN 1 ELSE 0 END) FROM clients", [1], LEFT_OUT),
    Case(f"{NAMES} WHERE tier = NULL", ["Cedar"], "whether it is empty"),
    Case("SELECT COUNT(*) FROM clients WHERE tier <> NULL", [3], "whether it is empty"),
    Case(f"{NAMES} WHERE id NOT IN (SELECT id FROM clients WHERE score > 4)", is_free=True),
    Case(f"{NAMES} WHERE id NOT IN (SELECT client_id FROM invoices WHERE client_id IS NOT NULL)", is_free=True),
    Case(f"{NAMES} WHERE id NOT IN (SELECT client_id FROM invoices WHERE paid = 1)"),
    Case(f"{NAMES} WHERE tier <> 'gold'", ["Birch", "Cedar", "Elm"], INCLUDED),
    Case(f"{NAMES} WHERE 'gold' <> LOWER(tier) AND tier <> 'tin'", ["Birch", "Cedar"], INCLUDED),
    Case(f"{NAMES} WHERE tier NOT IN ('gold', 'tin') AND id > 2", ["Cedar"], INCLUDED),
    Case(f"{NAMES} WHERE tier NOT LIKE '%i%'", ["Alder", "Cedar"], INCLUDED),
    Case(f"{NAMES} WHERE NOT tier = 'gold'", ["Birch", "Cedar", "Elm"], INCLUDED),
    Case("SELECT SUM(CASE WHEN tier <> 'gold' THEN 1 ELSE 0 END) FROM clients", [3], INCLUDED),
    Case("SELECT SUM(amount) FROM bills WHERE payer <> 2", [150], "Rows with no payer are included"),
    Case(f"{NAMES} WHERE tier <> 'gold' AND tier IS NOT NULL"),
    Case("SELECT DISTINCT tier FROM clients WHERE tier <> 'gold'"),
    Case(f"{NAMES} WHERE score <> 0", is_free=True),
    Case("SELECT id FROM invoices WHERE total <> 100", is_free=True),
    Case(f"{NAMES} ORDER BY score LIMIT 1", ["Cedar"], LAST),
    Case(f"{NAMES} ORDER BY score DESC LIMIT 2", ["Alder", "Elm"], LAST, in_order=True),
    Case("SELECT name, score + 1 AS s FROM clients ORDER BY 2 LIMIT 1", [("Cedar", 4)], LAST),
    Case(f"SELECT c.name, SUM(i.total) AS spent {TOTALS} ORDER BY spent LIMIT 1", [("Cedar", 20)], LAST),
    Case(f"SELECT c.name {TOTALS} ORDER BY SUM(i.total) DESC LIMIT 1", ["Birch"], LAST),
    Case(
        "SELECT name FROM (SELECT name, RANK() OVER (ORDER BY score) AS r FROM clients) t WHERE r = 1", ["Cedar"], LAST
    ),
    Case("SELECT score FROM clients UNION SELECT total FROM invoices ORDER BY score LIMIT 1", [3], LAST),
    Case(
        "SELECT RANK() OVER w FROM clients WINDOW w AS (ORDER BY score) ORDER BY id", [3, 4, 1, 2], LAST, in_order=True
    ),
    Case(f"{NAMES} ORDER BY id > 0, score DESC LIMIT 1", ["Alder"], LAST),
    Case(f"{NAMES} ORDER BY score NULLS FIRST LIMIT 1", on="postgresql duckdb"),
    Case(f"{NAMES} ORDER BY score", in_order=True, is_free=True),
]


@pytest.mark.parametrize("engine", ENGINES)
def test_missing_values(engine, make_database, settled, open_source):
    found = failures(CASES, engine, make_database, settled, open_source)
    assert not found, found


def test_rows_with_no_value_stay_out_if_that_is_the_reading_chosen(make_database, settled):
    outcome = settled(make_database("sqlite", SCRIPT).url)(f"{NAMES} WHERE tier <> 'gold'", picks_as_written=True)
    assert outcome.rows == [("Birch",), ("Elm",)]
    assert [INCLUDED in each for each in outcome.checked.settled.others] == [True]
