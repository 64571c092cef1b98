import pytest

from tests.databases import ENGINES
from tests.sql.checks.ledger import Case, failures

ALL, BOTH, SOME = "3 entries have the same", "2 entries have the same", "Only some of them are used"
TOP = "FROM invoices ORDER BY total DESC"
NUMBERED = "(SELECT id, total, ROW_NUMBER() OVER (PARTITION BY client_id ORDER BY total DESC) AS n FROM invoices) t"
CASES = [
    Case(f"SELECT id {TOP} LIMIT 1", [1, 2, 6], ALL),
    Case(f"SELECT id, total + 1 {TOP} LIMIT 2", [(1, 101), (2, 101), (6, 101)], ALL),
    Case(f"SELECT id {TOP} FETCH FIRST 1 ROW ONLY", [1, 2, 6], ALL, "postgresql duckdb mysql"),
    Case(f"SELECT id {TOP} LIMIT 1 OFFSET 1", [1, 2, 6], ALL),
    Case(
        "SELECT paid, total FROM invoices ORDER BY 2 LIMIT 4",
        [(0, 20), (0, 30), (1, 50), (0, 100), (0, 100), (1, 100)],
        ALL,
    ),
    Case(
        "SELECT DISTINCT paid, total FROM invoices ORDER BY total DESC LIMIT 1",
        [(0, 100), (1, 100)],
        BOTH,
    ),
    Case(
        "SELECT * FROM (SELECT id, amount FROM bills) b ORDER BY amount DESC LIMIT 1",
        [(1, 100), (2, 100), (6, 100)],
        ALL,
    ),
    Case("SELECT id FROM sales ORDER BY amount DESC LIMIT 1", [1, 2, 6], ALL),
    Case(
        "SELECT i.id, c.id FROM invoices i JOIN clients c ON c.id = i.client_id ORDER BY i.total DESC LIMIT 1",
        [(1, 1), (2, 2), (6, 2)],
        ALL,
    ),
    Case(
        "SELECT total, COUNT(*) AS n FROM invoices GROUP BY total ORDER BY n LIMIT 1", [(20, 1), (30, 1), (50, 1)], ALL
    ),
    Case("SELECT total FROM invoices GROUP BY 1 ORDER BY COUNT(*) LIMIT 1", [20, 30, 50], ALL),
    Case(
        "SELECT id, total FROM invoices UNION SELECT 9, 1 ORDER BY total DESC LIMIT 1",
        [(1, 100), (2, 100), (6, 100)],
        ALL,
    ),
    Case(f"WITH top AS (SELECT * {TOP} LIMIT 1) SELECT id FROM top", [1, 2, 6], ALL),
    Case("WITH b AS (SELECT * FROM invoices) SELECT id FROM b ORDER BY total DESC LIMIT 1", [1, 2, 6], ALL),
    Case(f"SELECT name FROM clients WHERE id = (SELECT client_id {TOP} LIMIT 1)", ["Alder", "Birch"], ALL),
    Case(f"SELECT name FROM clients WHERE (SELECT client_id {TOP} LIMIT 1) = id", ["Alder", "Birch"], ALL),
    Case(
        "SELECT a.id FROM invoices a WHERE a.id = "
        "(SELECT b.id FROM invoices b WHERE b.client_id = a.client_id ORDER BY b.total DESC LIMIT 1)",
        [1, 2, 5, 6],
        'the same "total"',
    ),
    Case(f"SELECT id FROM {NUMBERED} WHERE n = 1", [1, 2, 4, 5, 6], BOTH),
    Case(f"SELECT id FROM {NUMBERED} WHERE 2 > n", [1, 2, 4, 5, 6], BOTH),
    Case("SELECT id FROM invoices QUALIFY ROW_NUMBER() OVER (ORDER BY total DESC) = 1", [1, 2, 6], ALL, "duckdb"),
    Case("SELECT id, max(total) FROM invoices WHERE paid = 0", [(2, 100), (6, 100)], BOTH, "sqlite"),
    Case("SELECT id, MIN(total) FROM invoices", on="sqlite"),
    Case(
        "SELECT id FROM invoices WHERE issued_at <= '2026-03-31' ORDER BY total DESC LIMIT 1",
        [1, 2],
        BOTH,
    ),
    Case(
        "SELECT * FROM (SELECT id FROM bills) a JOIN (SELECT id, total FROM invoices) b USING (id) "
        "ORDER BY total DESC LIMIT 1",
        [(1, 100), (2, 100), (6, 100)],
        ALL,
    ),
    Case(f"SELECT id FROM {NUMBERED} WHERE n <= 2"),
    Case(
        f"SELECT total, SIGN(id) FROM {NUMBERED} WHERE n = 1 AND total = 100",
        [(100, 1)] * 3,
        BOTH,
        other=[(100, 1)] * 2,
    ),
    Case(
        "SELECT SIGN(id) FROM (SELECT id, ROW_NUMBER() OVER (PARTITION BY client_id, total ORDER BY total) AS n "
        "FROM invoices) t WHERE n = 1",
        is_free=True,
    ),
    Case(f"SELECT SIGN(id), SUM(total) OVER () FROM {NUMBERED} WHERE n = 1", said=SOME),
    Case(
        "WITH top AS (SELECT * FROM invoices WHERE client_id = 2 ORDER BY total DESC LIMIT 1) "
        "SELECT client_id, SUM(total), COUNT(id) FROM top GROUP BY client_id",
        said=SOME,
    ),
    Case(
        f"WITH top AS (SELECT * {TOP} LIMIT 1) SELECT id, SUM(total) FROM top GROUP BY id",
        [(1, 100), (2, 100), (6, 100)],
        ALL,
    ),
    Case("SELECT paid, SUM(client_id) FROM invoices GROUP BY paid ORDER BY 2 DESC LIMIT 5", most_queries=1),
    Case("SELECT paid, SUM(client_id) FROM invoices GROUP BY paid ORDER BY SUM(client_id) LIMIT 1", most_queries=1),
    Case(
        "SELECT c.name, SUM(i.total) AS spent FROM clients c JOIN invoices i ON i.client_id = c.id "
        "GROUP BY c.id, c.name ORDER BY spent DESC LIMIT 2",
        most_queries=1,
    ),
    Case("SELECT name, SUM(id) FROM clients GROUP BY name ORDER BY SUM(id) DESC LIMIT 2", most_queries=1),
    Case(f"SELECT SUM(total) FROM {NUMBERED} WHERE n = 1"),
    Case(f"SELECT COUNT(id) FROM (SELECT id {TOP} LIMIT 2) t", said=SOME),
    Case(f"SELECT SUM(total) FROM (SELECT * {TOP} LIMIT 2) t"),
    Case(f"SELECT total {TOP} LIMIT 1", is_free=True),
    Case(f"SELECT id {TOP}, id LIMIT 1", is_free=True),
    Case(f"SELECT id {TOP} LIMIT 3"),
    Case(f"SELECT id FROM invoices WHERE total = (SELECT total {TOP} LIMIT 1)", is_free=True),
    Case("SELECT client_id FROM invoices WHERE client_id = 2 ORDER BY total DESC LIMIT 1"),
    Case("SELECT id FROM invoices LIMIT 1", is_free=True),
]


@pytest.mark.parametrize("engine", ENGINES)
def test_ties(engine, make_database, settled, open_source):
    found = failures(CASES, engine, make_database, settled, open_source)
    assert not found, found


def test_very_many_tied_rows_are_counted_and_a_ranking_keeps_its_order(make_database, settled):
    rows = ", ".join(f"({n}, {max(n, 1200) // 2}, 1)" for n in range(1, 1207))
    settle = settled(make_database("sqlite", f"CREATE TABLE t (id INT, a INT, b INT); INSERT INTO t VALUES {rows}").url)
    outcome = settle("SELECT id FROM t ORDER BY b LIMIT 1")
    assert (len(outcome.rows), outcome.warnings) == (1, [])
    assert outcome.checked.assumptions[0].startswith('1,206 entries have the same "b"')
    assert [a for _, a in settle("SELECT id, a FROM t ORDER BY a DESC LIMIT 4").rows] == [603, 602, 602, 601, 601]
