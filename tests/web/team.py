"""A server with API keys, and the people who use it: `admin`, and the users `ann` and `bob`."""

from playwright.sync_api import expect

from tests.harness import Api

DESKTOP, PHONE = {"width": 1280, "height": 860}, {"width": 390, "height": 800}


def key_of(user):
    return f"{user}-0123456789abcdef"


KEYS = [{"user": user, "key": key_of(user), "admin": user == "admin"} for user in ("admin", "ann", "bob")]


class Team:
    """`admin`, `ann` and `bob` call the API with their own keys. `open` gives one of them a browser tab."""

    def __init__(self, server, new_tab, stack):
        self.server, self.model, self._new_tab = server, server.model, new_tab
        server.http.headers["Authorization"] = f"Bearer {key_of('admin')}"
        self.admin, self.ann, self.bob = server, Api(server.url), Api(server.url)
        for user, api in (("ann", self.ann), ("bob", self.bob)):
            stack.enter_context(api.http).headers["Authorization"] = f"Bearer {key_of(user)}"

    def open(self, user, address="/", viewport=DESKTOP):
        """A tab at `address` in which `user` has entered their key. With None, nobody has."""
        tab = self._new_tab(self.server.url, viewport)
        if user:
            tab.add_init_script(f"sessionStorage['calliope-key'] ??= '{key_of(user)}'")
        tab.goto(address)
        return tab


def ask(page, question):
    expect(page.get_by_role("button", name="Send")).to_be_enabled()
    page.get_by_label("Question", exact=True).fill(question)
    page.keyboard.press("Enter")


def click(scope, name):
    scope.get_by_role("button", name=name, exact=True).click()


def ask_sql(page, question, *, followups=False):
    """Asks the SQL agent, so that the model is not called to route."""
    page.get_by_label("Agent").select_option("SQL")
    page.get_by_label("Follow-ups").set_checked(followups)
    ask(page, question)


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def forgive(complaints, status):
    """Takes the browser's notes of replies with this status out of the complaints. There must be some."""
    assert any(f"status of {status}" in each for each in complaints)
    complaints[:] = [each for each in complaints if f"status of {status}" not in each]
