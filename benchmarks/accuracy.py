"""Runs `calliope-agents eval` on questions about the SQLite databases, and scores a file of the peer's answers."""

import os
import statistics
from pathlib import Path

from benchmarks.common import arguments, read_lines, server, sqlite_datasources
from calliope.cli import main as command_line
from calliope.client import Client
from calliope.core.errors import CalliopeError
from calliope.evals.gold import Gold, all_rows


def score_peer(client: Client, questions: Path, answers: Path) -> None:
    cases = {case["id"]: case for case in read_lines(questions)}
    verdicts, seconds = [], []
    for answer in (answer for answer in read_lines(answers) if answer["id"] in cases):
        case = cases[answer["id"]]
        gold = Gold(client, case["sql"], case["datasource"])
        try:
            rows = all_rows(client, client.run_sql(answer["sql"], datasource=case["datasource"]))
            verdicts.append(gold.judge(rows))
        except CalliopeError:
            verdicts.append("failed")
        seconds.append(answer["seconds"])
    exact, right = verdicts.count("exact"), verdicts.count("exact") + verdicts.count("right")
    print(f"Vanna: {right} of {len(verdicts)} right, {exact} exact, {verdicts.count('wrong')} ran and were wrong")
    print(f"Vanna's median time: {statistics.median(seconds):.1f} s")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("questions", type=Path)
    parser.add_argument("results", type=Path, help="resumed, if it is there")
    parser.add_argument("--peer", type=Path, help="the answers that vanna_peer.py wrote")
    given = parser.parse_args()
    with server(sqlite_datasources(given.data / "databases")) as client:
        os.environ["CALLIOPE_URL"] = client.url
        command_line(["eval", str(given.questions), "--results", str(given.results)], standalone_mode=False)
        if given.peer:
            score_peer(client, given.questions, given.peer)


if __name__ == "__main__":
    main()
