"""Both agents on the default embedded model, through `python main.py`."""

import re
import sqlite3
import sys
import time
from contextlib import closing

import pandas as pd
import pytest

from tests.harness import server_process
from tests.support import ROOT, wait_for

pytestmark = [pytest.mark.real_model, pytest.mark.timeout(3600)]

SAMPLE = ROOT / "examples" / "deliveries.csv"


def test_both_agents_give_the_figures_that_sql_and_pandas_give(tmp_path):
    settings = {"DATA_DIR": tmp_path, "LLM_PROVIDER": "embedded", "MODEL_TIMEOUT_SECONDS": 1500}
    with server_process([sys.executable, ROOT / "main.py"], settings, tmp_path) as (api, _):
        assert api.post("/sql/run_sql", sql="SELECT 1")["rows"] == [[1]]
        wait_for(lambda: time.sleep(2) or api.get("/health")["model"]["status"] != "loading", seconds=2400)
        api.indexed()

        counted = api.chat("How many customers are there?")
        with closing(sqlite3.connect(tmp_path / "demo.db")) as demo:
            expected = demo.execute("SELECT COUNT(*) FROM customers").fetchone()
        assert (counted["agent"], counted["tables"][0]["rows"]) == ("sql", [list(expected)])

        api.upload(counted["session_id"], SAMPLE.name, SAMPLE.read_bytes())
        run = api.chat("what is the mean of cost? plot it", session_id=counted["session_id"])
        assert (run["agent"], run["outcome"]) == ("codeact", "answered")
        printed = [float(number) for number in re.findall(r"\d+\.\d+", run["stdout"])]
        assert pytest.approx(pd.read_csv(SAMPLE)["cost"].mean(), abs=0.005) in printed
        assert run["charts"] or run["files"]
