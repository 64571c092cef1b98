"""Boards in a browser, for their author `ann` and a reader `bob`."""

import openpyxl
import pytest
from playwright.sync_api import expect

from tests.harness import python, sql
from tests.web.offline import open_offline, saved
from tests.web.team import KEYS, PHONE, ask, ask_sql, button, click

SALES = """
CREATE TABLE sales (region TEXT, product TEXT, amount INT);
INSERT INTO sales VALUES ('North', 'tea', 12000), ('North', 'cups', 300), ('South', 'tea', 7777), ('South', 'pots', 50)
"""
TOTAL = "SELECT SUM(amount) AS total FROM sales"
BY_PRODUCT = "SELECT product, SUM(amount) AS total FROM sales GROUP BY product ORDER BY product"
BARS = """import plotly.express as px
regions = query("SELECT region, SUM(amount) AS total FROM sales GROUP BY region ORDER BY region")
print(regions)
px.bar(x=regions.region.tolist(), y=regions.total.tolist(), text_auto="d").show()"""
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def sales(make_database):
    return make_database("sqlite", SALES)


@pytest.fixture
def team(serve_team, sales):
    """`bob` may see only the North."""
    north = {"row_filters": {"shop": {"sales": "region = 'North'"}}}
    keys = [key | north if key["user"] == "bob" else key for key in KEYS]
    return serve_team(api_keys_json=keys, sql_datasources_json=[{"name": "shop", "url": sales.url}])


def board_of(team, queries, **settings):
    """Makes a board of ann's, with a card for each question and its query. Gives its route."""
    route = f"/boards/{team.ann.post('/boards', **{'title': 'Sales'} | settings)['board_id']}"
    for question, query in queries.items():
        team.model.script(sql(query))
        team.ann.post(f"{route}/cards", run_id=team.ann.post("/sql/ask", question=question)["run_id"])
    return route


def card(page, title):
    return page.get_by_role("article", name=title, exact=True)


def submit(page, label, **fields):
    """Fills the open dialog's fields, by their labels with _ for a space, and waits for it to close."""
    dialog = page.get_by_role("dialog")
    for name, value in fields.items():
        dialog.get_by_label(name.replace("_", " ")).first.fill(value)
    click(dialog, label)
    expect(dialog).to_be_hidden()


def test_a_reader_sees_new_figures_for_their_own_rows_alone(team, sales, new_tab, complaints, tmp_path):
    ann = team.open("ann")
    ann.get_by_label("Follow-ups").uncheck()
    team.model.script("sql", sql(BY_PRODUCT), "Tea leads, with 19777.")
    ask(ann, "Sales by product")
    click(ann, "Pin")
    submit(ann, "Pin", Title_of_the_new_board="Weekly")
    team.model.script("codeact", python(BARS), "The South sold 7827.")
    ask(ann, "Plot the regions with Python")
    click(ann.locator(".turn", has_text="The South sold"), "Pin")
    submit(ann, "Pin", Title_of_the_card="Regions")
    ann.get_by_role("link", name="Open the board").last.click()
    expect(card(ann, "Regions").locator(".bartext")).to_have_text(["12300", "7827"])
    click(ann, "Share")
    submit(ann, "Save", Users="bob")
    expect(ann.get_by_text("Shared with bob")).to_be_visible()
    calls = len(team.model.calls)

    sales.run("INSERT INTO sales VALUES ('North', 'tea', 45), ('South', 'tea', 1000)")
    bob = team.open("bob")
    bob.get_by_role("link", name="Boards").click()
    bob.get_by_role("link", name="Weekly").click()
    expect(card(bob, "Sales by product").locator("td")).to_have_text(["cups", "300", "tea", "12045"])
    expect(card(bob, "Regions").locator(".bartext")).to_have_text(["12345"])
    expect(bob.locator(".boards header").get_by_role("button")).to_have_text(["Refresh", "Export"])
    for title in ("Sales by product", "Regions"):
        expect(card(bob, title)).to_contain_text("Only the rows that you may see were read of sales.")
        expect(card(ann, title)).not_to_contain_text("Only the rows")
    expect(bob.locator(".tools")).to_have_count(0)

    click(bob, "Export")
    book = openpyxl.load_workbook(saved(bob, "XLSX", tmp_path))
    assert list(book["1 Sales by product"].values) == [("product", "total"), ("cups", 300), ("tea", 12045)]
    file = saved(bob, "HTML", tmp_path)
    offline = open_offline(new_tab, complaints, file)
    expect(offline.locator(".plot .bartext")).to_have_text(["12345"])
    for seen in (bob.content(), file.read_text().partition("<script>")[0], str([list(s.values) for s in book])):
        assert [word for word in ("South", "pots", "Tea leads") if word in seen] == []

    expect(card(ann, "Sales by product")).to_contain_text("19777")
    click(ann, "Refresh")
    expect(card(ann, "Sales by product")).to_contain_text("20822")
    expect(card(ann, "Regions").locator(".bartext")).to_have_text(["12345", "8827"])
    assert len(team.model.calls) == calls


