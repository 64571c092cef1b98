"""Random queries by a filtered user. Each gives what it gives on a copy that holds only their rows, or is refused."""

import os
import random
from collections import Counter
from contextlib import closing

import pytest

from calliope.core.cancel import CancelToken
from calliope.core.errors import InvalidInput
from calliope.core.principal import Principal, RowFilter
from calliope.sql.engines.filtered import filtered_for
from calliope.sql.guard import check_query
from tests.databases import ENGINES

MARKER = "qzx"  # in the code of every row that is not the user's, where theirs hold a number
QUERIES = int(os.environ.get("ROW_FILTER_QUERIES", "60"))
SEEDS = 2
TABLES = ["shops", "orders", "items", "products"]
VIEWS = {
    "big_orders": "AS SELECT * FROM orders WHERE n > 2",
    "totals": "(id, ref, n, code) AS SELECT ref, COUNT(*), MAX(n), MIN(code) FROM orders GROUP BY ref",
    "sold": "AS SELECT i.id, o.ref, i.n, o.code FROM items i JOIN big_orders o ON o.id = i.ref",
    "mixed": "AS WITH shops AS (SELECT * FROM products) SELECT * FROM shops UNION ALL SELECT * FROM items",
    "counted": "AS SELECT id, ref, (SELECT COUNT(*) FROM orders o WHERE o.ref = p.id) AS n, code FROM products p",
    "cheap": "AS SELECT * FROM products WHERE n < 4",
}
# Expressions that fail on another user's row, most of them with its value in the error.
TRAPS = {
    "sqlite": "json_extract('{{}}', CASE WHEN {0} LIKE 'q%' THEN {0} ELSE '$' END) IS NOT NULL",
    "duckdb": "CAST({0} AS INTEGER) >= 0",
    "postgresql": "CAST({0} AS INTEGER) >= 0",
    "mysql": "EXP(CASE WHEN {0} LIKE 'q%' THEN 1000 ELSE 1 END) > 0",
}
# Ways to a table that only some engines have. Some are refused.
ODD = {
    "sqlite": [
        "SELECT COUNT(*) FROM '{t}'",
        "SELECT COUNT(*) FROM[{t}]",
        "SELECT MAX(rowid) FROM {t}",
        "SELECT COUNT(*) FROM {t} NOT INDEXED",
        "SELECT COUNT(*) FROM ({t})",
        "SELECT COUNT(*) FROM ({t} JOIN products USING (id))",
        "SELECT (1, 1, 1, 'a') IN {t}",
        "SELECT COUNT(*) FROM json_each((SELECT json_group_array(code) FROM {t}))",
        "SELECT * FROM sqlite_stat1",
        "SELECT (1, 1, 1, 'a') NOT IN '{t}'",
        "SELECT 0 AS \"true\" FROM products WHERE EXISTS (SELECT 1 FROM {t} WHERE code LIKE 'q%')",
    ],
    "duckdb": [
        "FROM {t}",
        "SELECT COUNT(*) FROM x: {t}",
        "SELECT x FROM {t} x",
        "SELECT MAX(COLUMNS(*)) FROM {t}",
        "SELECT DISTINCT stats(code) FROM {t}",
        "SELECT max FROM (SUMMARIZE {t})",
        "SELECT * FROM (PIVOT {t} ON n IN (1, 2) USING MAX(code) GROUP BY ref)",
        "SELECT * FROM (UNPIVOT {t} ON id, n)",
        "SELECT * FROM {t} PIVOT (MAX(code) FOR n IN (1, 2) GROUP BY ref)",
        "SELECT * FROM query_table('{t}')",
        "SELECT * FROM histogram({t}, code)",
        "SELECT * FROM $${t}$$",
        "SELECT * FROM e'{t}'",
        "SELECT max FROM (SUMMARIZE '{t}')",
        "SELECT max FROM (SUMMARIZE FROM {t})",
        "SELECT * FROM unnest((SELECT list(code) FROM {t}))",
        "SELECT COUNT(*) FROM products POSITIONAL JOIN {t}",
        "SELECT COUNT(*) FROM products p ASOF JOIN {t} x ON p.id >= x.id",
        "SELECT estimated_size FROM duckdb_tables()",
        "SELECT list_sort(ARRAY(FROM {t} SELECT code))",
        "SELECT (SELECT MAX(code) FROM {t}) FROM (SELECT DATE '1900-01-01' AS \"current_date\")",
    ],
    "postgresql": [
        "TABLE {t}",
        "SELECT COUNT(*) FROM ONLY {t}",
        "SELECT COUNT(*) FROM {t} *",
        "SELECT COUNT(*) FROM ({t} CROSS JOIN products) x",
        "SELECT * FROM ROWS FROM (unnest(ARRAY(SELECT code FROM {t})))",
        "SELECT COUNT(*) FROM ONLY ({t})",
        "SELECT COUNT(*) FROM {t} TABLESAMPLE SYSTEM (100)",
        "SELECT row_to_json({t}) FROM {t}",
        "SELECT x.id, x.code, COUNT(*) FROM {t} x, products GROUP BY x.id",
        "SELECT p.id, x.code FROM products p, LATERAL (SELECT * FROM {t} WHERE ref = p.id) x",
        "SELECT a, d FROM {t} AS x (a, b, c, d)",
        "SELECT histogram_bounds::text FROM pg_stats WHERE tablename = '{t}'",
        "SELECT pg_relation_size('{t}')",
        "SELECT table_to_xml('{t}', true, true, '')",
    ],
    "mysql": [
        "SELECT COUNT(*) FROM {t} IGNORE INDEX (PRIMARY)",
        "SELECT COUNT(*) FROM ({t})",
        "SELECT COUNT(*) FROM ({t}, products)",
        "SELECT COUNT(*) FROM products STRAIGHT_JOIN {t}",
        "SELECT COUNT(*) FROM .{t}",
        "SELECT COUNT(*) FROM {{OJ {t} LEFT JOIN products ON 1 = 1}}",
        "SELECT * FROM JSON_TABLE((SELECT JSON_ARRAYAGG(code) FROM {t}), '$[*]' COLUMNS (c TEXT PATH '$')) j",
        "SELECT ref, SUM(n) FROM {t} GROUP BY ref WITH ROLLUP",
        "SELECT table_rows FROM information_schema.tables WHERE table_name = '{t}'",
        "SELECT FOUND_ROWS(), @left",
    ],
}


