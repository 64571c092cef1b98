import pytest
from sqlglot import exp

from calliope.sql.dialects import written
from calliope.sql.guard import check_query
from tests.databases import ENGINES

ROWS = """
    CREATE TABLE t (id INTEGER, n INTEGER, x DECIMAL(8, 2), s VARCHAR(20), d DATE, ts TIMESTAMP);
    INSERT INTO t VALUES (1, 7, 2.75, 'Ab c', '2025-12-31', '2026-01-31 23:30:05'), (2, NULL, NULL, NULL, NULL, NULL),
        (3, -5, 10, 'é_1', '2024-02-29', '2026-03-01 00:00:00'), (4, 0, -0.5, '12', '2026-01-04', '2026-01-04 09:05:00')
"""
EVERYWHERE = """
    n / 2; n % 3 * 2; -n - -x; x / NULLIF(n, 0); CAST(n AS DECIMAL) / 2; CAST(x AS INTEGER); CAST(s AS CHAR(2))
    ROUND(x, 1); (n IS NOT NULL) = (x > 0); s NOT LIKE 'a%'; s LIKE '%!_1' ESCAPE '!'; n NOT IN (7, 0); NOT n > 0
    n NOT BETWEEN 0 AND 7; SUBSTR(s, 2, 2); SUBSTR(s, 0, 2); LENGTH(s); TRIM(s); REPLACE(s, 'b', ''''); LOG(ABS(n) + 2)
    CASE n WHEN 7 THEN 'a' ELSE s END; COALESCE(n, 1); RANK() OVER (ORDER BY n); RANK() OVER (ORDER BY n DESC)
    SUM(n) OVER (ORDER BY id ROWS 1 PRECEDING); LAG(n, 1) OVER (ORDER BY id); CAST(ts AS DATE); 1e2 / 3
    (SELECT COUNT(DISTINCT u.n) FROM t u WHERE u.id < t.id); (SELECT u.id FROM t u ORDER BY u.n DESC LIMIT 1)
"""
EXPRESSIONS = {
    "sqlite": """
        CAST(n AS NUMERIC) / 2; CAST(s AS BOOLEAN); CAST(s AS STRING); CAST(ts AS DATETIME); 0x10 + n; n IS NOT NULL = 0
        STRFTIME('%Y-%m', ts, '+1 day'); STRFTIME('%W %j %f', ts); DATE(ts, 'start of month', '-1 day'); s = "12"
        MAX(n, 1); IIF(n, 1, 2); n + 1 || 2; JULIANDAY(ts) - JULIANDAY(d); s GLOB 'A*'; n IS 7; INSTR(s, 'b'); +s = 12
        RANK() OVER (ORDER BY n NULLS LAST); TOTAL(n) OVER (); '{"a": 1}' ->> '$.a'; LTRIM(s, 'A'); n NOTNULL
    """,
    "postgresql": """
        n::numeric / 2; x::int; n ^ 2; TO_CHAR(ts, 'FMMonth DDth, IYYY "at" HH12 am'); TO_CHAR(x, '990D9'); s ~* 'a'
        d + 1; ts - INTERVAL '1 month 2 days'; DATE_PART('dow', d); DATE_TRUNC('week', ts); AGE(ts, d); s || n; E'a\\n'
        d - DATE '2024-01-01'; DIV(n::int, 2); MOD(n, 2) + 1; n::text::int; CONCAT(s, n);
        GREATEST(n, 1); ts AT TIME ZONE 'UTC'; (ARRAY[n, 2])[1]
        TO_DATE('01 Mar 26', 'DD Mon YY'); n IS NOT NULL = FALSE; COUNT(*) FILTER (WHERE n > 0) OVER (); n # 1
    """,
    "mysql": """
        n DIV 2; n DIV 2 * 3; n ^ 2; CAST(n AS UNSIGNED); CAST(ts AS DATETIME); DATE_FORMAT(ts, '%e %M %y %h:%i %p %u')
        DATEDIFF(ts, d); TIMESTAMPDIFF(MONTH, d, ts); d + INTERVAL 1 MONTH; WEEK(d, 3); DAYOFWEEK(d); TO_DAYS(d); !n + 1
        CONCAT(s, n); n <=> NULL; CHAR_LENGTH(s); LOCATE('b', s, 2); FORMAT(x, 1); MONTHNAME(d); 'a\\%'; n XOR 1; "s"
        STR_TO_DATE('1/3/26', '%e/%c/%y'); ISNULL(n) + 1; TRUNCATE(x, 1); s REGEXP 'a'; n IS NOT NULL = 0; 0x10 + n
    """,
    "duckdb": """
        n // 2; n ** 2; x::int; STRFTIME(ts, '%-d %b %y'); DATE_DIFF('month', d, ts); DATE_SUB('month', d, ts); s[1:2]
        DATE_TRUNC('week', ts); d + 1; d + INTERVAL 1 MONTH; DAYOFWEEK(d); CONCAT(s, n); TRY_CAST(s AS INT); [n, 2][1]
        REGEXP_EXTRACT(s, '(.)b', 1); EPOCH(ts); n IS NOT NULL = FALSE; QUANTILE_CONT(n, 0.5) OVER (); s ILIKE 'a%'
    """,
}
CLAUSES = [
    "SELECT n FROM t ORDER BY n",
    "SELECT n FROM t ORDER BY n DESC LIMIT 2 OFFSET 1",
    "SELECT n > 0 AS k, COUNT(*) FROM t GROUP BY 1 HAVING COUNT(*) > 0 ORDER BY 1",
    "SELECT a.id, b.id FROM t a LEFT JOIN t b ON b.n > a.n, t c WHERE c.id = 1 ORDER BY 1, 2",
    "WITH q (k) AS (SELECT n FROM t) SELECT k FROM q UNION ALL SELECT id FROM t EXCEPT SELECT 7 ORDER BY 1",
]


