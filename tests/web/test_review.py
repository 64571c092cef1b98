"""From a user's feedback to an admin's decision, in the page."""

import pytest
from playwright.sync_api import expect

from tests.harness import sql
from tests.web.team import DESKTOP, PHONE, button, click, forgive

QUESTION, RULE = "How many <b>customers</b>?", "Deleted customers never count."
ALL, LIVE = "SELECT COUNT(*) AS n FROM customers", "SELECT COUNT(*) AS n FROM customers WHERE deleted = 0"
REVIEW = "/#/knowledge/review"


def answered(team, user, question):
    team.model.script(sql(ALL))
    return user.post("/sql/ask", question=question)


def in_use(team):
    return [item["content"] for item in team.admin.get("/rag/items", status="active")["items"]]


def test_an_answer_marked_wrong_is_sent_and_an_admin_trains_the_right_one(team, complaints):
    answered(team, team.ann, "Something private")
    hers = team.open("ann", f"/#/chat/{answered(team, team.ann, QUESTION)['session_id']}")
    click(hers, "This is wrong")
    expect(hers.locator(".learnt")).to_contain_text("Sent for review: an admin sees")
    hers.get_by_role("link", name="See what was sent").click()
    expect(hers.locator(".review")).to_contain_text(ALL)
    expect(button(hers, "Train")).to_have_count(0)

    page = team.open("admin", REVIEW)
    card = page.locator(".review")
    for text in ("Marked as wrong", "ann, ", QUESTION, ALL):
        expect(card).to_contain_text(text)
    expect(page.locator("body")).not_to_contain_text("private")
    click(card, "Train")
    expect(card.get_by_role("alert")).to_contain_text("Give the right SQL, or a rule.")
    forgive(complaints, 422)
    card.get_by_role("textbox", name="The right SQL").fill(LIVE)
    click(card, "Run the SQL")
    expect(card.get_by_role("cell")).to_have_text("3")
    click(card, "Train")
    expect(page.get_by_text("Nothing waits for review")).to_be_visible()
    assert team.bob.post("/sql/ask", question=QUESTION)["sql"] == LIVE
    hers.go_back()
    expect(hers.locator(".learnt")).to_contain_text("An admin has trained on it.")


@pytest.mark.parametrize("viewport", [DESKTOP, PHONE], ids=["desktop", "phone"])
def test_each_is_trained_kept_as_a_test_or_dismissed_in_one_step(team, viewport):
    correction, confirmed, disputed = (answered(team, team.ann, each) for each in (QUESTION, "In all?", "Odd?"))
    team.model.script(RULE)
    team.ann.post(f"/runs/{correction['run_id']}/feedback", correct=False, sql=LIVE, comment="<i>Not</i> the deleted")
    team.ann.post(f"/runs/{confirmed['run_id']}/feedback", correct=True)
    team.ann.post(f"/runs/{disputed['run_id']}/feedback", correct=False)
    page = team.open("admin", REVIEW, viewport)
    cards = page.locator(".review")
    expect(cards.locator("h3")).to_have_text(["Odd?", "In all?", QUESTION])
    expect(cards.last).to_contain_text("<i>Not</i> the deleted")
    assert page.locator(".scroller").evaluate("each => each.scrollWidth <= each.clientWidth")
    cards.last.get_by_label("A rule for other questions").fill("Leave out deleted customers.")

    click(cards.first, "Dismiss")
    expect(cards).to_have_count(2)
    click(cards.first, "Keep as a test")
    expect(cards).to_have_count(1)
    click(cards.first, "Train")
    expect(cards).to_have_count(0)

    assert in_use(team) == ["Leave out deleted customers.", LIVE]
    page.get_by_role("link", name="Tests").click()
    expect(page.locator(".item")).to_contain_text(f"In all?{ALL}")
    click(page, "Delete")
    click(page.get_by_role("dialog"), "Delete")
    expect(page.get_by_text("No test questions yet")).to_be_visible()
