import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import missing

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        missing("Chromium is not installed")
    with sync_playwright() as playwright:
        # No name resolves, so neither the page nor the browser can reach another host.
        alone = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
        yield playwright.chromium.launch(executable_path=chromium, args=alone)


@pytest.fixture
def complaints():
    """Console errors and requests to other origins. A test takes out those that it expects."""
    heard = []
    yield heard
    assert heard == []


@pytest.fixture
def page(browser, server, complaints):
    with browser.new_context(base_url=server.url, viewport={"width": 1280, "height": 860}) as context:
        opened, own = context.new_page(), (f"{server.url}/", f"blob:{server.url}/", "data:")
        opened.on("console", lambda message: message.type == "error" and complaints.append(message.text))
        opened.on("pageerror", lambda error: complaints.append(error.stack))
        opened.on("request", lambda request: request.url.startswith(own) or complaints.append(request.url))
        yield opened
