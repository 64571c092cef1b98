"""How long `cancel` takes to stop each kind of work."""

import tempfile
import time
from pathlib import Path

from benchmarks.overhead import timed
from tests.harness import Gate, Server, python, sql

WORKING_SECONDS = 1
ENDLESS_QUERY = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT COUNT(*) FROM n"
WORK = {
    "A model call": ("codeact", Gate("Too late.")),
    "A query": ("sql", sql(ENDLESS_QUERY)),
    "A cell's Python loop": ("codeact", python("while True: len('')")),
    "A cell's query": ("codeact", python(f"ask = query\nask({ENDLESS_QUERY!r})")),
    "A cell's loop in C, which must be killed": ("codeact", python("print(sum(range(10**13)))")),
}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        server = Server(None, {"data_dir": Path(folder), "embedding_provider": "none"})
        try:
            for name, (agent, reply) in WORK.items():
                server.execute(session := server.new_session(), "pass")
                server.model.script(reply)
                run_id = server.chat("Go on", agent=agent, session_id=session, background=True)["run_id"]
                time.sleep(WORKING_SECONDS)
                seconds = timed(server.post, f"/runs/{run_id}/cancel")
                assert server.get(f"/runs/{run_id}")["status"] == "cancelled", name
                print(f"{name}: {seconds:.2f} s", flush=True)
        finally:
            server.stop()


if __name__ == "__main__":
    main()
