"""On PostgreSQL: questions that the data cannot answer, and questions with and without their instructions trained."""

import csv
import itertools
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.common import append_line, arguments, server
from calliope.cli import main as command_line
from calliope.client import Client
from tests import databases

INSTRUCTED_QUESTIONS = 20


def gold_queries(written: str) -> Iterator[str]:
    """`;` separates alternatives. `{a,b}` is any non-empty subset, and `{}` repeats it."""
    for query in filter(str.strip, written.split(";")):
        if (choice := re.search(r"\{([^}]+)\}", query)) is None:
            yield query
            continue
        columns = choice[1].split(",")
        for size in range(1, len(columns) + 1):
            for chosen in map(",".join, itertools.combinations(columns, size)):
                yield query.replace(choice[0], chosen).replace("{}", chosen)


def read_questions(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def load(postgres: Any, folder: Path) -> list[dict[str, str]]:
    datasources = []
    for dump in sorted(folder.glob("*.sql")):
        database = postgres.new_database()
        database.load(dump)
        datasources.append({"name": dump.stem, "url": database.url})
    return datasources


def evaluate(client: Client, rows: list[dict[str, str]], results: Path, *, answerable: bool = True) -> None:
    print(f"\n{results.stem}", flush=True)
    os.environ["CALLIOPE_URL"] = client.url
    with tempfile.TemporaryDirectory() as folder:
        questions = Path(folder, "questions.jsonl")
        for row in sorted(rows, key=lambda row: row["db_name"]):
            gold = list(gold_queries(row["query"])) if answerable else None
            append_line(questions, {"datasource": row["db_name"], "question": row["question"], "sql": gold})
        command_line(["eval", str(questions), "--results", str(results)], standalone_mode=False)


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("results", type=Path, help="a folder; resumed from what it holds")
    parser.add_argument("--unanswerable", action="store_true", help="ask only the questions that have no answer")
    given = parser.parse_args()
    folder = given.data / "postgres"
    given.results.mkdir(parents=True, exist_ok=True)
    instructed = read_questions(folder / "instruct_advanced_postgres.csv")
    # Spread evenly over the file, which is ordered by database and kind.
    sample = [instructed[len(instructed) * index // INSTRUCTED_QUESTIONS] for index in range(INSTRUCTED_QUESTIONS)]
    with databases.postgres() as postgres, server(load(postgres, folder)) as client:
        evaluate(client, read_questions(folder / "idk.csv"), given.results / "idk.jsonl", answerable=False)
        if given.unanswerable:
            return
        evaluate(client, sample, given.results / "instruct-untrained.jsonl")
        # Every instruction of the file, so that retrieval has to find the right one.
        client.train(items=[{"datasource": row["db_name"], "documentation": row["instructions"]} for row in instructed])
        client.wait_until_indexed()
        evaluate(client, sample, given.results / "instruct-trained.jsonl")


if __name__ == "__main__":
    main()
