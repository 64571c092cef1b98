import pytest
from playwright.sync_api import expect

from tests.harness import citing, python

BY_CITY = "SELECT city, COUNT(*) AS n FROM customers GROUP BY city"


@pytest.fixture
def server(serve):
    return serve(model_profile="capable")


def test_a_reports_links_lead_to_its_tables_charts_and_files(server, page):
    cell = python(f"query('SELECT 1')\npx.bar(query({BY_CITY!r}), x='city', y='n').show()\nplt.plot([1]);")
    report = "See [the cities]({table}), [the bars]({chart}) and ![the line](figure-1.png)."
    server.model.script(cell, citing(report + "\n\nMore." * 60))
    session = server.chat("Why?", agent="codeact")["session_id"]
    page.goto(f"/#/chat/{session}")
    targets = {"the bars": page.locator(".chart"), "the cities": page.get_by_role("cell", name="São")}
    for label, target in (targets | {"the line": page.locator(".file")}).items():
        page.get_by_role("link", name=label).scroll_into_view_if_needed()
        expect(target).not_to_be_in_viewport()
        page.get_by_role("link", name=label).click()
        expect(target).to_be_in_viewport()
    assert page.url.endswith(session)
    expect(page.get_by_text("Other tables")).to_be_visible()
