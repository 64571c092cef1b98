"""How much longer a board of 12 cards takes to open from its stored results than a board of one. It needs no model."""

import json
import sqlite3
import statistics
import tempfile
import time
from contextlib import closing
from pathlib import Path

import httpx

from benchmarks.common import server, sqlite_datasources
from calliope.client import Client
from calliope.models.scripted import ScriptedModel

CARDS, ROUNDS = 12, 200
SALES = """
CREATE TABLE sales AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
SELECT 'Shop ' || (i % 24) AS shop, i % 97 + 0.5 AS amount, i % 12 AS kind FROM n
"""
QUERY = "SELECT shop, SUM(amount) AS total, COUNT(*) AS sales FROM sales WHERE kind <> {} GROUP BY shop"
CHART = json.dumps({"kind": "bar", "x": "shop", "y": "total"})


def board_of(client: Client, model: ScriptedModel, cards: int) -> str:
    """Each card has a table and a chart."""
    board = client.new_board(f"{cards} cards")
    for number in range(cards):
        client.new_session()
        model.script(f"```sql\n{QUERY.format(number)}\n```", CHART)
        card = client.pin(client.ask(f"Sales by shop, except kind {number}", summarize=False, chart=True), board)
        assert card.table
        assert card.chart
    return f"{client.url}/api/boards/{board.board_id}"


def main() -> None:
    model = ScriptedModel()
    settings = {"llm_provider": "scripted", "model_profile": "capable", "embedding_provider": "none"}
    with tempfile.TemporaryDirectory() as folder:
        with closing(sqlite3.connect(Path(folder, "sales.sqlite"))) as connection:
            connection.executescript(SALES)
        with (
            server(
                sqlite_datasources(Path(folder)),
                lambda registry: registry.add_provider("scripted", lambda name: model),
                code_prestart=False,
                **settings,
            ) as client,
            httpx.Client(trust_env=False) as http,
        ):
            urls = {cards: board_of(client, model, cards) for cards in (1, CARDS)}
            timings: dict[int, list[tuple[float, float]]] = {cards: [] for cards in urls}
            for _ in range(ROUNDS):  # In turns, so that both meet the same load.
                for cards, url in urls.items():
                    wall, processor = time.perf_counter(), time.process_time()
                    board = http.get(url).json()
                    timings[cards].append((time.perf_counter() - wall, time.process_time() - processor))
                    assert len(board["cards"]) == cards
    for at, clock in enumerate(("By the clock", "By processor time")):
        one, many = (statistics.median(each[at] for each in timings[cards]) * 1000 for cards in urls)
        print(f"{clock}: {one:.2f} ms for one card, {many:.2f} ms for {CARDS}; ratio {many / one:.2f}")


if __name__ == "__main__":
    main()
