"""A small database, and short ways to fill a board from it."""

from contextlib import contextmanager
from datetime import date

from calliope.core.access import ApiKey
from calliope.knowledge.metrics.periods import read_period
from calliope.store.keys import KeyFile
from tests.harness import Api, python, sql
from tests.support import missing

SALES = """
CREATE TABLE shops (id INT PRIMARY KEY, region TEXT);
INSERT INTO shops VALUES (1, 'North'), (2, 'South');
CREATE TABLE sales (id INT PRIMARY KEY, shop_id INT REFERENCES shops (id), sold_on DATE, amount INT);
INSERT INTO sales VALUES (1, 1, '2025-01-10', 100), (2, 2, '2025-01-31', 20), (3, 1, '2025-02-01', 3),
  (4, 2, '2025-02-28', 4000);
CREATE TABLE targets (amount INT);
INSERT INTO targets VALUES (7)
"""
TOTAL = "SELECT SUM(amount) AS total FROM sales"
BY_REGION = (
    "SELECT region, SUM(amount) AS total FROM sales JOIN shops ON shops.id = shop_id GROUP BY region ORDER BY region"
)
ANOTHER_SALE = "INSERT INTO sales VALUES (5, 1, '2025-03-05', 50000)"


def ask(server, query, question="What are the figures?", *replies, by=None, **options):
    """The run in which the model answers with that query."""
    server.model.script(sql(query), *replies)
    run = (by or server).post("/sql/ask", question=question, **{"summarize": False} | options)
    assert run["outcome"] == "answered", run["answer"]
    return run


def board_of(api, *runs, **fields):
    """The path of a new board with a card for each run."""
    path = f"/boards/{api.post('/boards', **fields)['board_id']}"
    for run in runs:
        api.post(f"{path}/cards", run_id=run["run_id"])
    return path


def rows(board):
    return [card["table"] and card["table"]["rows"] for card in board["cards"]]


def analyse(server, question, *cells, by=None, **options):
    """The run in which a capable model answers with those cells."""
    server.model.script(*map(python, cells), "The words of the answer.")
    run = (by or server).chat(question, agent="codeact", **options)
    assert run["status"] in ("completed", "needs_approval"), run["answer"]
    return run


def last_month():
    return read_period("last month", date.today(), None)  # noqa: DTZ011 - the server's own day


def need_sandbox(admin):
    if admin.get("/health")["sandbox"]["mode"] == "none":
        missing("no sandbox works here")


def keys_for(**rights):
    return [{"user": user, "key": f"{user}-0123456789abcdef", **granted} for user, granted in rights.items()]


def apply_keys(server, **rights):
    keys = [ApiKey(**each) for each in keys_for(**rights)]
    KeyFile(server.settings.model_copy(update={"api_keys_json": keys})).apply()


@contextmanager
def as_user(server, user):
    api = Api(server.url)
    with api.http:
        api.http.headers["Authorization"] = f"Bearer {user}-0123456789abcdef"
        yield api
