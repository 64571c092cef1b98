"""The agents on the default embedded model."""

import re
import sqlite3
import sys
import time
from contextlib import closing
from typing import Literal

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


def test_a_named_agent_calls_a_tool_and_gives_valid_json(serve):
    asked = []

    def stock_level(warehouse: Literal["north", "south", "west"]) -> int:
        """The number of units in a warehouse."""
        asked.append(warehouse)
        return 417

    server = serve(lambda registry: registry.add_tool(stock_level), llm_provider="embedded", model_timeout_seconds=1500)
    wait_for(lambda: time.sleep(2) or server.get("/health")["model"]["status"] != "loading", seconds=2400)
    prompt = "Look the stock up with your tool."
    server.post("/agents", name="keeper", description="knows the stock", system_prompt=prompt, tools=["stock_level"])
    count = {"type": "object", "properties": {"units": {"type": "integer"}}, "required": ["units"]}
    run = server.chat("How many units are in the north warehouse?", agent="keeper", response_format=count)
    assert (set(asked), run["output"]["units"]) == ({"north"}, 417)
