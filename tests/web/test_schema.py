import json

import pytest
from playwright.sync_api import expect

from tests.vets import MARKUP, clinic
from tests.web.test_page import click


@pytest.fixture
def server(serve, make_database):
    return serve(**clinic(make_database, hide=["invoices", "visits_backup"]))


def test_a_new_datasource_offers_questions_and_shows_its_profiles_metrics_and_drafts(server, page):
    metric = {"name": "takings", "description": MARKUP, "table": "visits", "expression": "SUM(fee)"}
    server.post("/rag/train", metric=metric)
    server.indexed()
    page.goto("/")
    expect(page.get_by_role("button", name="Show takings by month in 2021")).to_be_visible()

    page.goto("/#/knowledge/schema")
    metrics, pets, visits = (page.locator(".schema").nth(at) for at in range(3))
    metrics.locator("summary").click()
    for card, texts in (
        (metrics, [MARKUP, "SUM(fee)"]),
        (pets, ["4 rows", "One row for each id", MARKUP, "25% NULL", "JSON keyschipdiet"]),
        (visits, ["refers to pets (inferred from the data)", "2021-03-04 to 2022-01-20", "vaccinationsurgery"]),
    ):
        for text in texts:
            expect(card).to_contain_text(text)

    of_pets = {"id": "A number.", "name": MARKUP, "species": "Its kind.", "owner_phone": "A fax.", "extras": "More."}
    of_visits = dict.fromkeys(["id", "pet_id", "seen_on", "reason", "fee"], "Of a visit.")
    server.model.script(*(json.dumps({"table": "A row.", "columns": each}) for each in (of_pets, of_visits)))
    click(page, "Draft all descriptions")
    expect(visits).to_contain_text("6 drafts")
    click(visits, "Reject all")
    expect(visits.locator(".draft")).to_have_count(0)
    click(pets.locator(".draft", has_text="A fax."), "Reject")
    expect(pets).to_contain_text("5 drafts")
    click(pets.locator(".draft", has_text=MARKUP), "Confirm")
    expect(pets).to_contain_text("4 drafts")
    click(pets.locator(".draft", has_text="Its kind."), "Edit")
    page.get_by_label("Description").fill("Cat or dog.")
    click(page.get_by_role("dialog"), "Confirm")
    expect(pets).to_contain_text("3 drafts")
    click(pets, "Confirm all")
    expect(page.locator(".draft")).to_have_count(0)
    expect(pets).to_contain_text("Cat or dog.")
    stored = {
        (each["content"], each["status"]) for each in server.get("/rag/items")["items"] if each["kind"] != "metric"
    }
    assert stored == {(text, "active") for text in ("A row.", "A number.", MARKUP, "Cat or dog.", "More.")}


class TestWithTwoDatasources:
    @pytest.fixture
    def server(self, serve, make_database, shop_db):
        sources = [{"name": "shop", "url": f"sqlite:///{shop_db}"}, *clinic(make_database)["sql_datasources_json"]]
        return serve(sql_datasources_json=sources)

    def test_an_offered_question_goes_to_its_own(self, server, page):
        server.post("/rag/train", question="How many are there?", sql="SELECT COUNT(*) FROM pets", datasource="vets")
        server.indexed()
        page.goto("/")
        page.get_by_label("Follow-ups").uncheck()
        with page.expect_request("**/api/chat") as sent:
            click(page, "How many are there?")
        assert sent.value.post_data_json["datasource"] == "vets"
        expect(page.get_by_role("cell", name="4", exact=True)).to_be_visible()
