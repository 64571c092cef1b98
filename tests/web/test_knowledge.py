"""The Knowledge screens, as an admin of a team meets them."""

import json
import re

import pytest
from playwright.sync_api import expect

from tests.harness import sql
from tests.web.team import click

LOCALS = {"name": "locals", "sql": "SELECT * FROM customers WHERE city = 'New York'"}
LOANS = """
CREATE TABLE loans (id INTEGER PRIMARY KEY, "constructor" TEXT, risk_cd TEXT, amount REAL);
CREATE TABLE risks (id INTEGER PRIMARY KEY, status_cd TEXT);
CREATE TABLE branches (id INTEGER PRIMARY KEY, town TEXT);
INSERT INTO loans VALUES (1, 'a', 'HI', 5), (2, 'b', 'LO', 6), (3, 'c', 'LO', 7), (4, 'd', 'HI', 8);
"""


@pytest.fixture
def refusals(complaints):
    """The browser logs each request that is refused."""
    yield
    complaints[:] = [each for each in complaints if not re.search(r"status of 4(09|22)", each)]


def add(page, kind, **typed):
    click(page, "Add")
    form = page.get_by_role("dialog", name="Add an item")
    form.get_by_label("Kind").select_option(kind)
    for name, text in typed.items():
        form.locator(f"[name={name}]").fill(text)
    click(form, "Save")
    return form


def in_use(team):
    return [item["content"] for item in team.admin.get("/rag/items")["items"]]


def exported(page):
    with page.expect_download() as download:
        click(page, "Export")
    return download.value.path().read_bytes()


@pytest.mark.parametrize(
    ("kind", "about", "old", "new"),
    [
        ("definition", {"name": "locals"}, "SELECT 1 AS old", "SELECT 2 AS new"),
        ("column", {"name": "customers.city"}, "<b>Of birth</b>", "Of billing"),
        ("sql", {"question": "How many?"}, "SELECT 1", "SELECT 2"),
    ],
)
def test_replacing_is_asked_first_and_the_old_item_is_marked(team, refusals, kind, about, old, new):
    page = team.open("admin", "/#/knowledge/items")
    expect(add(page, kind, **about, content=old)).to_be_hidden()
    form, question = add(page, kind, **about, content=new), page.get_by_role("dialog", name="Replace it?")
    expect(question).to_contain_text(old)
    click(question, "Cancel")
    expect(form.locator("[name=content]")).to_have_value(new)
    assert in_use(team) == [old]

    click(form, "Save")
    click(question, "Replace")
    expect(form).to_be_hidden()
    assert in_use(team) == [new]
    page.get_by_label("Status").select_option("retired")
    for text in ("superseded", old, f"In use in its place: {new}"):
        expect(page.locator(".item")).to_contain_text(text)
    click(page, "Restore")
    expect(question).to_contain_text(new)


def test_a_pair_with_a_hint_keeps_its_question(team, refusals):
    team.admin.post("/rag/train", question="How many?", hint="In thousands.", sql="SELECT 7")
    page = team.open("admin", "/#/knowledge/items")
    click(page, "Edit")
    form = page.get_by_role("dialog")
    form.locator("[name=question]").fill("")
    click(form, "Save")
    expect(form.get_by_role("alert")).to_contain_text("Question: a pair with a hint needs one.")
    expect(form.locator("[name=question]")).to_be_focused()
    click(form, "Cancel")
    assert json.loads(exported(page))["question"] == "How many?"


def test_mistyped_ddl_is_refused_with_the_cause(team, refusals):
    page = team.open("admin", "/#/knowledge/items")
    form = add(page, "ddl", content="CREAT TABEL oops (((")
    expect(form.get_by_role("alert")).to_contain_text("This is not DDL: CREAT should be CREATE.")
    assert in_use(team) == []
    form.locator("[name=content]").fill("CREATE TABLE fine (a INT)")
    click(form, "Save")
    expect(page.locator(".item")).to_contain_text("CREATE TABLE fine")


