from playwright.sync_api import expect

from tests.web.team import click, forgive, key_of


def conversation_of(team, user):
    api = getattr(team, user)
    api.post("/sql/run_sql", sql=f"SELECT '{user} only'", session_id=(session := api.new_session()))
    return f"/#/chat/{session}"


def enter(page, key):
    page.get_by_role("dialog").get_by_label("Key").fill(key)
    click(page, "Use key")


def test_another_key_is_checked_at_once_and_clears_the_screen(team, complaints):
    conversation_of(team, "bob")
    page = team.open("ann", anns := conversation_of(team, "ann"))
    expect(page.get_by_role("cell", name="ann only")).to_be_visible()
    page.get_by_label("Question", exact=True).fill("Ann's draft")

    click(page, "API key")
    enter(page, "ключ")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("no spaces or accented letters")
    enter(page, key_of("eve"))
    expect(page.get_by_role("dialog").get_by_role("alert")).to_have_text("The server did not accept that key.")
    click(page, "Cancel")
    page.reload()
    expect(page.get_by_role("cell", name="ann only")).to_be_visible()

    click(page, "API key")
    enter(page, key_of("bob"))
    expect(page.locator("#sessions a")).to_have_text(["SELECT 'bob only'"])
    expect(page.get_by_text("What would you like to know?")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("ann only")
    page.goto(anns)
    expect(page.get_by_text("This conversation is gone")).to_be_visible()
    expect(page.get_by_label("Question", exact=True)).to_have_value("")
    forgive(complaints, 401)
    forgive(complaints, 404)


def test_the_first_key_opens_the_link_and_an_empty_one_signs_out(team, complaints):
    page = team.open(None, conversation_of(team, "ann"))
    enter(page, key_of("ann"))
    expect(page.get_by_role("cell", name="ann only")).to_be_visible()

    click(page, "API key")
    with page.expect_event("load"):
        enter(page, "")
    expect(page.get_by_role("dialog", name="API key")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("ann only")
    forgive(complaints, 401)
