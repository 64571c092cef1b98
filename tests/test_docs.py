import re

from calliope import Client
from calliope.core.settings import ROLES, Settings
from tests.support import ROOT


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_every_setting_is_documented():
    per_role = re.compile(rf"\w+_({'|'.join(ROLES)})_model")
    names = [name.upper() for name in Settings.model_fields if not per_role.fullmatch(name)]
    assert [name for name in names if f"`{name}`" not in read("docs/settings.md")] == []


def test_every_route_is_documented(server):
    documented = re.sub(r"<\w+>", "<>", read("docs/api.md") + read("docs/training.md"))
    routes = [re.sub(r"\{\w+\}", "<>", path) for path in server.get("/openapi.json")["paths"]]
    assert [route for route in routes if f"{route}`" not in documented] == []


def test_every_method_of_the_client_is_documented():
    methods = [name for name in dir(Client) if not name.startswith("_") and name != "close"]
    assert [name for name in methods if not re.search(rf"[`.]{name}[`(]", read("docs/notebooks.md"))] == []


def anchors_of(page):
    prose = re.sub(r"(?s)```.*?```", "", read(page))
    return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", prose)}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


def test_every_link_leads_to_a_page_and_its_heading():
    pages = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.ipynb")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([^):]+)\)", read(page))]
    assert links
    assert [(page.name, link) for page, link in links if not leads_somewhere(page, link)] == []


def test_every_source_path_exists():
    mention = re.compile(r"`([\w/]+/\w+\.(?:py|jinja))`")
    paths = [path for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")] for path in mention.findall(read(page))]
    assert paths
    assert [path for path in paths if not any(ROOT.glob(path)) and not any(ROOT.glob(f"calliope/**/{path}"))] == []
