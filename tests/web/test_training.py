from playwright.sync_api import expect

from tests.web.test_page import ask, click


def test_a_wrong_answer_is_set_aside_and_restored(server, page):
    server.post("/rag/train", question="How many?", sql="SELECT 7")
    page.goto("/")
    page.get_by_label("Follow-ups").uncheck()
    ask(page, "How many?")
    click(page, "This is wrong")
    click(page, "Undo")
    expect(page.get_by_role("button", name="This is wrong")).to_be_visible()
    assert server.get("/rag/items", status="active")["total"] == 1

    click(page, "This is wrong")
    page.get_by_role("link", name="See what was sent").click()
    expect(page.locator(".review")).to_contain_text("Marked as wrong")
    page.get_by_role("link", name="Training").click()
    expect(page.locator(".item")).to_contain_text("marked wrong")
    click(page, "Restore")
    expect(page.locator(".item")).not_to_contain_text("pending")
    assert server.post("/sql/ask", question="How many?")["sql"] == "SELECT 7"


def test_an_import_replaces_its_earlier_version_or_stands_beside_a_namesake(server, page):
    server.post("/rag/train", source="/docs/notes.md", documentation="Dormant is 180 days.")
    page.goto("/#/knowledge/items")
    form, texts = page.get_by_role("dialog", name="Import", exact=True), page.locator(".item p")

    def choose(text):
        click(page, "Import")
        form.get_by_label("File").set_input_files({"name": "notes.md", "mimeType": "text/plain", "buffer": text})

    choose(b"Dormant is 90 days.")
    click(form, "Import")
    expect(page.get_by_text("Retired: Dormant is 180 days.")).to_be_visible()
    click(page.get_by_role("dialog", name="Imported 1 item"), "Close")
    choose(b"VAT is included.")
    form.get_by_label("Replaces").select_option(label="Nothing: it only shares the name")
    click(form, "Import")
    expect(texts).to_have_text(["Dormant is 90 days.", "VAT is included."])

    page.get_by_label("Status").select_option("retired")
    expect(texts).to_have_text(["Dormant is 180 days."])
    click(page, "Restore")
    expect(page.get_by_text("Nothing matches")).to_be_visible()
    assert server.get("/rag/items")["total"] == 3


def test_a_correction_becomes_a_rule_whose_conflict_is_settled_and_undone(server, page):
    server.post("/rag/train", question="How many?", sql="SELECT COUNT(*) FROM customers")
    server.post("/rag/train", documentation="<b>Staff</b> count as customers.")
    page.goto("/")
    page.get_by_label("Follow-ups").uncheck()
    ask(page, "How many?")
    click(page, "Correct it")
    page.get_by_label("What was wrong").fill("Not the staff")
    server.model.script("Staff are left out.")
    click(page, "Save")
    expect(page.locator(".rule")).to_contain_text("Staff are left out.")
    click(page, "Reword")
    page.get_by_label("The rule", exact=True).fill("<b>Staff</b> never count as customers.")
    click(page.get_by_role("dialog"), "Confirm")
    expect(page.locator(".rule")).to_contain_text("This rule is in use<b>Staff</b> never count")

    page.goto("/#/knowledge/conflicts")
    page.get_by_role("button", name="Retire this one").first.click()
    expect(page.get_by_text("No conflicts were found")).to_be_visible()
    page.get_by_role("link", name="History").click()
    click(page.locator(".change").filter(has_text="Retired: 1 item"), "Undo")
    expect(page.locator(".change").first).to_contain_text("Undid a change")
    assert server.get("/rag/conflicts")["total"] == 1


def test_a_metric_is_added_and_edited(server, page):
    page.goto("/#/knowledge/items")
    click(page, "Add")
    form = page.get_by_role("dialog")
    form.get_by_label("Kind").select_option("metric")
    typed = {"Name, such": "people", "Table (": "customers", "The rows that": "deleted = 0", "An aggregate": "COUNT(*)"}
    for label, text in typed.items():
        form.get_by_role("textbox", name=label).fill(text)
    click(form, "Save")
    click(page, "Edit")
    form.get_by_label("The rows that").fill("")
    click(form, "Save")
    expect(page.locator(".item")).not_to_contain_text("deleted")
    assert server.get("/rag/items")["items"][0]["details"] == {"table": "customers"}
    click(page, "History")
    expect(form.locator(".change").first).to_contain_text("deleted = 0")


def test_a_folder_is_imported_with_a_report(server, page, tmp_path):
    files = {
        "Wörterbuch.csv": "Tabelle;Spalte;Bedeutung\ncustomers;city;Rechnungsort\n",
        "saved/heads.sql": "SELECT COUNT(*) FROM customers",
        "saved/<b>old.sql": "SELECT total FROM customers",
    }
    for name, text in files.items():
        (path := tmp_path / "team" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
    page.goto("/#/knowledge/items")
    click(page, "Import")
    form = page.get_by_role("dialog", name="Import", exact=True)
    form.get_by_label("Or a folder").set_input_files(tmp_path / "team")
    click(form, "Import")
    report = page.get_by_role("dialog", name="Imported 2 items")
    expect(report).to_contain_text("Wörterbuch.csv: 1 column")
    expect(report).to_contain_text("Left out saved/<b>old.sql: The SQL does not run")
    assert sorted(server.get("/rag/sources")["sources"]) == ["team/Wörterbuch.csv", "team/saved/heads.sql"]
