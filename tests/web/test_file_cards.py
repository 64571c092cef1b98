"""A file's card: where it stands, and how a misread is put right on it."""

import pytest
from playwright.sync_api import expect

from tests.ingest.files import workbook
from tests.web.team import PHONE, ask, click, forgive

BUDGET = "in USD thousands\n\nteam,due,amount\nNorth,03/04/2026,120\nSouth,05/06/2026,81\nTotal,,201\n"


@pytest.fixture
def tab(team):
    return team.open("ann")


def pick(tab, name, text):
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    tab.locator(".composer input[type=file]").set_input_files(file)


def session_of(tab):
    return tab.url.rpartition("/")[2]


def files_of(team, tab):
    return {file["path"]: file for file in team.ann.get(f"/sessions/{session_of(tab)}/files")["files"]}


def test_cards_keep_their_place_after_a_reload_and_a_deleted_file_is_marked(team, tab):
    pick(tab, "budget.csv", BUDGET)
    expect(tab.locator(".upload")).to_contain_text("in USD thousands")
    tab.get_by_label("Follow-ups").uncheck()
    team.model.script("chat", "Hello to you.")
    ask(tab, "Hello")
    expect(tab.get_by_text("Hello to you.")).to_be_visible()
    pick(tab, "old.csv", "n\n1\n")
    expect(tab.locator(".upload").last).to_contain_text("old · 1 row")
    click(tab, "Files")
    click(tab, "Delete old.csv")
    click(tab, "Delete")
    for _ in range(2):
        shown = ["in USD thousands", "Hello", "Hello to you.", "old.csvDeleted"]
        expect(tab.locator(".turns > *")).to_contain_text(shown)
        expect(tab.locator(".upload").last.locator("button, details")).to_have_count(0)
        tab.reload()


def test_a_doubt_is_settled_on_the_card_after_a_preview(team):
    pick(tab := team.open("ann", viewport=PHONE), "budget.csv", BUDGET)
    preview = tab.get_by_role("group", name="Preview")
    tab.get_by_label("Order of dates").select_option("Month first")
    expect(preview.get_by_role("cell", name="2026-03-04")).to_be_visible()
    click(preview, "Cancel")
    expect(tab.get_by_label("Order of dates")).to_have_value("")
    tab.get_by_label("Order of dates").select_option("Day first")
    tab.get_by_label("Totals and footnotes").select_option("Keep as data")
    expect(preview).to_contain_text("3 rows, 3 columns (it has 2 rows now)")
    assert files_of(team, tab)["budget.csv"]["options"] == {}
    assert tab.evaluate("document.querySelector('.scroller').scrollWidth") == PHONE["width"]
    click(preview, "Read it this way")
    for _ in range(2):
        expect(tab.locator(".upload")).to_contain_text("Totals and footnotes: Keep as data · Order of dates: Day first")
        expect(preview).to_be_hidden()
        tab.reload()
    assert team.ann.execute(session_of(tab), "print(budget.due[0].month, len(budget))")["stdout"] == "4 3\n"

    tab.get_by_text("Read it another way").click()
    tab.get_by_label("Totals and footnotes").select_option("Automatic")
    click(preview, "Read it this way")
    expect(preview).to_be_hidden()
    assert files_of(team, tab)["budget.csv"]["options"] == {"day_first": True}


def test_a_doubt_about_columns_is_a_tick_and_a_bad_option_loses_nothing(team, tab, complaints):
    pick(tab, "codes.csv", "zip,n\n007,1\n012,2\n")
    tab.get_by_label("Read these as numbers").check()
    tab.get_by_text("Read it another way").click()
    expect(tab.get_by_label("Columns to read as numbers")).to_have_value("zip")
    for typed, cause in (("99", "Row 99 is blank or past the end. Set “Header row”."), ("top", "Header row: ")):
        tab.get_by_label("Header row").fill(typed)
        tab.keyboard.press("Enter")
        expect(tab.get_by_role("alert")).to_contain_text(cause)
        assert "422" in complaints.pop()
    assert files_of(team, tab)["codes.csv"]["tables"][0]["rows"] == [["007", 1], ["012", 2]]
    tab.get_by_label("Header row").fill("")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("cell", name="12", exact=True)).to_be_visible()


