"""No test here looks up a real name, or connects to anything but its own server."""

import gzip
import io
import json
import socket
import ssl

import httpx
import pytest
import trustme
from ddgs.ddgs import DDGS
from ddgs.exceptions import DDGSException

from calliope.core.cancel import CancelToken
from calliope.core.errors import CalliopeError, Forbidden, InvalidInput, TooLarge, Unavailable
from calliope.tools.download import checked_addresses, download
from calliope.tools.search import search
from tests.sandbox.sessions import make_settings
from tests.tools.web import web_server

CSV = b"a\n1\n"
HOSTS = {"files.test": ["127.0.0.1"], "other.test": ["127.0.0.1"]}


@pytest.fixture
def fetch(tmp_path):
    def fetch(url, resolver=HOSTS.__getitem__, **settings):
        body, settings = io.BytesIO(), {"download_allowed_networks": "127.0.0.1"} | settings
        return download(
            url, body, make_settings(tmp_path, "auto", **settings), CancelToken(), resolver
        ), body.getvalue()

    return fetch


@pytest.mark.parametrize(
    "address",
    [
        *("127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.0.9", "100.64.0.1", "0.0.0.0", "224.0.0.1"),
        *("::1", "::", "fd00::1", "fe80::1", "fec0::1", "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::a00:1"),
    ],
)
def test_a_name_with_any_private_address_is_refused(tmp_path, address):
    """This check opens no connection."""
    settings, url = make_settings(tmp_path, "auto"), httpx.URL("http://files.test/")
    assert len(checked_addresses(url, settings, lambda _: ["1.2.3.4", "2a00::1"])) == 2
    with pytest.raises(Forbidden):
        checked_addresses(url, settings, lambda _: ["1.2.3.4", address])


def test_loopback_is_refused_unless_it_is_allowed(fetch, web):
    with pytest.raises(Forbidden):
        fetch(f"http://files.test:{web.server_port}/a.csv", download_allowed_networks=[])
    assert web.seen == []


def test_it_connects_to_the_address_that_it_checked_and_follows_redirects(fetch, web):
    port, looked_up = web.server_port, []
    web.pages["/old"] = 302, {"Location": f"http://other.test:{port}/export"}, b""
    web.pages["/export"] = 200, {"Content-Type": "text/csv; charset=utf-8"}, CSV
    resolver = lambda host: looked_up.append(host) or HOSTS[host]  # noqa: E731
    assert fetch(f"http://files.test:{port}/old", resolver) == ("export.csv", CSV)
    assert looked_up == ["files.test", "other.test"]
    assert web.seen == [(f"files.test:{port}", "/old"), (f"other.test:{port}", "/export")]


def test_each_redirect_is_checked(fetch, web):
    def resolver(host):
        return {"files.test": ["127.0.0.1"], "inner.test": ["::1"]}[host]

    for target, message in [
        (f"http://inner.test:{web.server_port}/", "public"),
        ("ftp://x/", "http"),
        ("/", "5 times"),
    ]:
        web.pages["/"] = 302, {"Location": target}, b""
        with pytest.raises(CalliopeError, match=message):
            fetch(f"http://files.test:{web.server_port}/", resolver)


def test_a_certificate_is_checked_against_the_name(fetch, tmp_path, monkeypatch):
    authority, tls = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("files.test").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with web_server(tls) as web:
        web.pages["/x"] = 200, {"Content-Disposition": "attachment; filename*=UTF-8''K%C3%B6ln.csv"}, CSV
        assert fetch(f"https://files.test:{web.server_port}/x") == ("Köln.csv", CSV)
        with pytest.raises(Unavailable, match="CERTIFICATE"):
            fetch(f"https://other.test:{web.server_port}/x")


@pytest.mark.parametrize(
    "page",
    [
        ({"Content-Length": "9999999"}, b""),
        ({}, bytes(2 << 20)),
        ({"Content-Encoding": "gzip"}, gzip.compress(bytes(2 << 20))),
    ],
    ids=["declared", "undeclared", "compressed"],
)
def test_a_file_past_the_limit_is_refused(fetch, web, page):
    web.pages["/a"] = 200, *page
    with pytest.raises(TooLarge):
        fetch(f"http://files.test:{web.server_port}/a", max_upload_mb=1)


def test_failures_are_explained(fetch, web):
    def offline(host):
        raise socket.gaierror("no such name")

    with pytest.raises(Unavailable, match="online"):
        fetch("http://files.test/", offline)
    with pytest.raises(Unavailable, match="404"):
        fetch(f"http://files.test:{web.server_port}/absent")
    for url in ("file:///a.csv", "files.test/a.csv", "http://files.test:x/"):
        with pytest.raises(InvalidInput):
            fetch(url, offline)


def test_searxng_is_searched_when_it_is_set(tmp_path, web):
    settings = make_settings(tmp_path, "auto", searxng_url=web.url)
    with pytest.raises(Unavailable, match=r"search\.formats"):
        search("tea", 1, settings)
    web.pages["/search"] = 200, {}, json.dumps({"results": [{"title": "T", "url": "u", "content": "c"}] * 3}).encode()
    assert search("tea & cake", 1, settings) == [{"title": "T", "url": "u", "snippet": "c"}]
    assert web.seen[-1][1] == "/search?q=tea+%26+cake&format=json"


def test_the_keyless_client_is_the_default_and_says_when_it_is_offline(tmp_path, monkeypatch):
    from ddgs.results import TextResult

    class Engine:
        name = provider = "test"
        online = True

        def search(self, query, **_):
            if not self.online:
                raise DDGSException("no route")
            return [TextResult(title="T", href="http://files.test/", body=query)]

    monkeypatch.setattr(DDGS, "_get_engines", lambda *_: [Engine()])
    settings = make_settings(tmp_path, "auto")
    assert search("tea", 3, settings) == [{"title": "T", "url": "http://files.test/", "snippet": "tea"}]
    Engine.online = False
    with pytest.raises(Unavailable, match="offline"):
        search("tea", 3, settings)
