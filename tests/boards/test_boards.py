import json

import pytest

from calliope.core.boards import MOST_CARDS
from tests.boards.sales import ANOTHER_SALE, BY_REGION, TOTAL, ask, board_of, rows
from tests.support import wait_for


@pytest.mark.every_store
def test_a_card_is_refreshed_with_no_model_and_outlives_its_conversation(start, sales):
    server = start()
    chart = json.dumps({"kind": "bar", "x": "region", "y": "total", "title": "South leads"})
    run = ask(server, BY_REGION, "Sales by region?", chart, chart=True)
    path = board_of(server, run, title="Sales")
    server.call("DELETE", f"/sessions/{run['session_id']}")
    sales.run(ANOTHER_SALE)
    server.restart()

    stored = server.get(path)
    assert rows(stored) == [[["North", 103], ["South", 4020]]]
    (card,) = server.post(f"{path}/refresh")["cards"]
    assert (card["title"], card["sql"], card["error"]) == ("Sales by region?", BY_REGION, None)
    assert card["table"]["rows"] == [["North", 50103], ["South", 4020]]
    assert card["chart"]["figure"]["data"][0]["y"] == [50103, 4020]
    assert "South leads" not in json.dumps(card)
    assert card["refreshed_at"] > stored["cards"][0]["refreshed_at"]
    assert "50103" in server.http.get(f"/tables/{card['table']['id']}?format=csv").text


@pytest.mark.every_store
def test_cards_are_renamed_sized_ordered_and_removed_and_leave_no_result_behind(start):
    server = start()
    runs = [ask(server, f"SELECT {number} AS n") for number in (1, 2, 3)]
    path = board_of(server, *runs)
    for run in runs:
        server.call("DELETE", f"/sessions/{run['session_id']}")
    first, second, third = (card["card_id"] for card in server.get(path)["cards"])

    server.call("PATCH", f"{path}/cards/{first}", json={"title": "<b>One</b>", "size": "small"})
    board = server.call("PATCH", path, json={"order": [third], "title": "Numbers"})
    assert rows(board) == [[[3]], [[1]], [[2]]]
    assert server.error(404, "PATCH", path, json={"order": ["x"], "title": "Lost"})["code"] == "card_not_found"
    server.call("DELETE", f"{path}/cards/{second}")
    (listed,) = server.get("/boards")["boards"]
    assert (listed["title"], listed["cards"][1:]) == (
        "Numbers",
        [{"card_id": first, "title": "<b>One</b>", "size": "small"}],
    )

    tables = server.settings.data_dir / "tables"
    server.post(f"{path}/refresh")
    assert len(list(tables.iterdir())) == 2
    server.call("DELETE", path)
    assert list(tables.iterdir()) == list((server.settings.data_dir / "boards").iterdir()) == []
    assert server.error(404, "GET", path)["code"] == "board_not_found"


def test_a_card_that_fails_keeps_its_last_result_until_it_works_again(start, sales):
    server = start()
    path = board_of(server, ask(server, TOTAL), ask(server, "SELECT amount FROM targets"))
    before = server.get(path)["cards"][0]
    sales.run("ALTER TABLE sales RENAME TO sold; UPDATE targets SET amount = 8")

    server.post(f"{path}/refresh")
    failed, other = server.get(path)["cards"]
    assert (failed["table"], failed["refreshed_at"]) == (before["table"], before["refreshed_at"])
    assert "sales" in failed["error"]["message"]
    assert failed["failed_at"] > failed["refreshed_at"]
    assert server.http.get(f"/tables/{failed['table']['id']}?format=csv").is_success
    assert other["table"]["rows"] == [[8]]

    sales.run("ALTER TABLE sold RENAME TO sales")
    mended = server.post(f"{path}/refresh")["cards"][0]
    assert (mended["error"], mended["failed_at"]) == (None, None)


def test_a_chart_that_was_drawn_afterwards_is_pinned_too(start):
    server = start()
    run = ask(server, BY_REGION, "Sales by region?")
    server.model.script(json.dumps({"kind": "pie", "x": "region", "y": "total"}))
    server.post(f"/tables/{run['tables'][0]['id']}/chart")
    (card,) = server.get(board_of(server, run))["cards"]
    assert card["chart"]["figure"]["data"][0]["type"] == "pie"


def test_a_cards_rows_do_not_expire_with_other_results(start):
    server = start()
    run = ask(server, TOTAL)
    (card,) = server.get(board_of(server, run))["cards"]
    server.restart(result_keep_days=1e-9)
    wait_for(lambda: server.http.get(f"/tables/{run['tables'][0]['id']}?format=csv").status_code == 410)
    assert "4123" in server.http.get(f"/tables/{card['table']['id']}?format=csv").text


def test_what_cannot_be_pinned_is_refused(start):
    server = start()
    run = ask(server, TOTAL)
    path = board_of(server, *[run] * MOST_CARDS)
    assert server.error(409, "POST", f"{path}/cards", json={"run_id": run["run_id"]})["code"] == "too_many_cards"
    server.model.script("Hello.")
    words = server.chat("Hello", agent="chat")
    refusal = server.error(422, "POST", f"{board_of(server)}/cards", json={"run_id": words["run_id"]})
    assert refusal["code"] == "nothing_to_pin"
