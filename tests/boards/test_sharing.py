import json

import pytest

from tests.boards.sales import (
    ANOTHER_SALE,
    BY_REGION,
    TOTAL,
    analyse,
    as_user,
    ask,
    board_of,
    keys_for,
    need_sandbox,
    rows,
)


def only(shop):
    return {"row_filters": {"sales": {"sales": f"shop_id = {shop}"}}}


@pytest.mark.every_store
def test_a_reader_gets_their_own_rows_and_none_that_were_made_under_other_rights(team, sales):
    server, ann, bob, root = team(ann={}, bob=only(1), root={"admin": True})
    run = ask(
        server,
        BY_REGION,
        "Sales by region?",
        json.dumps({"kind": "bar", "x": "region", "y": "total", "reference": [4020]}),
        by=ann,
        chart=True,
    )
    path = board_of(ann, run, shared_with=["bob"])
    (hers,) = ann.get(path)["cards"]
    sales.run(ANOTHER_SALE)

    board = bob.get(path)
    assert (rows(board), board["editable"], board["owner"]) == ([[["North", 50103]]], False, "ann")
    assert "4020" not in json.dumps([board["cards"][0][part] for part in ("chart", "notes", "warnings")])
    assert bob.post(f"{path}/refresh")["cards"][0]["table"]["rows"] == [["North", 50103]]
    assert ann.get(path)["cards"] == [hers]
    bob.error(404, "GET", f"/tables/{hers['table']['id']}")
    card = f"{path}/cards/{hers['card_id']}"
    for method, place in (
        ("PATCH", path),
        ("DELETE", path),
        ("POST", f"{path}/cards"),
        ("PATCH", card),
        ("DELETE", card),
    ):
        bob.error(403, method, place)
        root.error(404, method, place)
    assert (bob.get("/boards")["total"], root.get("/boards")["total"]) == (1, 0)

    # The card now fails, which would keep its last result if that were still his to see.
    his = bob.get(path)["cards"][0]["table"]["id"]
    sales.run("DROP TABLE shops")
    server.restart(api_keys_json=keys_for(ann={}, bob=only(2)))
    with as_user(server, "ann") as ann, as_user(server, "bob") as bob:
        (failed,) = bob.get(path)["cards"]
        assert (failed["table"], failed["chart"], failed["error"]["code"]) == (None, None, "sql_invalid")
        bob.error(404, "GET", f"/tables/{his}")
        ann.call("PATCH", path, json={"shared_with": []})
        bob.error(404, "GET", path)


def test_a_reader_without_the_datasource_sees_only_the_title(team):
    server, ann, bob = team(ann={}, bob={"datasources": []})
    path = board_of(ann, ask(server, TOTAL, by=ann), shared_with=["bob"])
    (card,) = bob.get(path)["cards"]
    assert (card["sql"], card["table"], card["error"]["code"]) == (None, None, "datasource_not_granted")
    bob.error(403, "POST", f"{path}/cards/{card['card_id']}/ask")


def test_a_python_card_reads_a_readers_rows_and_waits_for_their_approval(team):
    server, ann, bob = team({"model_profile": "capable"}, ann={"admin": True}, bob=only(1))
    need_sandbox(ann)
    session = ask(server, "SELECT amount FROM sales", by=ann)["session_id"]
    cell = "print(sql_result.amount.sum())"
    run = analyse(server, "Add them up", cell, by=ann, session_id=session, require_approval=True)
    ann.post(f"/runs/{run['run_id']}/approve", approval_id=run["approvals"][0]["id"], approved=True)
    path = board_of(ann, run, shared_with=["bob"])
    assert ann.get(path)["cards"][0]["stdout"] == "4123\n"

    (card,) = bob.post(f"{path}/refresh")["cards"]
    assert (card["error"]["code"], card["code"], card["stdout"]) == ("needs_approval", cell, "")
    bob.error(403, "POST", f"{path}/cards/{card['card_id']}/ask")
    bob.post(f"{path}/refresh", approve=[card["card_id"]])
    (card,) = bob.post(f"{path}/refresh")["cards"]
    assert (card["error"], card["stdout"], card["table"]["rows"]) == (None, "103\n", [[100], [3]])