def test_the_pairs_that_use_a_definition_are_named_first_and_the_export_imports(team):
    team.admin.post("/rag/train", definition=LOCALS, question="Who is <b>local</b>?", sql="SELECT name FROM locals")
    page = team.open("admin", "/#/knowledge/items")
    click(page.locator(".item", has_text="Definition"), "Delete")
    expect(page.get_by_role("dialog").get_by_role("listitem")).to_have_text("Question and SQL: Who is <b>local</b>?")
    click(page.get_by_role("dialog"), "Delete")
    expect(page.locator(".item")).to_have_count(1)
    file = {"name": "training.jsonl", "mimeType": "text/plain", "buffer": exported(page)}
    team.admin.post("/rag/clear", all=True)

    click(page, "Import")
    form = page.get_by_role("dialog", name="Import", exact=True)
    form.get_by_label("File").set_input_files(file)
    click(form, "Import")
    expect(page.get_by_role("dialog", name="Imported 1 item")).to_contain_text("Kept, but not used: Who is")
    assert in_use(team) == ["SELECT name FROM locals"]


def test_searching_the_schema_marks_the_column_and_shows_what_it_holds(serve_team, make_database):
    team = serve_team(sql_datasources_json=[{"name": "bank", "url": make_database("sqlite", LOANS).url}])
    team.admin.post("/rag/train", column={"name": "loans.risk_cd", "description": "How likely a default is."})
    team.admin.indexed()
    page = team.open("ann", "/#/knowledge/schema")
    search, rows = page.get_by_label("Find"), page.locator(".schema tbody tr")
    for typed in ("risk_cd", "Risk cd", "loans.risk_cd", '"loans"."risk_cd"', "default", "défault likely", "hi"):
        search.fill("")
        expect(page.locator(".schema")).to_have_count(3)
        search.fill(typed)
        expect(rows).to_have_count(1)
        expect(rows.locator("mark")).to_have_text("risk_cd")
        expect(rows.locator(".values .tag")).to_have_text(["HI", "LO"])
    click(page, "Show all 4 columns")
    expect(rows).to_have_count(4)
    search.fill("branches")
    expect(rows).to_have_text([re.compile("^id"), re.compile("^town")])
    expect(page.locator("mark")).to_have_count(0)


@pytest.mark.parametrize("profile", ["small", "capable"])
def test_trying_a_question_shows_all_that_the_model_is_told(serve_team, make_database, profile):
    sources = [{"name": "bank", "url": make_database("sqlite", LOANS).url}]
    team = serve_team(sql_datasources_json=sources, model_profile=profile)
    column = {"name": "loans.risk_cd", "description": "How likely a default is."}
    team.admin.post("/rag/train", column=column, relationship="loans.id = risks.id", documentation="Mondays are shut.")
    team.admin.indexed()
    page = team.open("ann", "/#/knowledge/retrieval")
    page.get_by_label("Question", exact=True).fill("Which loans are HI?")
    click(page, "Retrieve")
    for text in ("How likely a default is.", "REFERENCES risks(id)", "Mondays are shut."):
        expect(page.locator(".told")).to_contain_text(text)
    expect(page.locator(".item")).to_contain_text("Mondays are shut.")

    team.model.script(sql("SELECT id FROM loans WHERE risk_cd = 'HI'"))
    team.ann.post("/sql/generate_sql", question="Which loans are HI?")
    prompt = team.server.prompt(0)
    assert [line for line in page.locator(".told").inner_text().splitlines() if line not in prompt] == []


def test_a_form_is_refused_in_plain_words(team, refusals):
    page = team.open("admin", "/#/knowledge/items")
    for kind, typed, words in [
        ("definition", {"name": "active customers", "content": "SELECT 1"}, "Name: must be one word of up to 63"),
        ("definition", {"name": "customers", "content": "SELECT 1"}, "Name: shop already has a table"),
        ("metric", {"name": "1st", "content": " "}, "not start with a digit. Expression: must not be blank."),
        ("metric", {"name": "heads", "filter": "id = 1", "content": "COUNT(*)"}, "Table: required with filter."),
        ("sql", {"question": "Who?", "content": " "}, "SQL: must not be blank."),
        ("unique_key", {"content": "customers.id, active_customers.id"}, "Unique key: its columns must be in one"),
        ("accepted_values", {"name": " ", "content": "'a'"}, "Name: must not be blank."),
    ]:
        form = add(page, kind, **typed)
        expect(form.get_by_role("alert")).to_contain_text(words)
        assert not re.search(r"\w\.\w+:|_\w+:|pattern", form.get_by_role("alert").inner_text())
        click(form, "Cancel")
