from playwright.sync_api import expect

from tests.readings import ask_with_two_readings


def test_one_click_takes_the_other_reading_and_a_reload_keeps_it(server, page):
    run = ask_with_two_readings(server)
    safe, other = (reading["description"] for reading in run["readings"])
    page.goto(f"/#/chat/{run['session_id']}")

    def expect_last_turn(assumed, offered, figures):
        turn = page.locator(".turn").last
        expect(turn.locator(".assumption")).to_have_text(f"Assumed: {assumed}")
        expect(turn.get_by_role("region", name="Another reading")).to_contain_text(offered)
        expect(turn.get_by_role("cell")).to_have_text(figures)

    expect_last_turn(safe, other, ["3", "2"])
    page.get_by_role("button", name="Use this reading").click()
    expect_last_turn(other, safe, ["2", "3"])
    page.reload()
    expect_last_turn(other, safe, ["2", "3"])
    expect(page.locator(".question").last).to_have_text("Use the other reading.")
