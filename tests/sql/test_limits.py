"""Limits hold whatever a datasource holds or does."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from calliope.core.cancel import CancelToken
from calliope.core.errors import InvalidInput, TooLarge
from calliope.sql.engines.base import BATCH_BYTES
from calliope.sql.guard import check_query
from tests.databases import ENGINES
from tests.support import wait_for

MB = 10**6
NUMBERS = "CREATE TABLE n (i INTEGER); INSERT INTO n VALUES " + ", ".join(f"({i})" for i in range(60))
LARGE_VALUES = {
    "sqlite": f"printf('%.{MB}c', 'x')",
    "postgresql": f"jsonb_build_object('text', ARRAY[repeat('x', {MB})])",
    "mysql": f"REPEAT('x', {MB})",
    "duckdb": f"[repeat('x', {MB})]",
}


@pytest.mark.parametrize("engine", ENGINES)
def test_large_rows_after_empty_ones_come_in_small_batches_and_are_capped(serve, open_source, make_database, engine):
    database = make_database(engine, NUMBERS)
    source, query = open_source(database.url), f"SELECT CASE WHEN i >= 20 THEN {LARGE_VALUES[engine]} END FROM n"
    _, batches = source.execute(check_query(query, source.dialect), None, CancelToken())
    large_rows = [sum(value is not None for (value,) in batch) for batch in batches]
    assert sum(large_rows) == 40
    assert max(large_rows) <= BATCH_BYTES // MB + 1

    server = serve(sql_datasources_json=[{"name": "s", "url": database.url}], max_result_mb=5)
    table = server.post("/sql/run_sql", sql=query)
    rest = server.get(f"/tables/{table['id']}", offset=30)
    assert (rest["snapshot"], rest["rows"]) == ("capped", [])
    assert 20 < len(table["rows"]) <= 25
    assert server.post("/sql/run_sql", sql="SELECT COUNT(*) FROM n")["rows"] == [[60]]


def test_duckdb_keeps_to_its_memory_limit(open_source, make_database):
    source = open_source(f"{make_database('duckdb', NUMBERS).url}?memory_limit=20MB")
    with pytest.raises(TooLarge, match="memory_limit"):
        source.rows("SELECT len(list(range)) FROM range(10000000)", CancelToken())


def test_health_names_a_locked_datasource_while_it_is_locked(serve, make_database, shop_db, monkeypatch):
    monkeypatch.setattr("calliope.sql.engines.sqlite.LOCK_WAIT_SECONDS", 1000)  # so that waiting for it cannot pass
    locked = make_database("sqlite", NUMBERS)
    sources = [{"name": "locked", "url": locked.url}, {"name": "shop", "url": f"sqlite:///{shop_db}"}]
    server = serve(sql_datasources_json=sources)
    server.indexed()

    def states(path="/health"):
        return [(each["name"], each["status"]) for each in server.http.get(path, timeout=30).json()["datasources"]]

    with ThreadPoolExecutor(8) as threads, closing(sqlite3.connect(locked.path)) as writer:
        writer.execute("BEGIN EXCLUSIVE")
        wait_for(lambda: states() == [("locked", "error"), ("shop", "ok")])
        assert [each[0] for each in threads.map(states, ["/health", "/sql/datasources"] * 8)] == [
            ("locked", "error")
        ] * 16
        health = server.get("/health")
        assert health["status"] == "degraded"
        assert "'locked' is stuck" in health["datasources"][0]["message"]
    wait_for(lambda: states() == [("locked", "ok"), ("shop", "ok")])


@pytest.mark.parametrize(
    ("engine", "limit", "sleep"),
    [
        ("postgresql", "ALTER ROLE {{}} SET statement_timeout = '{}s'", "SELECT pg_sleep(3)"),
        ("mysql", "GRANT USAGE ON *.* TO {{}} WITH MAX_STATEMENT_TIME {}", "SELECT SLEEP(3)"),
    ],
)
def test_the_smaller_of_the_accounts_time_limit_and_ours_holds(open_source, make_database, engine, limit, sleep):
    database = make_database(engine, "SELECT 1")
    for accounts, ours, named in ((1, 600, "for this account"), (600, 1, "timeout_seconds")):
        source = open_source(database.url_of_new_account(limit.format(accounts)), timeout_seconds=ours)
        for _ in range(2):  # the second time on a connection that has had our settings
            with pytest.raises(InvalidInput, match=f"stopped after 1 seconds.*{named}"):
                source.rows(sleep, CancelToken())
