"""Passes every gold query through the guard and through repair, and adds up Chinook's invoices on each engine."""

import re
import sqlite3
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import psycopg
from tqdm import tqdm

from benchmarks.common import arguments, read_lines, server, sqlite_datasources
from benchmarks.defog import gold_queries, load, read_questions
from calliope.client import Client
from calliope.core.errors import CalliopeError
from calliope.evals.gold import all_rows
from calliope.models.scripted import ScriptedModel
from tests import databases


def sqlite_golds(folder: Path, names: list[str]) -> Iterator[tuple[str, str]]:
    for case in (case for name in names for case in read_lines(folder / name)):
        yield from ((case["datasource"], turn["sql"]) for turn in case.get("turns", [case]))


def runs_directly(url: str, sql: str) -> bool:
    is_sqlite = url.startswith("sqlite")
    connect: Callable[..., Any] = sqlite3.connect if is_sqlite else psycopg.connect
    with closing(
        connect(f"file:{url.removeprefix('sqlite:///')}?mode=ro", uri=True) if is_sqlite else connect(url)
    ) as db:
        try:
            db.execute(f"EXPLAIN {sql}")
        except (sqlite3.Error, psycopg.Error):
            return False
    return True


def outcome(client: Client, model: ScriptedModel, datasource: str, gold: str) -> tuple[str, list[str]]:
    model.script(f"```sql\n{gold}\n```")  # once, so that a second try fails and the first stands
    try:
        mended = client._transport.post("/sql/generate_sql", question="?", datasource=datasource)
    except CalliopeError as error:
        return f"REFUSED: {error.message}", []
    warnings = [warning["code"] for warning in mended["warnings"]]
    if "sql_invalid" in warnings:
        return f"REFUSED: {mended['warnings']}", []
    if mended["sql"] == gold.strip().rstrip(";").strip():
        return "unchanged", warnings
    if mended["assumptions"]:
        return "changed, and said so", warnings
    before, after = (all_rows(client, client.run_sql(sql, datasource=datasource)) for sql in (gold, mended["sql"]))
    return "rewritten, with the same rows" if before == after else "CHANGED IN SILENCE", warnings


def check(datasources: list[dict[str, str]], golds: set[tuple[str, str]]) -> None:
    model, urls = ScriptedModel(), {each["name"]: each["url"] for each in datasources}
    outcomes: Counter[str] = Counter()
    warned: Counter[str] = Counter()
    settings = {"llm_provider": "scripted", "model_profile": "small", "embedding_provider": "none"}
    with server(datasources, lambda registry: registry.add_provider("scripted", lambda _: model), **settings) as client:
        for datasource, gold in tqdm(sorted(golds)):
            if not runs_directly(urls[datasource], gold):
                outcomes["does not run directly"] += 1
                continue
            result, warnings = outcome(client, model, datasource, gold)
            outcomes[result] += 1
            warned.update(set(warnings))
            if result[0].isupper():
                print(f"{result}\n    {datasource}: {gold}")
    print(f"{len(golds)} distinct queries: {dict(outcomes)}\n    warnings: {dict(warned)}")


def total_chinook(folder: Path, postgres: Any, mariadb: Any) -> None:
    on_postgres, on_mariadb = postgres.new_database(), mariadb.new_database()
    with tempfile.TemporaryDirectory() as scratch:
        for database, name in ((on_postgres, "PostgreSql"), (on_mariadb, "MySql")):
            script = (folder / f"Chinook_{name}.sql").read_text(encoding="utf-8-sig")
            Path(scratch, name).write_text(re.sub(r"(?m)^((DROP|CREATE) DATABASE|USE|\\c) .*", "", script), "utf-8")
            database.load(Path(scratch, name))
        sqlite = (folder / "Chinook_Sqlite.sqlite").resolve()
        with closing(sqlite3.connect(f"file:{sqlite}?mode=ro", uri=True)) as source:
            invoices = pd.read_sql("SELECT * FROM Invoice", source)
        with duckdb.connect(f"{scratch}/chinook.duckdb") as copy:
            copy.from_df(invoices).select("* REPLACE (Total::DECIMAL(10, 2) AS Total)").create("Invoice")
        urls = [f"sqlite:///{sqlite}", on_postgres.url, on_mariadb.url, f"duckdb:///{scratch}/chinook.duckdb"]
        with server([{"name": url.partition(":")[0], "url": url} for url in urls], embedding_provider="none") as client:
            for engine in databases.ENGINES:
                print(f"Chinook on {engine}:", client.run_sql("SELECT SUM(Total) FROM Invoice", datasource=engine).rows)


def main() -> None:
    data = arguments(__doc__).parse_args().data
    golds = sqlite_golds(data / "questions", ["spider.jsonl", "bird.jsonl", "sparc.jsonl"])
    check(sqlite_datasources(data / "databases"), set(golds))
    check(sqlite_datasources(data / "wide" / "databases"), set(sqlite_golds(data / "wide", ["questions.jsonl"])))
    with databases.postgres() as postgres, databases.mariadb() as mariadb:
        rows = [row for path in (data / "postgres").glob("*.csv") for row in read_questions(path)]
        golds = ((row["db_name"], gold) for row in rows for gold in gold_queries(row["query"]))
        check(load(postgres, data / "postgres"), set(golds))
        total_chinook(data / "chinook", postgres, mariadb)


if __name__ == "__main__":
    main()
