from playwright.sync_api import expect

from tests.web.test_page import ask, click


def test_a_wrong_answer_is_set_aside_and_restored(server, page):
    server.post("/rag/train", question="How many?", sql="SELECT 7")
    page.goto("/")
    ask(page, "How many?")
    click(page, "This is wrong")
    click(page, "Undo")
    expect(page.get_by_role("button", name="This is wrong")).to_be_visible()
    assert server.get("/rag/items", status="active")["total"] == 1

    click(page, "This is wrong")
    page.get_by_role("link", name="See Knowledge").click()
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
