import sqlite3
from contextlib import closing, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlglot import exp

from calliope.core.cancel import CancelToken
from calliope.core.errors import InvalidInput
from calliope.core.settings import DatasourceSettings
from calliope.sql.catalog import Datasources
from calliope.sql.guard import Query, check_query

WRITES = [
    "DELETE FROM customers",
    "WITH c AS (SELECT 1) DELETE FROM customers",
    "INSERT INTO customers (id) SELECT 9",
    "UPDATE customers SET name = 'x'",
    "DROP TABLE customers",
    "CREATE TEMP TABLE t AS SELECT 1",
    "ATTACH 'other.db' AS o",
    "VACUUM INTO 'copy.db'",
    "PRAGMA user_version = 7",
    "PRAGMA query_only = OFF",
    "PRAGMA journal_mode = WAL",
    "SELECT load_extension('x')",
]
PADDING = st.lists(st.sampled_from([" ", "\n", "\r\n", "/* SELECT 1; */", "-- SELECT 1; DROP\n"])).map("".join)


@pytest.fixture
def shop(shop_db):
    return Datasources([DatasourceSettings(name="shop", url=f"sqlite:///{shop_db}")], 30).get("shop")


def rows(source, sql):
    _, batches = source.execute(check_query(sql, "sqlite"), None, CancelToken())
    return [row for batch in batches for row in batch]


@given(PADDING, st.sampled_from(["", "SELECT 1;"]), st.sampled_from(WRITES), PADDING, st.booleans())
def test_the_guard_refuses_a_write_however_it_is_dressed(before, first, write, after, lower):
    sql = before + first + write + after
    with pytest.raises(InvalidInput) as refusal:
        check_query(sql.lower() if lower else sql, "sqlite")
    assert refusal.value.code == "sql_not_read_only"


@given(PADDING, st.sampled_from(WRITES), st.text(), PADDING)
def test_the_guard_passes_a_query_whatever_its_text_holds(before, write, text, after):
    query = "SELECT '{}'".format((write + text).replace("'", "''"))
    assert check_query(f"{before}{query};{after}", "sqlite").sql.endswith(query)


@given(
    st.lists(
        st.sampled_from([*"();,*'\"`[.:", "SELECT", "FROM", "WITH", "AS", "a", "1", "--", "/*", "UNION", "VALUES"])
    )
)
def test_the_guard_gives_a_query_or_a_clear_error(pieces):
    with suppress(InvalidInput):
        assert isinstance(check_query(" ".join(pieces), "sqlite").tree, exp.Query | exp.Values)


@pytest.mark.parametrize("write", WRITES)
def test_the_engine_refuses_a_write_that_got_past_the_guard(shop, shop_db, write, monkeypatch):
    monkeypatch.chdir(shop_db.parent)
    before = shop_db.read_bytes()
    with pytest.raises(InvalidInput):
        shop.execute(Query(write, [], exp.select("1")), None, CancelToken())
    assert (list(shop_db.parent.iterdir()), shop_db.read_bytes()) == ([shop_db], before)


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("VALUES (1), (2)", [(1,), (2,)]),
        ("SELECT value FROM json_each('[5]')", [(5,)]),
        ("SELECT COUNT(*) FROM pragma_table_info('customers')", [(5,)]),
        ("SELECT body FROM notes WHERE notes MATCH 'tea'", [("green tea",)]),
        ('SELECT id FROM customers WHERE city = "São Paulo" OR name IN ("O\'Neil")', [(1,), (2,)]),
        ('SELECT "unit price" AS "p q" FROM "order" o WHERE o."group" = \'cups\' ORDER BY "p q"', [(10.0,)]),
    ],
)
def test_harmless_sql_passes_both_layers(shop, shop_db, sql, expected):
    with closing(sqlite3.connect(shop_db)) as connection:
        connection.executescript("CREATE VIRTUAL TABLE notes USING fts5(body); INSERT INTO notes VALUES ('green tea')")
    assert rows(shop, sql) == expected


@pytest.mark.parametrize(
    "sql",
    ['SELECT "tier" FROM customers', 'SELECT SUM("tier") FROM customers', 'SELECT id FROM customers WHERE "tier" = 1'],
)
def test_a_misspelt_quoted_column_is_an_error_and_not_text(shop, sql):
    with pytest.raises(InvalidInput, match="no such column: tier"):
        rows(shop, sql)


def test_a_giant_value_is_refused(shop):
    with pytest.raises(InvalidInput, match="too big"):
        rows(shop, "SELECT zeroblob(900000000)")
