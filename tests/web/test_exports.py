"""A conversation, exported from the page as HTML and opened with no network."""

import openpyxl
from playwright.sync_api import expect

from calliope import Client
from tests.harness import citing, python, sql
from tests.web.offline import open_offline, saved
from tests.web.team import click

MARKUP = "</script><img src=//example.invalid/a onerror=alert(1)>"
DRAWS = f"""
import matplotlib.pyplot as plt, plotly.express as px
px.bar(x=["north", "south"], y=[3, 5], title={MARKUP!r}).show()
plt.plot([1, 2])
write_file("page.html", "<p>")
print({MARKUP!r})
"""
WIDE = ", ".join(f"i * 1000003 AS figure_number_{column}" for column in range(14))
LONG = f"WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 250) SELECT {WIDE} FROM n"


def test_a_conversation_opens_offline_and_prints(serve_team, new_tab, complaints, tmp_path):
    team = serve_team(model_profile="capable")
    answer = citing(f"See [the bars]({{chart}}), **not** ![this](http://example.invalid/b.png). {MARKUP}")
    team.model.script(sql(f"SELECT '{MARKUP}' AS \"{MARKUP}\""), python(DRAWS), answer)
    session_id = team.ann.post("/sql/ask", question=MARKUP)["session_id"]
    team.ann.post("/sql/run_sql", sql=LONG, session_id=session_id)
    run = team.ann.chat("Draw it", agent="codeact", session_id=session_id)
    assert run["status"] == "completed"
    page = team.open("ann", f"/#/chat/{session_id}")
    click(page, "Export")
    assert len(openpyxl.load_workbook(saved(page, "XLSX", tmp_path)).sheetnames) == 3
    file = saved(page, "HTML", tmp_path)
    page.close()

    tab = open_offline(new_tab, complaints, file)
    expect(tab.locator(".part > h2")).to_have_text([MARKUP, "Your query", "Draw it"])
    expect(tab.locator("table").first.locator("th, td")).to_have_text([MARKUP, MARKUP])
    expect(tab.locator(".notice").first).to_have_text("Only the first 200 of 250 rows are here.")
    expect(tab.locator(".plot .bars .point")).to_have_count(2)
    expect(tab.locator(".gtitle")).to_have_text(MARKUP)
    assert tab.get_by_role("link").get_attribute("href") == "#" + tab.locator(".chart").get_attribute("id")
    expect(tab.locator(".answer").last).to_contain_text(MARKUP)
    expect(tab.get_by_text("Files that are not included: page.html")).to_be_visible()
    assert tab.get_by_alt_text("figure-1.png").evaluate("image => image.naturalWidth") > 100

    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": 680, "height": 1000})
    expect(tab.get_by_alt_text("Chart")).to_be_visible()
    expect(tab.locator(".plot")).to_be_hidden()
    outside = "all => all.map(each => each.scrollWidth - each.clientWidth + each.scrollHeight - each.clientHeight)"
    assert max(tab.locator(".grid").evaluate_all(outside)) <= 1
    assert tab.evaluate("document.documentElement.scrollWidth") <= 680


def test_only_charts_bring_the_library_and_a_failed_run_says_why(server):
    session_id = server.new_session()
    route = f"/sessions/{session_id}/export?format=html"
    assert "This conversation is empty." in server.http.get(route).text
    server.execute(session_id, "1 / 0")
    response = server.http.get(route)
    assert [
        text for text in ("<h2>Your code</h2>", "<pre>1 / 0</pre>", "ZeroDivision") if text not in response.text
    ] == []
    assert len(response.content) < 50_000
    assert response.headers["Content-Disposition"] == "attachment; filename=conversation.html"


def test_a_map_asks_nothing_of_the_network_and_the_next_chart_is_drawn(server, new_tab, complaints, tmp_path):
    drawn = "import plotly.express as px\npx.choropleth(locations=['FRA']).show()\npx.imshow([[1, 2]]).show()"
    server.execute(session_id := server.new_session(), drawn)
    with Client(server.url, session_id=session_id) as client:
        tab = open_offline(new_tab, complaints, client.export_session(tmp_path / "maps.html"))
    expect(tab.locator(".notice")).to_have_text("The chart could not be drawn. A map needs the network.")
    expect(tab.locator(".plot .heatmaplayer image")).to_be_visible()
