import pytest

from tests.databases import ENGINES
from tests.sql.checks.ledger import SCRIPT, Case, failures

FRACTION, NUMBERS = "keeps its fraction", "was read as numbers"
NAMES = "SELECT name FROM clients"
LENIENT = "sqlite mysql"
CASES = [
    Case("SELECT SUM(paid) / COUNT(*) FROM invoices", [0.333], FRACTION),
    Case("SELECT ROUND(SUM(paid) / COUNT(*) * 100, 1) AS share FROM bills", [33.3], FRACTION),
    Case("SELECT 100 * SUM(paid) / NULLIF(COUNT(*), 0) FROM sales", [33.333], FRACTION),
    Case("SELECT CAST(SUM(total) / COUNT(*) AS DECIMAL(9, 3)) FROM invoices", [66.667], FRACTION),
    Case("WITH t AS (SELECT SUM(paid) AS a, COUNT(*) AS b FROM invoices) SELECT a / b FROM t", [0.333], FRACTION),
    Case("SELECT total / SUM(total) OVER () FROM invoices WHERE paid = 1", [0.667, 0.333], FRACTION),
    Case("SELECT total / (SELECT SUM(total) FROM invoices) FROM invoices WHERE id = 1", [0.25], FRACTION),
    Case("SELECT client_id FROM invoices GROUP BY client_id HAVING SUM(paid) / COUNT(*) > 0.3", [1, 2], FRACTION),
    Case("SELECT (total + paid) / 2 FROM invoices WHERE id = 1", [50.5], FRACTION),
    Case("SELECT SUM(total) / 12 FROM invoices", [33.333], FRACTION),
    Case("SELECT total / 100 * 100 AS band, COUNT(*) FROM invoices GROUP BY 1", is_free=True),
    Case("WITH b AS (SELECT total / paid AS n FROM invoices WHERE paid = 1) SELECT n FROM b GROUP BY n", is_free=True),
    Case("SELECT FLOOR(SUM(total) / COUNT(*)) FROM invoices", is_free=True),
    Case("SELECT SUM(total) / 60, SUM(total) % 60 FROM invoices", is_free=True),
    Case("SELECT SUM(total) / 60, SUM(total) - 60 * (SUM(total) / 60) FROM invoices", is_free=True),
    Case("SELECT h, m - h * 60 FROM (SELECT SUM(total) / 60 AS h, SUM(total) AS m FROM invoices) t", is_free=True),
    Case("SELECT SUM(total) / 60 FROM invoices WHERE id % 60 > 0", [6.667], FRACTION),
    Case(
        "SELECT SUM(total) / COUNT(*), SUM(total) / 60 AS full_hours FROM invoices",
        [(66.667, 6.667)],
        "of total by 60 keeps",
        "sqlite postgresql",
        other=[(66.667, 6)],
    ),
    Case("SELECT MAX(credit) FROM billed", [12000], NUMBERS),
    Case("SELECT name FROM highest ORDER BY most DESC LIMIT 1", ["Birch"], NUMBERS),
    Case("SELECT SUM(paid) * 100.0 / COUNT(*) FROM invoices", is_free=True),
    Case(
        "SELECT AVG(total) FROM (SELECT total, ROW_NUMBER() OVER (ORDER BY total) AS n, "
        "COUNT(*) OVER () AS c FROM invoices) t WHERE n IN ((c + 1) / 2, (c + 2) / 2)",
        is_free=True,
    ),
    Case(f"{NAMES} ORDER BY credit DESC LIMIT 1", ["Birch"], NUMBERS),
    Case("SELECT name FROM limits ORDER BY most", ["Cedar", "Alder", "Elm", "Birch"], NUMBERS, in_order=True),
    Case("SELECT credit AS c FROM clients ORDER BY 1", ["75", "900", "3000", "12000"], NUMBERS, in_order=True),
    Case("SELECT DISTINCT credit FROM clients ORDER BY credit", ["75", "900", "3000", "12000"], NUMBERS, in_order=True),
    Case("SELECT MAX(credit), MIN(credit) FROM clients", [(12000, 75)], NUMBERS),
    Case(f"{NAMES} WHERE credit = (SELECT MAX(credit) FROM clients)", ["Birch"], NUMBERS),
    Case(
        f"WITH m AS (SELECT MAX(owed) AS top FROM clients) {NAMES} WHERE owed IN (SELECT top FROM m)",
        ["Alder"],
        NUMBERS,
    ),
    Case(f"{NAMES} WHERE credit > '1000'", ["Birch", "Elm"], NUMBERS),
    Case(f"{NAMES} WHERE 1000 < credit", ["Birch", "Elm"], NUMBERS, LENIENT),
    Case(f"{NAMES} WHERE credit BETWEEN '80' AND '5000'", ["Alder", "Elm"], NUMBERS),
    Case(
        "SELECT name FROM (SELECT name, RANK() OVER (ORDER BY credit) AS r FROM clients) t WHERE r = 1",
        ["Cedar"],
        NUMBERS,
    ),
    Case("SELECT SUM(owed), AVG(owed) FROM clients", [(1235.5, 411.833)], NUMBERS, LENIENT),
    Case("SELECT SUM(CAST(euros AS DECIMAL(9, 2))) FROM clients", [1250.75], NUMBERS, LENIENT),
    Case(f"{NAMES} ORDER BY owed DESC LIMIT 1", ["Alder"], NUMBERS),
    Case(f"{NAMES} ORDER BY owed LIMIT 1", ["Birch"], NUMBERS),
    Case(f"{NAMES} ORDER BY euros LIMIT 1", ["Birch"], NUMBERS),
    Case(f"{NAMES} GROUP BY name HAVING MAX(credit) > '1000'", ["Birch", "Elm"], NUMBERS),
    Case(f"{NAMES} WHERE credit > (SELECT credit FROM clients WHERE id = 1)", ["Birch", "Elm"], NUMBERS),
    Case(f"{NAMES} ORDER BY COALESCE(TRIM(credit), '0') DESC LIMIT 1", ["Birch"], NUMBERS),
    Case("SELECT SUM(CAST(REPLACE(owed, '$', '') AS DECIMAL(9, 2))) FROM clients", [1235.5], NUMBERS, LENIENT),
    Case("SELECT SUM(CAST(REPLACE(REPLACE(NULLIF(owed, 'n/a'), '$', ''), ',', '') AS DECIMAL(9, 2))) FROM clients"),
    Case("SELECT credit AS c FROM clients UNION SELECT '5' ORDER BY c DESC LIMIT 1", ["12000"], NUMBERS),
    Case("SELECT * FROM (SELECT credit FROM clients UNION SELECT '5' ORDER BY credit LIMIT 1) t", ["5"], NUMBERS),
    Case("SELECT MAX(credit) FROM clients WHERE id IN (1, 3)"),
    Case("SELECT SUM(credit) FROM clients", on=LENIENT),
    Case(f"{NAMES} ORDER BY zip", in_order=True, is_free=True),
    Case(f"{NAMES} ORDER BY app", in_order=True, is_free=True),
    Case(f"{NAMES} ORDER BY name", in_order=True, is_free=True),
    Case("SELECT MAX(total) FROM invoices WHERE total > 10", is_free=True),
]


