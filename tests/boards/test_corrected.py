"""Pinning an answer that its user has called wrong."""

from tests.boards.sales import BY_REGION, TOTAL, ask, board_of, last_month, rows


def test_a_corrected_answer_is_pinned_as_corrected_and_its_dates_move(start, set_today):
    server, month = start(), last_month()
    run = ask(server, "SELECT COUNT(*) FROM sales", "What did we sell last month?")
    server.model.script("Add up the amounts.")
    right = f"{TOTAL} WHERE sold_on LIKE '{month.start:%Y-%m}-%'"
    server.post(f"/runs/{run['run_id']}/feedback", correct=False, sql=right)
    path = board_of(server, run)
    set_today("2025-03-10")
    board = server.post(f"{path}/refresh")
    (card,) = board["cards"]
    assert (card["title"], card["warnings"], rows(board)) == ("What did we sell last month?", [], [[[4003]]])


def test_only_the_right_query_makes_a_wrong_answer_fit_to_pin_and_its_chart_is_kept(start):
    server = start()
    run = ask(server, TOTAL)
    feedback, cards = f"/runs/{run['run_id']}/feedback", f"{board_of(server)}/cards"
    server.post(feedback, correct=False)
    assert server.error(422, "POST", cards, json={"run_id": run["run_id"]})["code"] == "nothing_to_pin"

    server.model.script("Show each region.")
    server.post(feedback, correct=False, sql=BY_REGION)
    table = server.post("/sql/run_sql", sql=BY_REGION, session_id=run["session_id"], edits_run_id=run["run_id"])
    server.post(f"/tables/{table['id']}/chart")
    card = server.post(cards, run_id=run["run_id"])
    assert (card["sql"], card["chart"]["figure"]["data"][0]["type"]) == (BY_REGION, "bar")
