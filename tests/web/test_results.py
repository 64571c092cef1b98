"""A result in the page: its chart, and its number of rows."""

import json
from pathlib import Path

from playwright.sync_api import expect

from tests.harness import Gate, sql
from tests.support import wait_for
from tests.web.team import PHONE, click

BY_CITY = "SELECT city, COUNT(*) AS n FROM customers GROUP BY city"
BARS = '{"kind": "bar", "x": "city", "y": ["n"]}'
NUMBERS = "WITH RECURSIVE m(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM m WHERE n < :most) SELECT n FROM m"


def test_a_chart_stays_after_a_reload_and_in_an_archive(team):
    team.model.script(sql(BY_CITY), BARS, BARS)
    session = team.ann.post("/sql/ask", question="Customers by city")["session_id"]
    team.ann.post("/sql/run_sql", sql=f"{BY_CITY} LIMIT 2", session_id=session)
    page = team.open("ann", f"/#/chat/{session}")
    for turn, bars in enumerate((3, 2)):
        click(page.locator(".turn").nth(turn), "Chart")
        expect(page.locator(".chart").nth(turn).locator(".point")).to_have_count(bars)
    page.reload()
    expect(page.locator(".chart .point")).to_have_count(5)

    archive = team.ann.http.get(f"/sessions/{session}/export").content
    copy = team.ann.call("POST", "/sessions/import", files={"file": ("session.zip", archive)})["session_id"]
    (run,) = team.ann.get("/runs", session_id=copy)["runs"]
    assert run["tables"][0]["chart"]["figure"]["data"][0]["type"] == "bar"


def test_a_chart_shows_progress_and_stop_ends_it_on_the_server(team):
    table = team.ann.post("/sql/run_sql", sql=BY_CITY, session_id=(session := team.ann.new_session()))
    page = team.open("ann", f"/#/chat/{session}")
    team.model.script(gate := Gate(BARS))
    click(page, "Chart")
    expect(page.get_by_text("Choosing a chart")).to_be_visible()
    assert gate.reached.wait(60)
    click(page, "Stop")
    expect(page.get_by_text("Choosing a chart")).to_have_count(0)

    def has_ended():
        counted = team.admin.http.get("/metrics").text.splitlines()
        return any("/chart" in line and 'status="409"' in line for line in counted)

    wait_for(has_ended, seconds=50)
    gate.opened.set()
    assert team.ann.get(f"/tables/{table['id']}")["chart"] is None
    expect(page.locator(".chart, .toast")).to_have_count(0)


def test_a_charts_title_and_toolbar_can_both_be_read_on_a_phone(team):
    title = "Customers in each of the cities where we have sold anything, deleted ones included"
    team.model.script(sql(BY_CITY), json.dumps(json.loads(BARS) | {"title": title}))
    run = team.ann.post("/sql/ask", question="Customers by city", chart=True)
    page = team.open("ann", f"/#/chat/{run['session_id']}")
    expect(page.locator(".gtitle")).to_have_text(title)
    page.set_viewport_size(PHONE)
    expect(page.locator(".gtitle .line").nth(1)).to_be_visible()
    expect(page.locator(".gtitle")).to_have_text(title)
    card, toolbar, words, bars = (
        page.locator(part).evaluate("part => part.getBoundingClientRect().toJSON()")
        for part in (".chart", ".modebar", ".gtitle", ".nsewdrag")
    )
    assert toolbar["bottom"] <= words["top"] < words["bottom"] <= bars["top"]
    assert 0 <= card["left"] <= words["left"] < words["right"] <= card["right"] <= PHONE["width"]


def test_a_large_result_shows_its_total_also_when_it_was_cut(serve_team):
    team = serve_team(max_result_rows=50_000)
    session = team.ann.new_session()
    page = team.open("ann", f"/#/chat/{session}")
    team.ann.post("/sql/run_sql", sql=NUMBERS, params={"most": 60_000}, session_id=session)
    page.reload()
    captions = page.locator(".result small")
    page.get_by_role("textbox", name="SQL").fill(NUMBERS.replace(":most", ":most - 20000"))
    click(page, "Run")
    totals = ["The first 1,000 of 60,000 rows. Not all of them were stored", "The first 1,000 of 40,000 rows"]
    expect(captions).to_have_text(totals)
    page.reload()
    expect(captions).to_have_text(totals)
    with page.expect_download() as download:
        click(page.locator(".result").first, "CSV")
    assert download.value.suggested_filename == "part of the result.csv"
    assert len(Path(download.value.path()).read_text(encoding="utf-8").splitlines()) == 50_001