def test_cards_are_arranged_by_keyboard_and_by_dragging(team):
    route = board_of(team, {"First": TOTAL, "Second": BY_PRODUCT, "Third": TOTAL})
    page = team.open("ann", f"/#{route}")
    titles = page.locator(".tile > h2")
    click(page, "Arrange")
    later = card(page, "First").get_by_role("button", name="Move later")
    later.focus()
    for order in (["Second", "First", "Third"], ["Second", "Third", "First"]):
        page.keyboard.press("Enter")
        expect(titles).to_have_text(order)
        expect(later).to_be_focused()
    card(page, "Third").locator(".grip").drag_to(card(page, "Second"))
    expect(titles).to_have_text(["Third", "Second", "First"])

    click(card(page, "Third"), "Edit card")
    page.get_by_role("dialog").get_by_label("Size").select_option("Full width")
    submit(page, "Save", Title=MARKUP)
    click(card(page, "Second"), "Remove card")
    submit(page, "Remove")
    click(page, "Rename board")
    submit(page, "Rename", Title=MARKUP)
    page.reload()
    expect(page.locator("h1, .tile > h2")).to_have_text([MARKUP, MARKUP, "First"])
    assert card(page, MARKUP).bounding_box()["width"] == page.locator(".tiles").bounding_box()["width"]
    click(page, "Delete board")
    submit(page, "Delete")
    expect(page.get_by_text("No boards yet")).to_be_visible()


def test_a_failed_card_keeps_its_result_with_its_age_and_the_error(team, sales, new_tab, complaints, tmp_path):
    page = team.open("ann", f"/#{board_of(team, {'Total': TOTAL, 'Products': BY_PRODUCT})}", PHONE)
    expect(card(page, "Total").locator(".big-number strong")).to_have_text("20,127")
    sales.run("ALTER TABLE sales RENAME COLUMN product TO item; INSERT INTO sales VALUES ('South', 'tea', 1)")
    held = []
    page.route("**/refresh", lambda route: held.append(route), times=1)
    with page.expect_request("**/refresh"):
        click(page, "Refresh")
    expect(page.get_by_text("Refreshing card 1 of 2")).to_be_visible()
    held[0].continue_()
    expect(page.get_by_text("1 card of 2 could not be refreshed.")).to_be_visible()
    expect(card(page, "Total").locator(".big-number strong")).to_have_text("20,128")

    page.clock.set_fixed_time(page.evaluate("Date.now()") / 1000 + 3 * 86_400)
    page.reload()
    failure = card(page, "Products").get_by_role("alert")
    expect(failure).to_contain_text("The refresh failed. This result is from 3 days ago.")
    expect(failure).to_contain_text("no such column: product")
    expect(card(page, "Products")).to_contain_text("19777")
    assert page.locator(".boards").evaluate("each => each.scrollWidth <= each.clientWidth")

    click(page, "Export")
    first, header, *_ = openpyxl.load_workbook(saved(page, "XLSX", tmp_path))["2 Products"].values
    assert (first[0].startswith("The refresh failed. This result is from 20"), header) == (True, ("product", "total"))
    offline = open_offline(new_tab, complaints, saved(page, "HTML", tmp_path))
    expect(offline.locator(".notice")).to_have_text(first[0])


