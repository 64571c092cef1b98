import re

from calliope import Client
from calliope.core.settings import ROLES, Settings
from tests.support import ROOT


def read(name):
    return (ROOT / name).read_text(encoding="utf-8")


def test_every_setting_is_documented():
    per_role = re.compile(rf"(ollama|gemini|embedded|openai|anthropic)_({'|'.join(ROLES)})_model")
    names = [name.upper() for name in Settings.model_fields if not per_role.fullmatch(name)]
    assert [name for name in names if f"`{name}`" not in read("docs/settings.md")] == []


def test_every_route_is_documented(server):
    documented = re.sub(r"<\w+>", "<>", read("docs/api.md") + read("docs/training.md"))
    routes = [re.sub(r"\{\w+\}", "<>", path) for path in server.get("/openapi.json")["paths"]]
    assert [route for route in routes if f"{route}`" not in documented] == []


def test_every_method_of_the_client_is_documented():
    methods = [name for name in dir(Client) if not name.startswith("_") and name != "close"]
    assert [name for name in methods if not re.search(rf"[`.]{name}[`(]", read("docs/notebooks.md"))] == []


def test_every_link_between_pages_leads_somewhere():
    pages = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]
    links = [page.parent / link for page in pages for link in re.findall(r"\]\(([^):#]+)[)#]", read(page))]
    assert links
    assert [link for link in links if not link.exists()] == []
