import json
import re
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from tests.harness import Gate, python, sql

MARKUP = "<img src=x onerror=alert(1)>"
BY_CITY = "SELECT city, COUNT(*) AS n FROM customers GROUP BY city"
BARS = '{"kind": "bar", "x": "city", "y": ["n"]}'
DROP = """([name, text]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([text], name));
    document.querySelector(".chat").dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def ask(page, question):
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    page.get_by_label("Question", exact=True).fill(question)
    page.keyboard.press("Enter")


def click(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def test_from_a_question_to_training_an_upload_an_approval_and_a_stop(server, page):
    page.goto("/")
    expect(page.get_by_role("button", name="Which tables are there")).to_be_visible()
    server.model.script("sql", sql(BY_CITY), "**New York** leads.", "yes", BARS, "Who lives there?")
    ask(page, "Chart customers by city")
    expect(page.locator(".answer strong")).to_have_text("New York")
    expect(page.locator(".chart .point")).to_have_count(3)
    expect(page.get_by_role("button", name="Who lives there?")).to_be_visible()
    click(page, "n")
    click(page, "n")
    expect(page.locator("td").first).to_have_text("New York")
    with page.expect_download() as download:
        click(page, "CSV")
    assert "New York,2" in Path(download.value.path()).read_text(encoding="utf-8")

    click(page, "Correct it")
    right = "SELECT city, COUNT(*) AS kept FROM customers WHERE NOT deleted GROUP BY city"
    page.get_by_role("dialog").get_by_role("textbox", name="The right SQL").fill(right)
    click(page, "Save")
    expect(page.get_by_role("columnheader", name="kept")).to_be_visible()
    page.get_by_role("link", name="Knowledge", exact=True).click()
    expect(page.locator(".knowledge .item").last).to_contain_text(f"Chart customers by city{right}")

    page.get_by_role("link", name="Chart customers by city").click()
    expect(page.get_by_role("columnheader", name="kept")).to_be_visible()
    page.evaluate(DROP, ["costs.csv", "item;cost\ntea;2,5\n"])
    expect(page.locator(".upload")).to_contain_text("The comma was read as the decimal mark")
    page.get_by_label("Agent").select_option("Python")
    page.get_by_label("Approve code").check()
    server.model.script(python("print(1)"), python("print(costs.cost.sum())\nplt.plot([1, 2])"), "It is 2.5.")
    ask(page, "Add up the costs")
    page.get_by_label("Reason").fill("Use the file")
    click(page, "Refuse")
    expect(page.locator(".approval")).to_contain_text("costs.cost.sum()")
    page.reload()
    click(page, "Approve")
    expect(page.get_by_text("It is 2.5.")).to_be_visible()
    expect(page.get_by_alt_text("figure-1.png")).to_be_visible()

    server.model.script(gate := Gate("Too late."))
    ask(page, "Take your time")
    assert gate.reached.wait(60)
    expect(page.locator(".live")).to_be_visible()
    click(page, "Stop")
    expect(page.get_by_text("Stopped.")).to_be_visible()
    gate.opened.set()
    assert server.get("/runs")["runs"][0]["status"] == "cancelled"

    page.reload()
    expect(page.locator(".question")).to_have_text(["Chart customers by city", "Add up the costs", "Take your time"])
    expect(page.locator(".chart .point")).to_have_count(3)
    expect(page.get_by_text("It is 2.5.")).to_be_visible()


def test_each_answer_shows_and_downloads_its_own_picture(server, page):
    session = server.new_session()
    for width in (2, 3):
        server.execute(session, f"plt.figure(figsize=({width}, 1)); plt.plot([1]); plt.savefig('a #.png', dpi=100)")
    page.goto(f"/#/chat/{session}")
    for picture, width in enumerate((200, 300)):
        expect(page.get_by_alt_text("a #.png").nth(picture)).to_have_js_property("naturalWidth", width)
    with page.expect_download() as download:
        click(page.locator(".card.file").first, "Download a #.png")
    assert Image.open(download.value.path()).width == 200


def test_text_stays_text(server, page):
    page.goto("/")
    page.get_by_label("Follow-ups").uncheck()
    query = f"""SELECT '{MARKUP}' AS "<b>x</b>", 9007199254740993 AS id UNION SELECT '<a href="/y">y</a>', 1"""
    said = f"![a](http://example.invalid/a.png) [b](javascript:alert(1)) {MARKUP}"
    details = json.dumps({"assumptions": [MARKUP]})
    server.model.script("sql", f"{sql(query)}\n{details}", said, "no")
    ask(page, MARKUP)
    expect(page.get_by_role("cell", name=MARKUP)).to_be_visible()
    expect(page.get_by_role("cell", name="9007199254740993")).to_be_visible()
    expect(page.get_by_role("columnheader", name="<b>x</b>")).to_be_visible()
    expect(page.locator(".answer")).to_have_text(f"a (http://example.invalid/a.png) [b](javascript:alert(1)) {MARKUP}")
    expect(page.locator(".assumption")).to_have_text(f"Assumed: {MARKUP}")

    page.evaluate(DROP, [f"{MARKUP}.csv", "a\n1\n"])
    expect(page.locator(".upload h3")).to_have_text(f"{MARKUP}.csv")
    bars = "px.bar(sql_result, x='<b>x</b>', y='id', hover_name='id').show()"
    server.execute(page.url.rpartition("/")[2], f"{bars}\npx.scatter(x=range(2000), y=range(2000)).show()")
    page.reload()
    expect(page.locator(".chart").first.locator(".xtick")).to_have_text(['<a href="/y">y</a>', MARKUP])
    expect(page.locator(".chart").last.locator(".point")).to_have_count(2000)
    page.locator(".chart .point").nth(1).hover(force=True)
    expect(page.locator(".hovertext")).to_contain_text(MARKUP)
    expect(page.locator(".turns").locator("img, b, a[href]")).to_have_count(0)
    assert "default-src 'none'; script-src 'self';" in page.request.get("/").headers["content-security-policy"]


def test_knowledge_is_added_edited_found_approved_and_moved(server, page, complaints):
    page.goto("/#/knowledge/items")
    expect(page.get_by_text("Nothing is trained yet")).to_be_visible()
    form, items = page.get_by_role("dialog"), page.locator(".item")
    click(page, "Add")
    form.get_by_label("Question", exact=True).fill("Who buys?")
    form.get_by_label("SQL", exact=True).fill("SELECT nothing_here FROM customers")
    click(form, "Save")
    expect(form.get_by_role("alert")).to_contain_text("nothing_here")
    assert "422" in complaints.pop()
    form.get_by_label("SQL", exact=True).fill("SELECT name FROM customers")
    click(form, "Save")
    click(items, "Edit")
    form.get_by_label("Question", exact=True).fill("Who are the customers?")
    click(form, "Save")
    expect(items).to_contain_text("Who are the customers?")

    server.post("/rag/train", documentation="Customers in New York pay in dollars.", status="pending")
    page.get_by_label("Search").fill("DOLLARS")
    expect(items).to_have_text(re.compile("pending"))
    click(items, "Approve")
    expect(items).not_to_contain_text("pending")
    with page.expect_download() as download:
        click(page, "Export")
    click(items, "Delete")
    click(form, "Delete")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    click(page, "Import")
    form.get_by_label("File").set_input_files(download.value.path())
    click(form, "Import")
    click(page.get_by_role("dialog", name="Imported 2 items"), "Close")
    expect(items).to_contain_text("dollars")

    page.get_by_role("link", name="Schema").click()
    page.get_by_label("Find").fill("customer_id")
    expect(page.locator(".schema")).to_contain_text("refers to customers")
    page.get_by_role("link", name="Try a question").click()
    page.get_by_label("Question", exact=True).fill("Which customers are in New York?")
    click(page, "Retrieve")
    expect(page.get_by_text("customers.city = New York")).to_be_visible()


def test_a_narrow_screen_has_a_menu_and_does_not_scroll_sideways(server, page):
    table = "SELECT *, name AS again, city AS once_more FROM customers"
    server.post("/sql/run_sql", sql=table, session_id=server.new_session())
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto("/")
    click(page, "Menu")
    page.get_by_role("link", name=table).click()
    expect(page.get_by_role("cell", name="O'Neil").first).to_be_visible()
    assert page.evaluate("[document.body, document.querySelector('.scroller')].map(e => e.scrollWidth)") == [360, 360]


def test_a_long_list_of_files_is_in_order_and_can_be_closed_on_a_phone(server, page):
    session, names = server.new_session(), [f"week {number}.md" for number in range(1, 21)]
    for name in names:
        server.upload(session, name, b"Notes.")
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(f"/#/chat/{session}")
    expect(page.locator(".turns .upload")).to_have_count(len(names))
    click(page, "Files")
    expect(page.get_by_role("dialog").locator(".file-row > span")).to_have_text(names)
    expect(page.get_by_role("button", name="Close")).to_be_in_viewport(ratio=1)
