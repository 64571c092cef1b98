"""Trains on a warehouse's documents as they are, and asks its questions. One source can be left out."""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks.common import append_line, arguments, read_lines, server
from calliope.cli import main as command_line
from calliope.evals.evaluation import read_results

SOURCES = ("handbook", "dictionary", "dbt", "saved")


def report(results: Path, asked: set[str]) -> None:
    """A wrong answer is given when a table is shown, with or without a warning."""
    scored = [each for each in read_results(results).values() if each.id in asked]
    kinds = Counter(
        "right" if result.verdict != "wrong" else "no answer" if result.problem else "wrong answer given"
        for each in scored
        for result in each.results
    )
    print(", ".join(f"{kinds[kind]} {kind}" for kind in ("right", "wrong answer given", "no answer")))


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("results", type=Path, help="resumed, if it is there")
    parser.add_argument("--without", choices=SOURCES)
    parser.add_argument("--every", type=int, default=1, help="ask only every nth question")
    given = parser.parse_args()
    warehouse = given.data / "warehouse"
    sources = [str(path) for name in SOURCES if name != given.without for path in warehouse.glob(f"{name}*")]
    cases = read_lines(warehouse / "questions.jsonl")[:: given.every]
    with tempfile.TemporaryDirectory() as folder:
        database, questions = Path(folder, "warehouse.sqlite"), Path(folder, "questions.jsonl")
        subprocess.run([sys.executable, warehouse / "make.py", database], check=True, capture_output=True)
        for case in cases:
            append_line(questions, {name: case[name] for name in ("id", "question", "sql")})
        with server([{"name": "warehouse", "url": f"sqlite:///{database}"}]) as client:
            os.environ["CALLIOPE_URL"] = client.url
            command_line(["train", *sources], standalone_mode=False)
            client.wait_until_indexed()
            command_line(["eval", str(questions), "--results", str(given.results)], standalone_mode=False)
    report(given.results, {case["id"] for case in cases})


if __name__ == "__main__":
    main()
