"""A small database with missing values, times, text and ties, and the form of a case that is tried on it."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from calliope.core.cancel import CancelToken
from calliope.sql.guard import check_query
from tests.databases import ENGINES

SCRIPT = """
CREATE TABLE clients (
  id INT PRIMARY KEY, name VARCHAR(20) NOT NULL, tier VARCHAR(20), score INT, credit VARCHAR(20), owed VARCHAR(20),
  euros VARCHAR(20), zip VARCHAR(20), app VARCHAR(20), joined VARCHAR(20), seen VARCHAR(30), vague VARCHAR(20));
INSERT INTO clients VALUES
  (1, 'Alder', 'gold', 7, '900', '$1,200', '1.200,50', '0900', '1.9', '31/03/2025',
    'Mar 5, 2026 9:05 PM', '01/02/2026'),
  (2, 'Birch', 'iron', NULL, '12000', '$5', '3,25', '12000', '1.10', '01/04/2026',
    'Mar 5, 2026 11:30 AM', '03/01/2026'),
  (3, 'Cedar', NULL, 3, '75', 'n/a', '40,00', '75', '1.2', '15/12/2024', 'Apr 12, 2025 1:00 AM', '02/03/2026'),
  (4, 'Elm', 'tin', 5, '3000', '$30.50', '7,00', '3000', '1.3', '2/1/2026', 'Dec 25, 2025 12:10 AM', '04/01/2026');
CREATE TABLE invoices (
  id INT PRIMARY KEY, client_id INT, issued_at TIMESTAMP NOT NULL, due DATE NOT NULL, noted VARCHAR(30) NOT NULL,
  total INT NOT NULL, paid INT NOT NULL, FOREIGN KEY (client_id) REFERENCES clients (id));
INSERT INTO invoices VALUES
  (1, 1, '2026-03-01 09:00:00', '2026-03-01', '2026-03-01T09:00:00', 100, 1),
  (2, 2, '2026-03-31 16:30:00', '2026-04-30', '2026-03-31T16:30:00', 100, 0),
  (3, 2, '2026-03-15 11:00:00', '2026-03-15', '2026-03-15T11:00:00', 50, 1),
  (4, NULL, '2026-04-01 08:00:00', '2026-03-31', '2026-04-01T08:00:00', 30, 0),
  (5, 3, '2025-03-05 10:00:00', '2025-04-05', '2025-03-05T10:00:00', 20, 0),
  (6, 2, '2026-05-05 10:00:00', '2026-06-05', '2026-05-05T10:00:00', 100, 0);
CREATE VIEW bills AS SELECT id, client_id AS payer, issued_at AS sent, total AS amount, paid FROM invoices;
CREATE VIEW billed AS SELECT i.id, c.name, c.tier, c.credit, i.issued_at, i.noted, i.total
  FROM invoices i JOIN clients c ON c.id = i.client_id JOIN clients d ON d.id = c.id;
CREATE VIEW nested AS SELECT i.id, i.issued_at
  FROM clients c LEFT JOIN (invoices i JOIN clients d ON d.id = i.client_id) ON d.id = c.id;
CREATE VIEW highest AS SELECT name, MAX(credit) AS most FROM clients GROUP BY name;
CREATE TABLE prices (id INT PRIMARY KEY, amount INT NOT NULL, since TIMESTAMP NOT NULL, till TIMESTAMP NOT NULL);
INSERT INTO prices VALUES
  (1, 10, '2026-01-01 08:00:00', '2026-03-08 12:00:00'), (2, 20, '2026-03-08 12:00:00', '2027-01-01 08:00:00');
CREATE VIEW limits AS SELECT name, credit AS most FROM clients
"""
DEFINITIONS = {"sales": "SELECT id, client_id AS buyer, issued_at AS sold_at, total AS amount, paid FROM invoices"}


@dataclass(frozen=True)
class Case:
    sql: str
    rows: list | None = None  # None where the query's own must stand
    said: str = ""  # part of an assumption. With none, and no warning, nothing must be said
    on: str = " ".join(ENGINES)
    in_order: bool = False
    warning: str = ""
    is_free: bool = False  # no query may be run to check it
    most_queries: int = 100
    other: list | None = None  # the rows where the model picks the reading as it was written


def plain(rows):
    """Rows in a form that is the same on every engine."""

    def value(each):
        if isinstance(each, float | Decimal):
            return int(each) if each == int(each) else round(float(each), 3)
        return str(each) if isinstance(each, date) else each

    return [tuple(map(value, row if isinstance(row, tuple | list) else [row])) for row in rows]


def failures(cases, engine, make_database, settled, open_source):
    """Where an engine's own rows are the right ones already, nothing must be said."""
    url = make_database(engine, SCRIPT).url
    settle, source, found = settled(url, DEFINITIONS), open_source(url), []
    # While one query is open, DuckDB need not load the file again for each.
    _, held = source.execute(check_query("SELECT 1", source.dialect), None, CancelToken())
    for case in (case for case in cases if engine in case.on):
        arrange = list if case.in_order else lambda rows: sorted(rows, key=repr)
        sql = f"WITH sales AS ({DEFINITIONS['sales']}) {case.sql}" if " sales" in case.sql else case.sql
        columns, batches = source.execute(check_query(sql, source.dialect), None, CancelToken())
        own = arrange(plain(row for batch in batches for row in batch))
        right = own if case.rows is None else arrange(plain(case.rows))
        outcome = settle(case.sql)
        said = " ".join(outcome.checked.assumptions)
        checks = {
            "rows": arrange(plain(outcome.rows)) == right,
            "names": outcome.columns == [column.name for column in columns],
            "said": case.said in said
            if case.said and (case.rows is None or own != right)
            else not said or "the same" in case.said,
            "warnings": outcome.warnings == case.warning.split(),
            "cost": len(outcome.queries) <= (0 if case.is_free else case.most_queries),
            "other": not case.other
            or arrange(plain(settle(case.sql, picks_as_written=True).rows)) == arrange(plain(case.other)),
        }
        if wrong := [name for name, holds in checks.items() if not holds]:
            found.append(f"{wrong}: {case.sql}\n  {outcome.checked.sql}\n  {outcome.rows} {said} {outcome.warnings}")
    held.close()
    return "\n".join(found)