@pytest.mark.parametrize("engine", ENGINES)
def test_numbers(engine, make_database, settled, open_source):
    found = failures(CASES, engine, make_database, settled, open_source)
    assert not found, found


@pytest.mark.parametrize("options", [{}, {"private": True}])
def test_an_empty_text_among_numbers_is_a_missing_value(options, make_database, settled):
    database = make_database("sqlite", f"{SCRIPT}; UPDATE clients SET score = '' WHERE score IS NULL")
    settle = settled(database.url, **options)
    assert settle(f"{NAMES} ORDER BY score DESC LIMIT 1").rows == [("Alder",)]
    assert settle(f"{NAMES} ORDER BY score LIMIT 1").rows == [("Cedar",)]
    assert settle("SELECT MAX(score), AVG(score) FROM clients WHERE score > 4").rows == [(7, 6)]


def test_one_word_beyond_the_sample_makes_a_column_text(make_database, settled):
    rows = ", ".join(f"('{n}')" for n in [*range(1, 1200), "12b"])
    url = make_database("sqlite", f"CREATE TABLE rooms (room TEXT); INSERT INTO rooms VALUES {rows}").url
    assert settled(url, private=True)("SELECT MAX(room) FROM rooms").rows == [("999",)]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_form_is_told_from_more_values_than_can_be_read(engine, make_database, settled, monkeypatch):
    for module in ("probes", "checks.stored_text"):
        monkeypatch.setattr(f"calliope.sql.{module}.MOST_CANDIDATES", 10)
    rows = [(n, n, f"{n}/01/2026", f"{n}/01/2026") for n in range(10, 32)]
    rows += [(98, "99.25", "12/20/2026", "20/02/2026"), (99, "99.75", "20/01/2026", "20/01/2026")]
    table = "CREATE TABLE t (id INT PRIMARY KEY, amount VARCHAR(9), mixed VARCHAR(12), sound VARCHAR(12))"
    values = ", ".join(str((n, str(amount), *days)) for n, amount, *days in rows)
    settle = settled(make_database(engine, f"{table}; INSERT INTO t VALUES {values}").url)
    assert settle("SELECT id FROM t WHERE amount > '99.5' AND amount < '100'").rows == [(99,)]
    assert settle("SELECT id FROM t WHERE sound >= '2026-02-01'").rows == [(98,)]
    outcome = settle("SELECT id FROM t ORDER BY mixed")
    assert outcome.warnings
    assert not outcome.changes
