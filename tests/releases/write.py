"""Writes a data folder with something of every kind: `python -m tests.releases.write NAME`.

Run it once for each new format, and never replace a folder: later releases must go on opening them all.
"""

import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.compose.scripts import call
from tests.harness import Server, python, sql
from tests.support import CASES

HERE = Path(__file__).parent
REBUILT = ("cache", "chroma", "spare", "scratch")


def fill(server):
    def titled(title):
        return server.post("/sessions", title=title)["session_id"]

    server.post("/rag/train", documentation="Prices are in euros.", question="Who is first?", sql="SELECT 'Ana'")
    server.post("/rag/train", definition={"name": "teas", "sql": "SELECT 2 AS n", "description": "Kinds of tea"})
    server.post("/rag/train", metric={"name": "people", "table": "customers", "expression": "COUNT(*)"})
    rule = {"documentation": "Deleted customers never count.", "conditions": ["FROM customers WHERE deleted = 0"]}
    (rule_id,) = server.post("/rag/train", **rule)["ids"]
    server.call("DELETE", f"/rag/items/{rule_id}")
    server.post("/agents", name="looker", description="looks things up", tools=["query"], n_latest_messages=4)

    session = titled("finished")
    server.upload(session, "costs.csv", "city;cost\nKöln;1,5\n北京;2\n".encode())
    server.execute(session, "doubled = costs.assign(cost=costs.cost * 2); write_file('note.txt', 'kept')")
    server.model.script(sql("SELECT name FROM customers ORDER BY id"))
    server.post("/sql/ask", question="Who are the customers?", session_id=session)
    (server.settings.data_dir / "exported.zip").write_bytes(server.http.get(f"/sessions/{session}/export").content)

    server.model.script(python("print(6 * 7)"), call("query", sql="SELECT n FROM teas"), call("query", sql="SELECT 3"))
    server.chat("Multiply", agent="codeact", session_id=titled("cell waits"), require_approval=True)
    server.chat("Count teas", agent="looker", session_id=titled("call waits"), require_approval=True)
    server.chat("Count", agent="looker", session_id=titled("call returned"), execute_tools=False)
    fill_for_a_team(server, titled)


def fill_for_a_team(server, titled):
    files, pinned = titled("files"), titled("pinned")

    def ask(question, query, session=pinned):
        server.model.script(sql(query))
        return server.post("/sql/ask", question=question, session_id=session)

    server.upload(
        files, "plan.csv", b"Targets in EUR millions\n\nday,target\n03/04/2026,1\n05/04/2026,2\n", folder="q2"
    )
    server.post(f"/sessions/{files}/files/q2/plan.csv/reread", options={"day_first": True})
    server.error(422, "POST", f"/sessions/{files}/files", files={"file": ("broken.json", b"[{")})
    server.upload(files, "gone.csv", b"a\n1\n")
    server.call("DELETE", f"/sessions/{files}/files/gone.csv")

    city = {"name": "city", "columns": ["customers.city"]}
    board = server.post("/boards", title="Weekly", schedule="0 7 29 2 *", parameters=[city])["board_id"]
    server.post(f"/boards/{board}/cards", run_id=ask("Which ids?", "SELECT MAX(id) FROM customers")["run_id"])
    server.upload(pinned, "rates.csv", b"rate\n2\n3\n")
    server.post(f"/boards/{board}/cards", run_id=server.execute(pinned, "print(rates.rate.sum())")["run_id"])
    server.get(f"/boards/{board}")

    server.post("/rag/questions", question="What is the weather?", sql=None)
    wrong = ask("Who is last?", "SELECT 1", titled("wrong"))
    server.post(f"/runs/{wrong['run_id']}/feedback", correct=False, comment="Not a name")


def main():
    target = HERE / sys.argv[1]
    assert not target.with_suffix(".zip").exists(), "that folder is kept already"
    with tempfile.TemporaryDirectory() as folder:
        data, shop = Path(folder, "data"), Path(folder, "shop.db")
        with closing(sqlite3.connect(shop)) as connection:
            connection.executescript((CASES / "shop.sql").read_text(encoding="utf-8"))
        datasources = [{"name": "shop", "url": f"sqlite:///{shop}"}]
        settings = {"embedding_provider": "none", "code_prestart": False, "sql_datasources_json": datasources}
        server = Server(None, settings | {"data_dir": data})
        fill(server)
        server.stop()
        for name in REBUILT:
            shutil.rmtree(data / name, ignore_errors=True)
        shutil.make_archive(str(target), "zip", data)


if __name__ == "__main__":
    main()
