"""A small database, and short ways to fill a board from it."""

from tests.harness import sql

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