def renamed(tree):
    """An edit that reaches into every expression, and changes no value."""
    for column in tree.find_all(exp.Column):
        if not column.table and not column.this.quoted:
            column.set("table", exp.to_identifier("t"))
    return tree


@pytest.mark.parametrize("engine", ENGINES)
def test_a_query_gives_the_same_rows_when_it_is_written_out_again_edited_or_not(make_database, engine):
    run, dialect = make_database(engine, ROWS).run_as_written, engine.replace("postgresql", "postgres")
    expressions = [each.strip() for each in (EVERYWHERE + EXPRESSIONS[engine]).replace("\n", ";").split(";")]
    expressions = list(filter(None, expressions))
    whole = f"SELECT {', '.join(expressions)} FROM t ORDER BY t.id"

    def columns(sql):
        return dict(zip(expressions, map(repr, zip(*run(sql), strict=True)), strict=True))

    tree = check_query(whole, dialect).tree
    assert columns(written(tree, dialect)) == columns(written(renamed(tree.copy()), dialect)) == columns(whole)
    for query in CLAUSES:
        assert run(written(check_query(query, dialect).tree, dialect)) == run(query), query


@pytest.mark.parametrize(
    ("dialect", "sql", "edited"),
    [
        ("postgres", "SELECT a::int", "SELECT (b + 1)::int"),
        ("mysql", "SELECT a DIV 2 * c", "SELECT (b + 1) DIV 2 * c"),
        ("sqlite", "SELECT strftime('%Y', a, '-1 day') = c", "SELECT strftime('%Y', b + 1, '-1 day') = c"),
    ],
)
def test_a_new_operand_takes_the_old_ones_place_in_the_text(dialect, sql, edited):
    tree = check_query(sql, dialect).tree
    next(each for each in tree.find_all(exp.Column) if each.name == "a").replace(exp.column("b") + 1)
    assert written(tree, dialect) == edited
