"""Runs `calliope-agents eval` on tasks about CSV files, and scores a file of the peer's replies."""

import os
import re
import statistics
from pathlib import Path

from benchmarks.common import arguments, read_lines, server
from calliope.cli import main as command_line
from calliope.evals.file_tasks import differences

CELLS = 4


def holds_the_values(reply: str, answers: dict[str, str]) -> bool:
    """In any form. This is lenient: one value can stand for two names."""
    words = re.findall(r"-?\d+(?:\.\d+)?|[^\W\d]\w*", reply)
    return all(
        value.casefold() in reply.casefold()
        if " " in value
        else any(not differences(f"@value[{word}]", {"value": value}) for word in words)
        for value in answers.values()
    )


def score_peer(tasks: Path, replies: Path) -> None:
    answers = {task["id"]: dict(task["answers"]) for task in read_lines(tasks)}
    solved = [each for each in read_lines(replies) if each["id"] in answers]
    right = [each for each in solved if not differences(each["reply"], answers[each["id"]])]
    loosely = sum(each in right or holds_the_values(each["reply"], answers[each["id"]]) for each in solved)
    read, written = (statistics.mean(each[kind] for each in solved) for kind in ("input_tokens", "output_tokens"))
    print(f"smolagents: {len(right)} of {len(solved)} right; {loosely} if the reply's format is ignored")
    print(f"Its median time: {statistics.median(each['seconds'] for each in solved):.1f} s")
    print(f"Its tokens for a question: {read:.0f} in, {written:.0f} out")


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("tasks", type=Path)
    parser.add_argument("results", type=Path, help="resumed, if it is there")
    parser.add_argument("--peer", type=Path, help="the replies that smolagents_peer.py wrote")
    parser.add_argument("--cells", type=int, default=CELLS, help="the most for one task")
    given = parser.parse_args()
    with server([], code_max_cells=given.cells) as client:
        os.environ["CALLIOPE_URL"] = client.url
        options = ["--files", str(given.data / "tables"), "--results", str(given.results)]
        command_line(["eval", str(given.tasks), *options], standalone_mode=False)
    if given.peer:
        score_peer(given.tasks, given.peer)


if __name__ == "__main__":
    main()
