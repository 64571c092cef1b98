import subprocess
import sys

import nbformat
import pytest

from tests.harness import python, sql
from tests.notebooks.jupyter import code_cells, printed, run_notebook, shown
from tests.support import ROOT

EXAMPLES = ROOT / "examples"
TOP_FIVE = sql(
    "SELECT p.name, SUM(i.quantity) AS sold FROM products p JOIN order_items i ON i.product_id = p.id "
    "GROUP BY p.name ORDER BY sold DESC LIMIT 5"
)
MEAN = python("print(round(deliveries.cost.mean(), 2))\npx.histogram(deliveries, x='cost').show()")
FIRST_TWO_QUESTIONS = ("sql", TOP_FIVE, "These sold best.", "codeact", MEAN, "The mean is 9.33.")


@pytest.fixture
def demo(serve):
    return serve(sql_datasources_json=None)


def run_example(name, server):
    notebook = nbformat.read(EXAMPLES / name, 4)
    return code_cells(run_notebook(notebook, EXAMPLES, DATA_DIR=server.settings.data_dir, LLM_PROVIDER="scripted"))


def test_the_quick_start(demo):
    by_country = sql("SELECT country, COUNT(*) AS n FROM customers GROUP BY country")
    demo.model.script(*FIRST_TWO_QUESTIONS, "sql", by_country, "Here they are.")
    demo.model.script(python("print(countries.n.sum())"), "There are 1200 in all.")
    cells = run_example("quick-start.ipynb", demo)
    pages = "".join(shown(cells, "text/html"))
    assert all(text in pages for text in ("These sold best.", "<th>sold</th>", "The mean is 9.33.", "1200 in all"))
    assert len(shown(cells, "application/vnd.plotly.v1+json")) == 1
    assert "session.ipynb" in shown(cells, "text/plain")[-1]


def test_the_training_notebook(demo):
    before = demo.get("/rag/items")["items"]
    demo.model.script("How many orders went wrong?", sql("SELECT COUNT(*) FROM orders"))
    cells = run_example("training.ipynb", demo)
    assert "Model calls: 0" in printed(cells)
    assert "&#x27;cancelled&#x27;, &#x27;returned&#x27;" in shown(cells, "text/html")[-1]
    assert "A big order is" in shown(cells, "text/plain")[-1]
    assert demo.get("/rag/items")["items"] == before


@pytest.mark.parametrize("command", [[sys.executable, EXAMPLES / "with_requests.py"], [EXAMPLES / "with_curl.sh"]])
def test_the_plain_http_examples(demo, tmp_path, monkeypatch, command):
    monkeypatch.setenv("CALLIOPE_URL", demo.url)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    demo.model.script(*FIRST_TWO_QUESTIONS)
    said = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert ("These sold best." in said, "The mean is 9.33." in said) == (True, True)
    assert "deliveries.cost.mean()" in code_cells(nbformat.read(tmp_path / "session.ipynb", 4))[-1].source
