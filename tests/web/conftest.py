import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import missing
from tests.web.team import DESKTOP, KEYS, Team

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        missing("Chromium is not installed")
    with sync_playwright() as playwright:
        # No name resolves, so neither the page nor the browser can reach another host.
        alone = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=chromium, args=[*alone, "--disable-gpu"])


@pytest.fixture
def complaints():
    """Console errors and requests to other origins. A test takes out those that it expects."""
    heard = []
    yield heard
    assert heard == []


@pytest.fixture
def new_tab(browser, complaints):
    """Opens a tab that shares nothing with the others, and whose complaints fail the test."""
    with ExitStack() as contexts:

        def open_tab(url, viewport=DESKTOP):
            # A spinner that turns would keep a processor busy.
            context = contexts.enter_context(
                browser.new_context(base_url=url, viewport=viewport, reduced_motion="reduce")
            )
            tab, own = context.new_page(), (f"{url}/", f"blob:{url}/", "data:")
            tab.on("console", lambda message: message.type == "error" and complaints.append(message.text))
            tab.on("pageerror", lambda error: complaints.append(error.stack))
            tab.on("request", lambda request: request.url.startswith(own) or complaints.append(request.url))
            return tab

        yield open_tab


@pytest.fixture
def page(server, new_tab):
    return new_tab(server.url)


@pytest.fixture
def serve_team(serve, new_tab):
    """Starts a server with keys, and gives its `Team`. Keyword arguments are settings."""
    shared = {"api_keys_json": KEYS, "code_approval": "auto"}
    with ExitStack() as stack:
        yield lambda **settings: Team(serve(**shared | settings), new_tab, stack)


@pytest.fixture
def team(serve_team):
    return serve_team()