def test_a_big_number_reads_the_same_in_the_page_and_in_its_export(team, new_tab, complaints, tmp_path):
    written = {
        "2026": "2026",
        "-1234567.125": "-1,234,567.13",
        "9999.999": "10,000",
        "12.5": "12.50",
        "0": "0",
        "0.000012345": "0.0000123",
        "9007199254740993": "9,007,199,254,740,993",
    }
    queries = {f"Card {at}": f"SELECT {value} AS n" for at, value in enumerate([*written, "NULL", "'007'"])}
    page = team.open("ann", f"/#{board_of(team, queries)}")
    click(page, "Export")
    for tab in (page, open_offline(new_tab, complaints, saved(page, "HTML", tmp_path))):
        expect(tab.locator(".big-number strong")).to_have_text(list(written.values()))
        expect(tab.locator("td")).to_have_text(["NULL", "007"])


def test_a_schedule_is_set_and_a_wrong_one_is_explained(team, complaints):
    page = team.open("ann", "/#/boards")
    click(page, "New board")
    submit(page, "Create", Title="Empty")
    expect(page.get_by_text("This board has no cards")).to_be_visible()
    click(page, "Schedule")
    dialog = page.get_by_role("dialog")
    dialog.get_by_role("textbox", name="Cron line").fill("on Mondays")
    click(dialog, "Save")
    expect(dialog.get_by_role("alert")).to_contain_text("five fields")
    assert "422" in complaints.pop()
    dialog.get_by_role("combobox").select_option("Mondays at 07:00")
    submit(page, "Save", Time_zone="Europe/Paris")
    expect(page.get_by_text("Next refresh")).to_be_visible()
    (board,) = team.ann.get("/boards")["boards"]
    assert (board["schedule"], board["timezone"]) == ("0 7 * * MON", "Europe/Paris")

    expect(team.open("bob", page.url).get_by_text("There is no such board")).to_be_visible()
    assert "404" in complaints.pop()


def test_a_parameter_narrows_the_cards_and_one_that_it_cannot_says_so(team, sales, new_tab, complaints, tmp_path):
    route = board_of(team, {"Total": TOTAL, "Fixed": "SELECT 5 AS n"}, shared_with=["bob"])
    ann = team.open("ann", f"/#{route}")
    click(ann, "Parameters")
    click(ann, "Add a parameter")
    submit(ann, "Save", Name="Product", Columns="sales.product", Default="tea")
    total = card(ann, "Total").locator(".big-number strong")
    expect(total).to_have_text("19,777")
    expect(card(ann, "Fixed")).to_contain_text("Product does not narrow this card.")

    bob = team.open("bob", f"/#{route}")
    bob.get_by_role("combobox", name="Product").fill("cups; pots")
    bob.keyboard.press("Enter")
    expect(card(bob, "Total").locator(".big-number strong")).to_have_text("300")
    click(bob, "Export")
    offline = open_offline(new_tab, complaints, saved(bob, "HTML", tmp_path))
    expect(offline.locator("header")).to_contain_text("Product: cups; pots · Under the rights of bob")
    expect(offline.locator(".notice").last).to_contain_text("Product does not narrow this card.")
    *_, entry, _ = openpyxl.load_workbook(saved(bob, "XLSX", tmp_path))["Contents"].values
    assert entry[5] == TOTAL
    assert "Only the rows that you may see were read of sales." in entry[4]

    ann.get_by_role("combobox", name="Product").fill("")
    click(ann, "Apply")
    expect(total).to_have_text("20,127")
    expect(ann.locator(".notice")).to_have_count(0)
    click(ann, "Reset")
    expect(total).to_have_text("19,777")


