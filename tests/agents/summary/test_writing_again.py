import json

import pytest

from tests.harness import sql

TREES = (
    "SELECT column1 AS tree, column2 AS sales FROM (VALUES ('Alder', 90), ('Birch', 50), ('Cedar', 10)) ORDER BY 2 DESC"
)
RIGHT = "Alder leads with 90."
PLAIN = "The query returned 3 rows:\ntree: Alder; sales: 90\ntree: Birch; sales: 50\ntree: Cedar; sales: 10"
# The model's replies, all of which must be asked for, and the answer.
CASES = [
    ([RIGHT], RIGHT),
    (["Alder leads with 50.", RIGHT], RIGHT),
    (["Alder leads with $90.", "Alder leads with 90 million."], PLAIN),
    (["Birch leads.", "highest", RIGHT], RIGHT),
    (["Birch leads.", "I cannot tell.", "Cedar leads.", "highest"], PLAIN),
    (["Birch is second, with 50.", "neither"], "Birch is second, with 50."),
    (["Cedar sold least.", "lowest"], "Cedar sold least."),
    (["Alder leads with 77.", ""], PLAIN),
]


@pytest.mark.parametrize("profile", ["small", "capable"])
def test_a_wrong_summary_is_written_again_once_and_then_replaced(serve, profile):
    server = serve(model_profile=profile)
    for replies, answer in CASES:
        server.model.script(sql(TREES), *replies, *replies)
        run = server.post("/sql/ask", question="Which tree sold most?", summarize=True)
        alone = server.post("/sql/generate_summary", table_id=run["tables"][0]["id"], question="Which tree sold most?")

        assert (run["answer"], run["warnings"], alone) == (answer, [], {"summary": answer, "warnings": []})
        assert (run["usage"]["model_calls"], server.model.remaining) == (1 + len(replies), 0)
        kept = json.dumps([run, server.transcript(run["session_id"])])
        assert (replies[0] in kept) == (replies[0] == answer)


def test_the_model_is_told_what_was_wrong_and_what_is_known_vouches_for_a_unit(server):
    server.model.script(sql(TREES), "Alder leads with €50.")
    run = server.post("/sql/ask", question="Sales by tree", summarize=True)
    assert "50 is not the figure of Alder." in server.prompt()
    assert "Nothing says that the amounts are in €." in server.prompt()
    assert (run["status"], run["answer"]) == ("completed", PLAIN)  # The model failed at its second try.

    server.post("/rag/train", documentation="Sales by tree are in euros.")
    server.model.script(sql(TREES), "Alder leads with €90.")
    assert server.post("/sql/ask", question="Sales by tree", summarize=True)["answer"] == "Alder leads with €90."


def test_a_stored_value_that_the_result_does_not_hold_is_not_the_answer(server):
    server.indexed()
    top = "SELECT city, COUNT(*) AS n FROM customers GROUP BY city ORDER BY n DESC LIMIT 1"
    server.model.script(sql(top), *["北京 has the most, 2."] * 2)
    assert server.post("/sql/ask", question="Which city has most?", summarize=True)["answer"] == "city: New York; n: 2"


def test_the_summary_is_told_of_a_tie_and_must_name_all_that_tie(server):
    fewest = "SELECT city, COUNT(*) AS n FROM customers GROUP BY city ORDER BY n LIMIT 1"
    server.model.script(sql(fewest), *["北京 has the fewest, 1."] * 2)
    run = server.post("/sql/ask", question="Which city has the fewest customers?", summarize=True)
    assert run["assumptions"][0] in server.prompt(1)
    assert [city in run["answer"] for city, _ in run["tables"][0]["rows"]] == [True, True]
