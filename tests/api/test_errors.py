import re
import socket
import sqlite3
from urllib.parse import urlsplit

import pytest

from tests.harness import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """Shared, because no request here changes anything."""
    folder = tmp_path_factory.mktemp("errors")
    sqlite3.connect(folder / "empty.db").close()
    server = Server(
        None,
        {
            "data_dir": folder / "data",
            "embedding_provider": "none",
            "cors_origins": "http://localhost:8888/",
            "max_upload_mb": 0.01,
            "sql_datasources_json": [{"name": "shop", "url": f"sqlite:///{folder}/empty.db"}],
        },
    )
    yield server
    assert server.get("/runs")["total"] == 0
    server.stop()


@pytest.mark.parametrize(
    ("path", "body", "named"),
    [
        ("/chat", {}, "message"),
        ("/chat", {"message": " \n"}, "message"),
        ("/chat", {"message": 5}, "message"),
        ("/chat", {"message": "x", "stream": "yes"}, "stream"),
        ("/chat", {"mesage": "x"}, "mesage"),
        ("/chat", ["x"], "body"),
        ("/sql/run_sql", {"sql": "SELECT 1", "max_rows": -1}, "max_rows"),
        ("/sql/run_sql", {"sql": "SELECT :a", "params": {"a": {"b": 1}}}, "params"),
        ("/sql/rewrite_question", {"question": "x"}, "previous"),
        ("/rag/train", {}, "documentation"),
        ("/rag/train", {"question": "x"}, "sql"),
        ("/rag/train", {"items": [{"documentation": "x"}, {"ddl": 1}]}, "items.1.ddl"),
        ("/rag/clear", {}, "datasource"),
        ("/rag/clear", {"all": False}, "datasource"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_body_names_the_field(server, path, body, named):
    assert named in server.error(422, "POST", path, json=body)["message"]


@pytest.mark.parametrize(
    "content",
    [b'{"message": ', b"message=hi", b'{"message": "\\ud800"}', b'{"message": "\xff"}', b'{"a": NaN}'],
    ids=lambda value: str(value)[:20],
)
def test_malformed_json(server, content):
    assert server.error(400, "POST", "/chat", content=content)["code"] == "invalid_json"


@pytest.mark.parametrize("query", ["limit=many", "limit=-1", "offset=" + "9" * 30, "limt=1"])
def test_a_bad_query_string_names_the_field(server, query):
    assert query.partition("=")[0] in server.error(422, "GET", f"/sessions?{query}")["message"]


@pytest.mark.parametrize("field", ["session_id", "agent", "datasource"])
def test_an_unknown_name_in_the_body(server, field):
    assert server.error(404, "POST", "/chat", json={"message": "x", field: "nope"})["message"].startswith(field)


def test_every_route_with_an_unknown_id_is_404(server):
    bodies = {
        "execute": {"json": {"code": "1"}},
        "messages": {"json": {"content": "x"}},
        "approve": {"json": {"approval_id": "x", "approved": True}},
        "feedback": {"json": {"correct": True}},
        "drafts": {"json": {"table": "x"}},
        "files": {"files": {"file": ("a.csv", b"a\n1\n")}},
        "{session_id}": {"json": {"title": "x"}},
    }
    routes = [
        (m, path) for path, methods in server.get("/openapi.json")["paths"].items() if "{" in path for m in methods
    ]
    assert len(routes) > 20
    for method, path in routes:
        content = bodies.get(path.rpartition("/")[2], {})
        error = server.error(404, method, path.removeprefix("/api").translate({123: None, 125: None}), **content)
        assert error["code"].endswith("_not_found"), (method, path)


def test_an_unknown_route_or_method(server):
    assert "/api/docs" in server.error(404, "GET", "/nope")["message"]
    assert "POST" in server.error(405, "GET", "/chat")["message"]


@pytest.mark.parametrize("host", ["evil.example", "localhost.evil.example:8484", "127.0.0.1.evil.example", "[bad"])
def test_a_foreign_host_is_refused(server, host):
    assert server.error(403, "GET", "/health", headers={"Host": host})["code"] == "host_not_allowed"


@pytest.mark.parametrize("origin", ["https://evil.example", "null", "http://localhost:9999", "http://localhost:88889"])
def test_a_page_from_elsewhere_cannot_run_code(server, origin):
    session = server.new_session()
    request = {"content": b'{"code": "print(1)"}', "headers": {"Origin": origin, "Content-Type": "text/plain"}}
    assert server.error(403, "POST", f"/sessions/{session}/execute", **request)["code"] == "origin_not_allowed"
    assert "Access-Control-Allow-Origin" not in server.http.get("/health", headers={"Origin": origin}).headers


def test_listed_origins_and_the_servers_own_are_let_in(server):
    preflight = {"Origin": "http://localhost:8888", "Access-Control-Request-Method": "POST"}
    assert server.http.options("/chat", headers=preflight).headers["Access-Control-Allow-Origin"] == preflight["Origin"]
    assert server.call("GET", "/health", headers={"Origin": server.url})["version"]
    assert server.call("GET", "/health", headers={"Host": "localhost:1234"})["version"]


def test_an_upload_past_the_limit(server):
    files = {"file": ("big.csv", b"a\n" * 20_000)}
    assert (
        "MAX_UPLOAD_MB" in server.error(413, "POST", f"/sessions/{server.new_session()}/files", files=files)["message"]
    )


def test_a_huge_body_is_refused_before_it_is_sent(server):
    address = urlsplit(server.url)
    with socket.create_connection((address.hostname, address.port), timeout=30) as connection:
        connection.sendall(b"POST /api/chat HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99999999999\r\n\r\n")
        reply = connection.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.1 413")
    assert b'{"error": {"code": "too_large"' in reply


def test_the_api_reference_is_whole_and_loads_nothing_from_elsewhere(server):
    spec = server.http.get("/openapi.json")
    schemas = spec.json()["components"]["schemas"]
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', spec.text)) <= set(schemas)
    assets = re.findall(r'(?:src|href)="([^"]+)"', server.http.get("/docs", follow_redirects=True).text)
    assert assets
    for asset in assets:
        assert asset.startswith("/api/docs/")
        assert server.http.get(server.url + asset).status_code == 200
