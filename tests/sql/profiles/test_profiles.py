from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.databases import ENGINES

# Row 12,000 of the loans is unlike all before it.
LIBRARY = """
CREATE TABLE digits (d INT);
INSERT INTO digits VALUES (0), (1), (2), (3), (4), (5), (6), (7), (8), (9);
CREATE TABLE branches (branch_id INT, town VARCHAR(30), opened VARCHAR(20), kind VARCHAR(9));
INSERT INTO branches VALUES (1, 'Bern', '31/01/2001', 'main'), (2, 'Chur', '15/06/1999', 'van'),
    (3, 'Sion', '01/02/2010', 'van');
CREATE TABLE loans (branch_id INT, "order" INT, state VARCHAR(20), due DATE, lent VARCHAR(20), fine DECIMAL(6, 2),
    renewed BOOLEAN, grade INT, extra JSON, remark TEXT);
INSERT INTO loans SELECT n % 3 + 1, FLOOR(n / 3), CASE WHEN n % 4 = 0 THEN 'out' ELSE 'back' END, '2025-03-01',
    '2025-02-01', CASE WHEN n % 2 = 0 THEN 1.5 END, n % 5 = 0, 10, '{"desk": 1}', NULL
FROM (SELECT a.d + 10 * b.d + 100 * c.d + 1000 * e.d + 10000 * f.d AS n
    FROM digits a, digits b, digits c, digits e, digits f WHERE f.d < 2) numbers WHERE n < 11998;
INSERT INTO loans VALUES (1, 5000, 'Out', '2024-01-31', '2023-12-31', 9.25, TRUE, 10, NULL, NULL),
    (2, 5000, 'mislaid', '2026-07-04', '2026-06-04', NULL, FALSE, 20, '{"app": {"os": "x"}}', 'Wet cover');
CREATE VIEW sizes AS SELECT town, CASE WHEN kind = 'van' THEN 'wheeled' ELSE 'housed' END AS housing FROM branches;
CREATE TABLE waiting (name VARCHAR(20))
"""
BRANCHES = LIBRARY.partition("CREATE TABLE loans")[0]


def found(profiler, question):
    return [(each.table, each.value) for each in profiler.index.mentioned_in(question)]


def shown(profiler, table, **options):
    return profiler.index.illustrate(profiler.tables[table], **options).ddl


@pytest.mark.parametrize("engine", ENGINES)
def test_whole_tables_and_views_are_profiled_stored_and_renewed(profiled, make_database, engine):
    database = make_database(engine, LIBRARY)
    first = profiled(database.url)
    loans = first.index.profiles["loans"]
    columns = loans.columns
    assert (loans.rows, loans.grain, loans.problem) == (12_000, ["branch_id", "order"], None)
    assert (columns["state"].values[:2], set(columns["state"].values[2:])) == (["back", "out"], {"Out", "mislaid"})
    assert (columns["state"].is_complete, columns["grade"].values, columns["renewed"].values) == (
        True,
        [10, 20],
        [0, 1],
    )
    ranges = {name: (columns[name].minimum, columns[name].maximum) for name in ("due", "lent", "fine")}
    assert ranges == {"due": ("2024-01-31", "2026-07-04"), "lent": ("2023-12-31", "2026-06-04"), "fine": (1.5, 9.25)}
    assert [name for name, each in columns.items() if each.holds_dates] == ["due", "lent"]
    assert (columns["fine"].null_share, columns["order"].distinct) == (0.5, 4001)
    assert columns["extra"].json_keys == ["desk", "app.os"]
    opened = first.index.profiles["branches"].columns["opened"]
    assert (opened.holds_dates, opened.minimum, opened.maximum) == (True, "1999-06-15", "2010-02-01")
    assert found(first, "Any wet cover, mislaid or wheeled?") == [
        *[("loans", "Wet cover"), ("loans", "mislaid"), ("sizes", "wheeled")]
    ]
    assert [(key.columns, key.table) for key in first.joins["loans"]] == [(["branch_id"], "branches")]
    assert len([sql for sql in first.ran if "loans" in sql]) <= 8

    assert "/* 'Out', 'back', 'mislaid', 'out' */" in shown(first, "loans")
    assert "/* JSON with keys such as desk, app.os */" in shown(first, "loans")
    assert shown(first, "waiting").endswith("/* empty */;")
    in_full = shown(first, "loans", in_full=True)
    for fact in ("about 12,000 rows, one for each branch_id and order", "all values: 10, 20", "50% NULL", "app.os"):
        assert fact in in_full
    assert "/* 2024-01-31 to 2026-07-04 */" in in_full

    if engine in ("sqlite", "duckdb"):  # A server's statistics may tell only now of the rows that were loaded.
        again = profiled(database.url)
        assert (again.ran, again.index.profiles, again.joins) == ([], first.index.profiles, first.joins)

    assert first.index.is_current(first.tables["branches"])
    database.run("INSERT INTO waiting VALUES ('Odile'); INSERT INTO branches VALUES (4, 'Thun', NULL, 'van')")
    assert not first.index.is_current(first.tables["branches"])
    assert "empty" not in shown(first, "waiting")
    first.update([first.tables["waiting"]], since=datetime.now(UTC))
    assert found(first, "Is Odile waiting?") == [("waiting", "Odile")]