def test_a_reader_approves_a_cards_code_and_asks_about_a_card(serve_team, sales):
    team = serve_team(code_approval="always", sql_datasources_json=[{"name": "shop", "url": sales.url}])
    route = board_of(team, {"Total": TOTAL}, shared_with=["bob"])
    run = team.ann.execute(team.ann.new_session(), "import matplotlib.pyplot as plt\nplt.plot([1, 2]);")
    team.ann.post(f"{route}/cards", run_id=run["run_id"], title="Line")
    page = team.open("bob", f"/#{route}")
    click(card(page, "Line"), "Review")
    expect(page.get_by_role("dialog")).to_contain_text("plt.plot([1, 2])")
    submit(page, "Run it")
    expect(card(page, "Line").get_by_role("img", name="Line")).to_be_visible()

    click(card(page, "Total"), "Ask about this")
    expect(page.locator(".turn td")).to_have_text(["20127"])
    click(page, "Pin")
    submit(page, "Pin", Title_of_the_new_board="His own", Title_of_the_card="Copy")
    page.get_by_role("link", name="Open the board").click()
    expect(card(page, "Copy").locator(".big-number strong")).to_have_text("20,127")


def test_a_python_card_shows_a_printed_table_or_number_as_one(team, new_tab, complaints, tmp_path):
    route, session_id = board_of(team, {}), team.ann.new_session()
    grouped = 'print(query("SELECT * FROM sales").groupby("region")[["amount"]].sum())'
    cells = {"Table": grouped, "Both": f'{grouped}\nprint("in euros")', "Number": "print(12 * 1000)"}
    for title, cell in cells.items():
        team.ann.post(f"{route}/cards", run_id=team.ann.execute(session_id, cell)["run_id"], title=title)
    page = team.open("ann", f"/#{route}")
    click(page, "Export")
    for tab in (page, open_offline(new_tab, complaints, saved(page, "HTML", tmp_path))):
        table, both, number = (tab.locator(".tile").nth(at) for at in range(3))
        expect(table.locator("td:visible, pre:visible")).to_have_text(["North", "12300", "South", "7827"])
        expect(both.locator("pre:visible")).to_contain_text("in euros")
        expect(number.locator(".big-number")).to_have_text("12,000")

    click(page, "Close")
    click(card(page, "Both"), "Ask about this")
    expect(page.locator(".turn pre")).to_contain_text("in euros")


def test_a_wrong_answer_offers_no_pin_and_its_correction_is_pinned_under_its_question(team):
    page = team.open("ann")
    team.model.script(sql("SELECT COUNT(*) AS total FROM sales"), "There are 4.")
    ask_sql(page, "What is the total?")
    answer = page.locator(".turn").first
    click(answer, "This is wrong")
    expect(button(answer, "Pin")).to_be_hidden()
    click(answer, "Undo")
    expect(button(answer, "Pin")).to_be_visible()

    team.model.script("Add up the amounts.")
    click(answer, "Correct it")
    submit(page, "Save", The_right_SQL=f"{TOTAL};")
    expect(page.locator(".turn td").last).to_have_text("20127")
    page.reload()
    expect(answer).to_contain_text("Corrected.")
    click(page, "Pin")  # which fails unless there is just one
    submit(page, "Pin", Title_of_the_new_board="Totals")
    page.get_by_role("link", name="Open the board").click()
    expect(card(page, "What is the total?").locator(".big-number strong")).to_have_text("20,127")


def test_an_answer_that_cannot_be_pinned_says_why_and_leaves_no_board(team, complaints):
    session_id = team.ann.new_session()
    team.ann.execute(session_id, "print(1)")
    page = team.open("ann", f"/#/chat/{session_id}")
    click(page, "Pin")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Title of the new board").fill("Late")
    team.ann.call("DELETE", f"/sessions/{session_id}")
    click(dialog, "Pin")
    expect(dialog.get_by_role("alert")).to_contain_text("there is no run")
    assert "404" in complaints.pop()
    assert team.ann.get("/boards")["total"] == 0