def test_doubts_that_bend_a_sum_stand_out_and_are_settled_for_their_own_sheet(team, tab, complaints):
    costs = [["team", "item", "cost"], ["North", "a", 1], [None, "b", 5], ["South", "c", 20], [None, "d", 7]]
    book = workbook({"Costs": costs, "Result": [["line", "amount"], ["Rent", 2], ["Net profit", 9]]})
    tab.locator(".composer input[type=file]").set_input_files({"name": "book.xlsx", "mimeType": "", "buffer": book})
    expect(tab.locator(".upload .notice")).to_contain_text(["Empty cells in 'team'", "3 ('Net profit')"])
    tab.get_by_text("Read it another way").click()
    tab.get_by_label("Rows to leave out").fill("2-3")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("group", name="Preview")).to_contain_text("Rows to leave out: '2-3' is not a row's number")
    forgive(complaints, 422)
    click(tab, "Cancel")
    tab.get_by_label("Repeat each label").check()
    tab.get_by_label("Leave these rows out").check()
    click(tab, "Read it this way")
    expect(tab.locator(".upload .notice")).to_have_count(0)
    filled = [["North", "a", 1], ["North", "b", 5], ["South", "c", 20], ["South", "d", 7]]
    assert [table["rows"] for table in files_of(team, tab)["book.xlsx"]["tables"]] == [filled, [["Rent", 2]]]


def test_a_refused_file_keeps_its_card_and_is_read_again(team, tab, complaints):
    pick(tab, "pipes.csv", 'item,n\n"6 inch pipe,1\nvalve,2\n')
    for _ in range(2):
        expect(tab.get_by_label("Quotes")).to_be_visible()
        expect(tab.locator(".upload").get_by_role("alert")).to_contain_text("set “Quotes” to “Ordinary text”")
        tab.reload()
    assert "422" in complaints.pop()
    tab.get_by_label("Quotes").select_option("Ordinary text")
    click(tab, "Read it this way")
    expect(tab.get_by_role("alert")).to_have_count(0)
    assert files_of(team, tab)["pipes.csv"]["tables"][0]["rows"] == [['"6 inch pipe', 1], ["valve", 2]]


def test_a_name_that_exists_is_asked_about(team, tab):
    cards = tab.locator(".upload")
    pick(tab, "a.csv", "n\n1\n")
    expect(cards).to_contain_text("1 row")
    for number, answer in enumerate(("Cancel", "Keep both", "Replace"), start=2):
        pick(tab, "a.csv", f"n\n{number}\n")
        click(tab.get_by_role("dialog", name="Replace a.csv?"), answer)
    for _ in range(2):
        expect(cards).to_contain_text(["a.csvReplaced", "a_2 · 1 row", "a · 1 row"])
        tab.reload()
    rows = {path: file["tables"][0]["rows"] for path, file in files_of(team, tab).items()}
    assert rows == {"a.csv": [[4]], "a (2).csv": [[3]]}


def test_a_dropped_folder_keeps_its_subfolders_names(team, tab, tmp_path):
    for name in ("2025/sales.csv", "2026/sales.csv", "2026/.hidden.csv"):
        (file := tmp_path / "shop" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("n\n1\n")
    expect(tab.get_by_role("button", name="Send")).to_be_enabled()
    # Only the browser itself can drop a real folder.
    browser, data = tab.context.new_cdp_session(tab), {"items": [], "files": [str(tmp_path / "shop")]}
    for step in ("dragEnter", "dragOver", "drop"):
        browser.send(
            "Input.dispatchDragEvent", {"type": step, "x": 700, "y": 400, "data": data | {"dragOperationsMask": 1}}
        )
    expect(tab.locator(".upload h3")).to_have_text(["shop/2025/sales.csv", "shop/2026/sales.csv"])
    expect(tab.locator(".upload summary code")).to_have_text(["sales_2025", "sales_2026"])