def test_what_is_over_budget_says_so_and_claims_nothing_of_the_whole(profiled, make_database):
    url = make_database("sqlite", LIBRARY).url
    hurried = profiled(url, budget=0)
    loans, state = hurried.index.profiles["loans"], hurried.index.profiles["loans"].columns["state"]
    assert "PROFILE_SECONDS" in loans.problem
    assert (loans.rows, loans.keys, loans.columns["due"].maximum) == (None, [], None)
    assert (state.values, state.is_complete, state.distinct) == (["back", "out"], False, None)
    assert "e.g. 'back', 'out'" in shown(hurried, "loans")
    assert "all values" not in shown(hurried, "loans", in_full=True)
    assert hurried.index.profiles["branches"].problem is None
    assert profiled(url).index.profiles["loans"].rows == 12_000


def test_a_view_that_never_ends_leaves_the_others_known(profiled, make_database):
    database = make_database("sqlite", "CREATE VIEW z AS SELECT 'kiosk' AS place")
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT MAX(i) AS most FROM n"
    database.run_as_written(f"CREATE VIEW a AS {endless}")
    profiler = profiled(database.url, timeout_seconds=0.5)
    assert "time limit" in profiler.index.profiles["a"].problem
    assert found(profiler, "Which kiosk?") == [("z", "kiosk")]


@pytest.mark.parametrize("rule", [{"hide": ["branches.town"]}, {"private": True}, {"index_values": False}])
def test_a_rule_that_comes_later_holds_for_stored_profiles(profiled, make_database, rule):
    url = make_database("sqlite", BRANCHES).url
    assert found(profiled(url), "Is it in Chur?")
    restricted = profiled(url, **rule)
    assert not found(restricted, "Is it in Chur?")
    assert "Chur" not in str(restricted.index.profiles) + shown(restricted, "branches", in_full=True)


@pytest.mark.parametrize(
    "change", [{"hide": ["town"]}, {"private": True}, {"index_values": False}, {"name": "other"}], ids=str
)
def test_stored_values_go_when_the_settings_change_though_the_database_is_away(serve, make_database, tmp_path, change):
    def is_stored():
        return any("Chur" in path.read_text() for path in (tmp_path / "data/cache/profiles").rglob("*.json"))

    database = make_database("sqlite", BRANCHES)
    source = {"name": "books", "url": database.url}
    server = serve(sql_datasources_json=[source])
    server.post("/rag/search", question="Is it in Chur?")
    server.indexed()
    server.stop()
    assert is_stored()
    Path(database.path).unlink()
    serve(sql_datasources_json=[source | change])
    assert not is_stored()


def test_the_first_question_after_a_start_or_a_new_table_has_its_values(serve, make_database, monkeypatch):
    monkeypatch.setattr("calliope.knowledge.profiling.WAIT_SECONDS", 300)  # however slow the machine
    database = make_database("sqlite", BRANCHES)
    server = serve(sql_datasources_json=[{"name": "books", "url": database.url}])
    server.model.script(*["```sql\nSELECT 1\n```"] * 2)
    server.post("/sql/generate_sql", question="Is it in chur?")
    assert "'Chur'" in server.prompt(0)
    database.run("CREATE TABLE loans AS SELECT branch_id, 'mislaid' AS state FROM branches, digits")
    server.post("/sql/generate_sql", question="Which are lost?")
    assert "'mislaid'" in server.prompt(1)
    assert "REFERENCES branches" in server.prompt(1)


def test_a_write_renews_the_profile_and_nothing_else_does(profiled, make_database, monkeypatch):
    monkeypatch.setattr("calliope.sql.profiles.profiler.REST_FACTOR", 0)
    database = make_database("sqlite", BRANCHES)
    profiler = profiled(database.url)
    profiler.ran.clear()
    profiler.update(profiler.source.tables())
    assert profiler.ran == []
    database.run("UPDATE branches SET town = 'Thun' WHERE town = 'Chur'")
    profiler.update(profiler.source.tables())
    assert found(profiler, "Chur or Thun?") == [("branches", "Thun")]


def test_a_damaged_file_is_made_again(profiled, make_database, tmp_path):
    url = make_database("sqlite", BRANCHES).url
    profiled(url)
    for path in (tmp_path / "profiles").rglob("*.json"):
        path.write_text("{")
    assert profiled(url).index.profiles["branches"].rows == 3


def test_the_schema_route_gives_profiles_and_inferred_joins(serve, make_database):
    database = make_database("sqlite", LIBRARY)
    source = {"name": "books", "url": database.url, "hide": ["loans.remark"]}
    server = serve(sql_datasources_json=[source, source | {"name": "closed", "private": True}])
    server.indexed()

    def tables(name):
        return {table["name"]: table for table in server.get(f"/sql/datasources/{name}/schema")["tables"]}

    loans = tables("books")["loans"]
    assert (loans["profile"]["rows"], "Wet cover" in str(loans)) == (12_000, False)
    assert [(key["table"], key["inferred"]) for key in loans["foreign_keys"]] == [("branches", True)]
    assert "private" in tables("closed")["loans"]["profile"]["problem"]
    assert "mislaid" not in str(tables("closed"))

    database.run("INSERT INTO waiting VALUES ('Odile')")
    server.post("/sql/datasources/books/refresh")
    server.post("/rag/train", datasource="books", relationship="loans.branch_id = digits.d")
    server.indexed()
    assert tables("books")["waiting"]["profile"]["columns"]["name"]["values"] == ["Odile"]
    assert [(key["table"], key["inferred"]) for key in tables("books")["loans"]["foreign_keys"]] == [("digits", False)]
