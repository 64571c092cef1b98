"""Correcting an answer in the page, and what it then says of the training."""

import pytest
from playwright.sync_api import expect

from tests.harness import sql
from tests.web.team import ask_sql, button, click, forgive

FIRST, WRONG, RIGHT = (f"SELECT {number} AS n" for number in (1, 2, 3))


def answered(team, user, question, query=FIRST):
    team.model.script(sql(query))
    run = getattr(team, user).post("/sql/ask", question=question)
    return team.open(user, f"/#/chat/{run['session_id']}")


def run_edit(turn, query):
    turn.get_by_role("textbox", name="SQL").fill(query)
    click(turn, "Run")


def correct(page, query):
    click(page, "Correct it")
    page.get_by_role("dialog").get_by_role("textbox", name="The right SQL").fill(query)
    click(page, "Save")


def pairs(team, **matching):
    return [each["content"] for each in team.admin.get("/rag/items", kind="sql", **matching)["items"]]


def test_the_last_of_two_edits_is_shown_with_its_question_and_trained(team):
    page = answered(team, "admin", "How many are there?")
    turns, form = page.locator(".turn"), page.get_by_role("dialog")
    team.model.script("And the others?", sql("SELECT 9 AS n"))
    team.admin.post("/sql/ask", question="And the others?", session_id=page.url.rpartition("/")[2])
    page.reload()
    turns.first.get_by_text("SQL", exact=True).click()
    run_edit(turns.first, WRONG)
    run_edit(turns.nth(2), RIGHT)
    expect(turns.nth(3).get_by_role("cell")).to_have_text("3")

    for _ in range(2):
        for turn, question, offered in ((0, "How many are there?", RIGHT), (1, "And the others?", "SELECT 9 AS n")):
            click(turns.nth(turn), "Correct it")
            expect(form.locator(".trained-question")).to_have_text(question)
            expect(form.get_by_role("textbox", name="The right SQL")).to_have_value(offered)
            click(form, "Cancel")
        page.reload()
    assert pairs(team) == []
    click(turns.first, "Correct it")
    click(form, "Save")
    expect(page.locator(".learnt")).to_contain_text("this question runs that SQL")
    assert pairs(team) == [RIGHT]


@pytest.mark.parametrize(
    ("question", "why_not"),
    [
        ("revenue last month", '"last month" moves with time, and the dates in the SQL are fixed'),
        ("revenue in Q1", "the SQL fixes the year 2026, which the question does not name"),
        ("revenue in Q1 2026", None),
    ],
)
def test_a_correction_with_fixed_dates_is_rerun_or_the_page_says_why_not(serve_team, question, why_not):
    team = serve_team(model_profile="capable")
    fixed = "SELECT COUNT(*) AS n FROM customers WHERE last_update >= '2026-01-01'"
    page = answered(team, "admin", question, "SELECT COUNT(*) AS n FROM customers")
    correct(page, fixed)
    expect(page.locator(".learnt")).to_contain_text(why_not or "this question runs that SQL")
    expect(page.get_by_text("Your query")).to_be_visible()

    team.model.script(*[sql(FIRST)] * bool(why_not))
    assert team.ann.post("/sql/ask", question=question)["sql"] == (FIRST if why_not else fixed)


def test_a_corrected_answer_is_marked_after_a_reload_and_can_be_undone(team):
    team.admin.post("/rag/train", question="How many?", sql=FIRST)
    page = team.open("admin")
    ask_sql(page, "How many?")
    expect(button(page, "This is right")).to_be_visible()
    stale = team.open("admin", page.url)
    expect(button(stale, "This is right")).to_be_visible()
    correct(page, RIGHT)
    expect(page.get_by_text("Your query")).to_be_visible()
    click(stale, "This is right")
    expect(stale.locator(".learnt")).to_contain_text("Corrected.")
    page.reload()
    expect(page.locator(".learnt")).to_contain_text("Corrected. In a new conversation, this question runs that SQL.")
    expect(button(page, "This is right")).to_have_count(0)
    assert pairs(team) == [RIGHT]

    click(page, "Undo")
    expect(button(page, "This is right")).to_be_visible()
    assert pairs(team) == [FIRST]
    page.reload()
    expect(button(page, "This is right")).to_be_visible()


@pytest.mark.parametrize(("before", "after"), [(["This is right"], "Learn it"), ([], "This is wrong")])
def test_a_verdict_from_a_stale_tab_leaves_a_correction_alone(team, before, after):
    page = answered(team, "admin", "How many?")
    expect(button(page, "This is right")).to_be_visible()
    for name in before:
        click(page, name)
    expect(button(page, after)).to_be_visible()
    team.admin.post(f"/runs/{team.admin.get('/runs')['runs'][0]['run_id']}/feedback", correct=False, sql=RIGHT)
    click(page, after)
    expect(page.locator(".learnt")).to_contain_text("Corrected.")
    assert pairs(team) == [RIGHT]


def test_a_users_proposal_is_theirs_to_undo_until_an_admin_approves_it(team, complaints):
    page, mark = answered(team, "ann", "How many?"), ".learnt"

    def confirm():
        click(page, "This is right")
        expect(page.get_by_role("dialog")).to_contain_text(f"How many?Its SQL{FIRST}")
        click(page, "Learn it")
        expect(page.locator(mark)).to_contain_text("Marked as right. It waits for an admin.")

    confirm()
    click(page, "Undo")
    expect(page.locator(mark)).to_have_count(0)
    assert pairs(team) == []

    confirm()
    item = f"/rag/items/{team.admin.get('/rag/items')['items'][0]['id']}"
    team.admin.call("PATCH", item, json={"status": "active"})
    page.reload()
    expect(page.locator(mark)).to_contain_text("this question runs that SQL")
    click(page, "Undo")
    expect(page.get_by_role("alert")).to_contain_text("approved or changed since")
    assert pairs(team, status="active") == [FIRST]
    forgive(complaints, 409)

    team.admin.call("DELETE", item)
    page.reload()
    expect(page.locator(mark)).to_contain_text("no longer in the training")
    click(page, "Undo")
    expect(button(page, "This is right")).to_be_visible()
