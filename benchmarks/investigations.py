"""Asks the "why" questions about the warehouse, with its handbook trained, and keeps each report to be judged."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.common import append_line, arguments, read_lines, server
from calliope.cli import main as command_line


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("results", type=Path, help="resumed, if it is there")
    given = parser.parse_args()
    warehouse, done = given.data / "warehouse", {each["id"] for each in read_lines(given.results)}
    with tempfile.TemporaryDirectory() as folder:
        database = Path(folder) / "warehouse.sqlite"
        subprocess.run([sys.executable, warehouse / "make.py", database], check=True)
        with server([{"name": "warehouse", "url": f"sqlite:///{database}"}]) as client:
            os.environ["CALLIOPE_URL"] = client.url
            command_line(["train", str(warehouse / "handbook.md")], standalone_mode=False)
            client.wait_until_indexed()
            for event in read_lines(warehouse / "why.jsonl"):
                if event["id"] not in done:
                    client.new_session()
                    run = client.chat(event["question"], check=False)
                    kept = run.model_dump(mode="json", include={"agent", "answer", "warnings", "error", "usage"})
                    append_line(given.results, event | kept)


if __name__ == "__main__":
    main()