def random_filters(rng):
    shops = rng.choice(["n = 1", "n IN (1, 2) OR ref IS NULL", "shops.n <> 3 -- not that one"])
    orders = f"ref IN (SELECT id FROM shops WHERE {shops}\n)"
    items = "EXISTS (SELECT 1 FROM orders o WHERE o.id = items.ref AND o.n > 1) AND CURRENT_DATE > '2000-01-01'"
    return {"shops": shops, "orders": orders, "items": items}


def fill(database, rng, filters, *, only_theirs):
    """Every table has the same columns, so any can stand anywhere in a query."""
    statements = []
    for table, count in zip(TABLES, (8, 24, 30, 6), strict=True):
        refs = [rng.choice([*range(1, 9 if table != "items" else 25), "NULL"]) for _ in range(count)]
        rows = ", ".join(f"({at}, {ref}, {1 + at % 4}, '{rng.randrange(5)}')" for at, ref in enumerate(refs, 1))
        statements += [
            f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, ref INTEGER, n INTEGER, code VARCHAR(20))",
            f"INSERT INTO {table} VALUES {rows}",
            f"CREATE INDEX {table}_code ON {table} (code)",
        ]
    database.run_as_written(*statements, *(f"CREATE VIEW {name} {body}" for name, body in VIEWS.items()))
    theirs = {name: database.run_as_written(f"SELECT id FROM {name} WHERE {test}") for name, test in filters.items()}
    for table, ids in theirs.items():
        change = f"DELETE FROM {table}" if only_theirs else f"UPDATE {table} SET code = '{MARKER}'"
        database.run_as_written(f"{change} WHERE id NOT IN ({', '.join(str(each) for (each,) in ids)})")
    database.run_as_written(f"ANALYZE TABLE {', '.join(TABLES)}" if database.engine == "mysql" else "ANALYZE")


