import pytest
from hypothesis import given
from hypothesis import strategies as st

from calliope.core.errors import InvalidInput
from calliope.knowledge.ddl import check_ddl

REAL = [
    # SQLite
    "CREATE TABLE [order lines] (a, [it's] UNSIGNED BIG INT, c VARYING CHARACTER(9) DEFAULT ':(') WITHOUT ROWID",
    "CREATE VIRTUAL TABLE notes USING fts5(body, tokenize = 'porter')",
    "CREATE TRIGGER t AFTER INSERT ON a BEGIN UPDATE b SET n = n + 1; DELETE FROM c; END;",
    "PRAGMA foreign_keys=OFF;\nBEGIN TRANSACTION;\nCREATE TABLE t (go INT);\nCOMMIT;",
    # PostgreSQL
    "SET statement_timeout = 0;\nDROP TABLE IF EXISTS t;\ncreate unlogged table t (tags text[] DEFAULT '{}'::text[])",
    "CREATE TABLE y2025 PARTITION OF sales DEFAULT",
    "CREATE FUNCTION views() RETURNS text AS $f$ SELECT 1; -- it's :( $f$ LANGUAGE sql",
    "CREATE MATERIALIZED VIEW m AS SELECT E'it\\'s (' WITH NO DATA",
    "ALTER TABLE ONLY public.t ADD CONSTRAINT k FOREIGN KEY (a) REFERENCES u(id) DEFERRABLE",
    "COMMENT ON COLUMN t.a IS 'C:\\'",
    "CREATE TYPE mood AS ENUM ('sad', 'ok'); CREATE ROLE viewer; CREATE TABLESPACE fast LOCATION '/x'",
    "CREATE UNIQUE INDEX CONCURRENTLY ON t USING btree (lower(a)) WHERE b",
    # MySQL and MariaDB
    "# it's a dump\nCREATE TABLE `t(` (`a` int unsigned COMMENT 'it\\'s', KEY `k` (`a`)) ENGINE=InnoDB",
    "CREATE ALGORITHM=UNDEFINED DEFINER=`root`@`%` SQL SECURITY DEFINER VIEW `v` AS select 1",
    "/*!50001 CREATE ALGORITHM=UNDEFINED */ /*!50001 VIEW `v` AS select 1 AS `a` */;",
    "CREATE TABLE copy LIKE t",
    # DuckDB
    "CREATE OR REPLACE TEMP TABLE t (s STRUCT(a INT, b MAP(TEXT, INT)), l INT[3],)",
    "CREATE MACRO plus(a, b := 5) AS a + b",
    # Others
    "\ufeffCREATE TABLE saved_on_windows (a INT)",
    "SET ANSI_NULLS ON\nGO\nCREATE TABLE [dbo].[t] ([id] [int] IDENTITY(1,1) NOT NULL) ON [PRIMARY]\nGO",
    "create or replace transient table T clone U",
    'CREATE TABLE `p.d.t` (a ARRAY<STRUCT<b INT64>>) PARTITION BY DATE(c) OPTIONS(description="it\'s")',
    "CREATE TABLE t (a Nullable(UInt8) CODEC(ZSTD)) ENGINE = MergeTree ORDER BY tuple()",
    "-- Kunden :(\nCREATE TABLE 顧客 (名前 TEXT /* it's ) */)",
]


@pytest.mark.parametrize("ddl", REAL)
def test_real_ddl_is_trained(ddl):
    assert check_ddl(ddl) is None


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("CREAT TABEL oops (((", "CREAT should be CREATE"),
        ("CREATE TABEL oops (a INT)", "TABEL should be TABLE"),
        ("create or replace veiw v as select 1", "VEIW should be VIEW"),
        ("CREATE TABLE a (b INT); ALTR TABLE a ADD c INT", "ALTR should be ALTER"),
        ("CREATE TABLE oops (((", "never closed"),
        ("CREATE TABLE oops (a INT))", "never opened"),
        ("CREATE TABLE oops (a TEXT DEFAULT 'x)", "a quote or a comment is never closed"),
        ("CREATE TABLE oops", "no columns"),
        ("CREATE", "no columns"),
        ("Orders hold one row for each sale.", "as documentation"),
        ("SELECT * FROM orders", "no statement starts"),
        ("DROP TABLE orders", "no statement starts"),
        ("-- CREATE TABLE t (a INT)", "no statement starts"),
    ],
)
def test_what_is_no_ddl_is_refused_with_the_cause(text, cause):
    with pytest.raises(InvalidInput, match=cause):
        check_ddl(text)


@given(st.text(st.sampled_from("()'\"`[];-/*#$ \nabTABLE"), max_size=30))
def test_nothing_in_a_string_counts(text):
    quoted = text.replace("'", "''")
    check_ddl(f"CREATE TABLE t (a TEXT DEFAULT '{quoted}')")
    with pytest.raises(InvalidInput):
        check_ddl(f"CREAT TABLE t (a TEXT DEFAULT '{quoted}')")
