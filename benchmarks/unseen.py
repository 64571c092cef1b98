"""Runs `calliope-agents eval` on a seeded sample of `wide/`. No two rounds share a database."""

import os
import random
import sqlite3
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from benchmarks.common import append_line, arguments, read_lines, server, sqlite_datasources
from calliope.cli import main as command_line

SEED = 2026
DATABASES = 10
QUESTIONS_EACH = 10


def has_rows(database: Path, sql: str) -> bool:
    with closing(sqlite3.connect(f"file:{database}?mode=ro", uri=True)) as db, suppress(sqlite3.Error):
        return db.execute(sql).fetchone() is not None
    return False


def draw(wide: Path, round_number: int) -> list[dict[str, Any]]:
    """Questions whose gold query gives rows, with one wording of each query."""
    by_database: dict[str, dict[str, dict[str, Any]]] = {}
    chance, cases = random.Random(SEED), read_lines(wide / "questions.jsonl")
    for case in chance.sample(cases, len(cases)):
        if has_rows(wide / "databases" / f"{case['datasource']}.sqlite", case["sql"]):
            by_database.setdefault(case["datasource"], {}).setdefault(case["sql"], case)
    names = sorted(name for name, found in by_database.items() if len(found) >= QUESTIONS_EACH)
    chance.shuffle(names)
    chosen = names[(round_number - 1) * DATABASES : round_number * DATABASES]
    return [case for name in chosen for case in list(by_database[name].values())[:QUESTIONS_EACH]]


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("round", type=int, help="from 1")
    parser.add_argument("results", type=Path, help="resumed, if it is there. The questions are written beside it")
    given = parser.parse_args()
    cases, questions = draw(given.data / "wide", given.round), given.results.with_suffix(".questions.jsonl")
    questions.unlink(missing_ok=True)
    for case in cases:
        append_line(questions, case)
    asked = {case["datasource"] for case in cases}
    with server(
        [each for each in sqlite_datasources(given.data / "wide" / "databases") if each["name"] in asked]
    ) as client:
        os.environ["CALLIOPE_URL"] = client.url
        command_line(["eval", str(questions), "--results", str(given.results)], standalone_mode=False)


if __name__ == "__main__":
    main()