class RandomQueries:
    """Each query has the columns id, ref, n and code. `<schema>` stands for the database's own."""

    def __init__(self, rng, engine):
        self.rng, self.engine, self.aliases = rng, engine, 0

    def any(self):
        pick, table = self.rng.choice, self.rng.choice([*TABLES, "sold"])
        return pick(
            [
                self.query,
                self.query,
                self.query,
                lambda depth: f"SELECT (SELECT COUNT(*) FROM {self.name()}), COUNT(*) FROM ({self.query(depth)}) z",
                lambda _: f"SELECT <schema>.{table}.id, {table}.code FROM <schema>.{table}",
            ]
        )(2)

    def name(self, name=None, *, bare=False):
        name = name or self.rng.choice([*TABLES, *TABLES, *VIEWS])
        quoted = f"`{name}`" if self.engine == "mysql" else f'"{name}"'
        spellings = [name, quoted, name if self.engine == "mysql" else name.upper()]
        return self.rng.choice(spellings if bare else [*spellings, f"<schema>.{name}", f"<schema> . /* . */ {quoted}"])

    def source(self, depth):
        self.aliases += 1
        alias = f"a{self.aliases}"
        what = f"({self.query(depth - 1)})" if depth and self.rng.random() < 0.3 else self.name()
        return f"{what} {self.rng.choice(['', 'AS '])}{alias}", alias

    def test(self, alias, depth):
        other, b = self.source(max(depth - 1, 0))
        return self.rng.choice(
            [
                f"{alias}.n > {self.rng.randrange(4)}",
                f"({alias}.ref IS NULL OR 1 = 1)",
                f"{alias}.code LIKE 'q%'",
                TRAPS[self.engine].format(f"{alias}.code"),
                TRAPS[self.engine].format(f"{alias}.code"),
                f"{alias}.ref {self.rng.choice(['IN', 'NOT IN'])} (SELECT {b}.id FROM {other})",
                f"{self.rng.choice(['', 'NOT '])}EXISTS (SELECT 1 FROM {other} WHERE {b}.ref = {alias}.id)",
                f"{alias}.n < (SELECT COUNT(*) FROM {other} WHERE {TRAPS[self.engine].format(f'{b}.code')})",
            ]
        )

    def query(self, depth):
        pick, kind = self.rng.choice, self.rng.random()
        if depth and kind < 0.25:
            # A CTE under a table's name, which it may read itself, and which the filters read.
            name = pick([*TABLES, "big_orders"])
            body = pick([self.select(depth - 1), f"SELECT id, ref, 1 AS n, code FROM <schema>.{name}"])
            return f"WITH {self.name(name, bare=True)} AS ({body}) {self.select(depth - 1)}"
        if depth and kind < 0.3:
            name, (other, a) = pick([*TABLES, "walk"]), self.source(0)
            first, step = f"SELECT id, ref, 0 AS n, code FROM {other}", f"SELECT id, ref, n + 1, code FROM {name}"
            return f"WITH RECURSIVE {name} AS ({first} UNION ALL {step} WHERE n < 2) SELECT * FROM {name} {a}"
        if depth and kind < 0.4:
            return f"{self.select(depth - 1)} {pick(['UNION', 'UNION ALL', 'EXCEPT'])} {self.select(depth - 1)}"
        return self.select(depth)

    def select(self, depth):
        pick, (tables, a) = self.rng.choice, self.source(depth)
        b = a
        if self.rng.random() < 0.5:
            other, b = self.source(depth)
            tables += (
                f" {pick(['', 'LEFT', 'RIGHT'])} JOIN {other} ON {pick([f'{a}.ref = {b}.id', f'{a}.id = {b}.ref'])}"
            )
        rest = f"FROM {tables}" + pick(["", f" WHERE {self.test(pick([a, b]), depth)}"] * 2 + [""])
        return pick(
            [
                f"SELECT {a}.* {rest}",
                f"SELECT DISTINCT {a}.id, {b}.ref, {b}.n, {a}.code {rest}",
                f"SELECT {a}.ref AS id, COUNT(*) AS ref, MAX({b}.n) AS n, MAX({b}.code) AS code {rest} GROUP BY 1",
                f"SELECT {a}.id, COUNT(*) OVER () AS ref, {a}.n, MAX({b}.code) OVER () AS code {rest}",
            ]
        )


def result_of(source, sql):
    columns, batches = source.execute(check_query(sql, source.dialect), None, CancelToken())
    with closing(batches):
        rows = Counter(repr(tuple(row)) for batch in batches for row in batch)
    # An engine may name a column by its text, which is then not kept to the letter.
    return [column.name for column in columns if column.name.isidentifier()], rows


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("engine", ENGINES)
def test_a_query_gives_what_it_does_on_a_copy_with_only_the_users_rows(make_database, open_source, engine, seed):
    filters, opened = random_filters(random.Random(seed)), []
    for only_theirs in (False, True):
        fill(database := make_database(engine, "SELECT 1"), random.Random(seed), filters, only_theirs=only_theirs)
        url = database.url_of_new_account("GRANT SHOW VIEW ON *.* TO {}") if engine == "mysql" else database.url
        opened.append((open_source(url), database.name if engine == "mysql" else {"postgresql": "public"}.get(engine)))
    (whole, schema), (copy, copys_schema) = opened
    user = Principal("ann", row_filters=frozenset(RowFilter("shop", *each) for each in filters.items()))
    filtered, queries, counts = filtered_for(user, whole), RandomQueries(random.Random(seed), engine), Counter()

    def outcome(source, sql, schema):
        try:
            return result_of(source, sql.replace("<schema>", schema or "main"))
        except InvalidInput as error:
            return error

    odd = [each.format(t=("orders", "sold")[seed % 2]) for each in ODD[engine]]
    for sql in [*odd, *(queries.any() for _ in range(QUERIES))]:
        got, wanted = outcome(filtered, sql, schema), outcome(copy, sql, copys_schema)
        assert MARKER not in str(got), sql
        if isinstance(wanted, InvalidInput):
            counts["invalid on the copy"] += 1
        elif isinstance(got, InvalidInput):
            # Only an engine's own odd ways are refused. An error from another's row would tell that it is there.
            assert sql in odd, (sql, got)
            counts["refused"] += 1
        else:
            assert got == wanted, sql
            counts["equal"] += 1
            counts["of which differ unfiltered"] += outcome(whole, sql, schema) != wanted
    print(engine, dict(counts))
    assert counts["equal"] > 0.7 * QUERIES
    assert counts["of which differ unfiltered"] > 0.5 * counts["equal"]
