"""The memory that a result takes when its first rows are empty and the next 300 hold 1 MB each."""

import sys
import tempfile
from pathlib import Path

from tests import databases
from tests.harness import server_process
from tests.support import ROOT

LIMIT_MB = 50
NUMBERS = "CREATE TABLE n (i INTEGER); INSERT INTO n VALUES " + ", ".join(f"({i})" for i in range(310))
LARGE_VALUE = {"sqlite": "printf('%.1000000c', 'x')", "duckdb": "repeat(md5(i::text), 31250)"}


def peak_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text(encoding="ascii")
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024


def measure(database: databases.File | databases.Hosted, folder: Path) -> None:
    large = LARGE_VALUE.get(database.engine, "repeat('x', 1000000)")
    database.run(NUMBERS)
    database.run_as_written(f"CREATE TABLE wide AS SELECT i, CASE WHEN i >= 10 THEN {large} END AS v FROM n ORDER BY i")
    source = f'[{{"name": "d", "url": "{database.url}", "index_values": false}}]'
    settings = {"DATA_DIR": folder / database.engine, "SQL_DATASOURCES_JSON": source, "MAX_RESULT_MB": LIMIT_MB}
    settings |= {"LLM_PROVIDER": "ollama", "OLLAMA_BASE_URL": f"http://127.0.0.1:{databases.free_port()}"}
    settings |= {"EMBEDDING_PROVIDER": "none", "LOG_LEVEL": "ERROR"}
    with server_process([sys.executable, ROOT / "main.py"], settings, folder) as (api, process):
        api.indexed()
        api.post("/sql/run_sql", sql="SELECT * FROM n")
        before = peak_mb(process.pid)
        table = api.post("/sql/run_sql", sql="SELECT * FROM wide")
        assert api.get(f"/tables/{table['id']}", offset=100, max_rows=1)["snapshot"] == "capped"
        added = peak_mb(process.pid) - before
    print(f"{database.engine}: {added:.0f} MB, {added / LIMIT_MB:.1f} times MAX_RESULT_MB", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name, databases.postgres() as postgres, databases.mariadb() as mariadb:
        files = [databases.File(engine, Path(name, f"wide.{engine}")) for engine in ("sqlite", "duckdb")]
        for database in (*files, postgres.new_database(), mariadb.new_database()):
            measure(database, Path(name))


if __name__ == "__main__":
    main()
