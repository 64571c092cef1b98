from datetime import datetime, timedelta, timezone

import httpx
import pandas as pd
import pytest

from calliope import Client, NotFound
from calliope.core.errors import ModelError
from calliope.core.principal import LOCAL_USER, Principal
from calliope.runs import subscriptions
from calliope.store.history import HistoryFilter, HistoryStore
from calliope.store.storage import open_storage
from tests.harness import Gate, sql

pytestmark = pytest.mark.every_store


@pytest.fixture
def past(server):
    """Three runs, each in its own session: a query, a plain answer, and a failure."""
    server.model.script(
        sql('SELECT city FROM customers WHERE id = (SELECT MIN(id) FROM "order" WHERE "unit price" > 0)'),
        "Été: 10% off\0.",
        ModelError("down", "Kaput."),
    )
    asked = server.post("/sql/ask", question='Where is "unit_price" C:\\paid?')
    said = server.chat("Any 10 percent on unit price, ΟΔΟΣ?", agent="chat")
    failed = server.ended(server.post("/sql/ask", question="And now?", background=True)["run_id"])
    return [asked, said, failed]


def found(server, past, kind, **wanted):
    """Which of the runs have something in the list."""
    page = server.get(f"/{kind}", **wanted)
    assert page["total"] == len(page[kind])
    ids = [run["run_id"] for run in past]
    return sorted({ids.index(each["run_id"]) for each in page[kind]})


def test_every_list_is_filtered_by_agent_status_time_and_text(server, past):
    second = datetime.fromisoformat(past[1]["created_at"])
    elsewhere = second.astimezone(timezone(timedelta(hours=-7))).isoformat()
    cases = [
        ({}, [0, 1, 2]),
        ({"agent": "sql"}, [0, 2]),
        ({"agent": "nobody"}, []),
        ({"status": "failed"}, [2]),
        ({"agent": "chat", "status": "failed"}, []),
        ({"session_id": past[1]["session_id"]}, [1]),
        ({"since": elsewhere}, [1, 2]),
        ({"until": second.replace(tzinfo=None).isoformat()}, [0]),
        ({"since": "2000-01-01"}, [0, 1, 2]),
        ({"text": "éTÉ"}, [1]),
        ({"text": "οδος"}, [1]),
        ({"text": "é: 10%"}, [1]),
        ({"text": "10%price"}, []),
        ({"text": "UNIT_PRICE"}, [0]),
        ({"text": '" c:\\PAID?'}, [0]),
        ({"text": ".*"}, []),
        ({"text": "parent_id"}, []),
    ]
    for kind in ("runs", "steps", "messages"):
        assert [(wanted, found(server, past, kind, **wanted)) for wanted, _ in cases] == cases, kind
    for kind in ("runs", "steps"):
        assert (found(server, past, kind, text="from CUSTOMERS"), found(server, past, kind, text="kaput")) == ([0], [2])
        server.get(f"/{kind}", text="\0")

    for bad in ({"since": "soon"}, {"until": "0001-01-01T00:00+10:00"}, {"status": "x"}, {"text": "x" * 501}):
        assert next(iter(bad)) in server.error(422, "GET", "/steps", params=bad)["message"]
    server.error(404, "GET", "/messages", params={"session_id": "absent"})
    server.error(404, "GET", "/runs/absent/steps")


def test_lists_are_paged_and_those_of_a_run_or_a_session_take_the_filters(server, past):
    steps = server.get("/steps")["steps"]
    assert [step["id"] for step in steps] == [step["id"] for run in past for step in run["steps"]]
    assert server.get("/steps", limit=2, offset=3) == {"steps": steps[3:5], "total": len(steps)}
    assert [run["message"] for run in server.get("/runs", limit=1)["runs"]] == ["And now?"]

    path = f"/runs/{past[2]['run_id']}/steps"
    assert "generate_sql" in [step["name"] for step in server.get(path, status="failed")["steps"]]
    server.model.script(sql("SELECT 1"))
    retried = server.post(f"/runs/{past[2]['run_id']}/retry")
    assert server.get(path, status="failed")["total"] == 0
    assert server.get(path, status="completed")["total"] == len(retried["steps"])

    session = past[1]["session_id"]
    server.post("/sql/run_sql", sql="SELECT 5", session_id=session)
    turn = server.get(f"/sessions/{session}/messages", agent="sql")["messages"]
    assert [(each["role"], each["status"]) for each in turn] == [("user", None), ("assistant", None)]


def test_another_principal_finds_nothing(server, past):
    server.stop()
    with open_storage(server.settings) as storage:
        store = HistoryStore(storage.sessions)
        for find in (store.runs, store.steps, store.messages):
            assert find(LOCAL_USER, HistoryFilter())[1] > 0
            assert find(Principal("other"), HistoryFilter()) == ([], 0)


def test_the_client_gives_dataframes_whose_types_do_not_depend_on_the_rows(server, past):
    with Client(server.url) as client:
        runs = client.history("runs", agent="sql", since=timedelta(days=1))
        assert list(runs.status) == ["failed", "completed"]
        assert (runs.error[0], pd.isna(runs.error[1])) == ("Kaput.", True)
        assert runs.created_at[1] == pd.Timestamp(past[0]["created_at"])
        assert list(client.history(until=runs.created_at[0], agent="sql").run_id) == [past[0]["run_id"]]

        steps = client.history("steps", session_id=past[0]["session_id"])
        assert steps.input_tokens.sum() == runs.input_tokens[1] == past[0]["usage"]["input_tokens"] > 0
        assert isinstance(steps.input[0], dict)
        for kind in ("runs", "steps", "messages"):
            assert client.history(kind, agent="nobody").dtypes.equals(client.history(kind).dtypes)
        with pytest.raises(ValueError, match="runs, steps or messages"):
            client.history("sessions")


def test_a_subscription_goes_on_across_runs_resumes_and_ends_with_the_session(server):
    def until_done(events):
        heard = [next(events)]
        while heard[-1].type != "done":
            heard.append(next(events))
        return heard

    session = server.new_session()
    with Client(server.url, session_id=session) as client:
        events = client.session_events()
        server.model.script("One.", "Elsewhere.", gate := Gate("Two."))
        server.chat("First", agent="chat", session_id=session)
        server.chat("Other", agent="chat")
        first = until_done(events)
        run = server.chat("Second", agent="chat", session_id=session, background=True)
        started = next(events)
        gate.opened.set()
        second = [started, *until_done(events)]

        assert [each[-1].data["answer"] for each in (first, second)] == ["One.", "Two."]
        assert second == list(client.events(run["run_id"]))
        assert until_done(client.session_events(after=first[-1].id, only_new=True)) == second
        client.delete_session()
        assert list(events) == []
        with pytest.raises(NotFound):
            next(client.session_events(session))


def test_an_idle_subscription_has_heartbeats_and_ends_when_the_server_stops(server, past, monkeypatch):
    monkeypatch.setattr(subscriptions, "HEARTBEAT_SECONDS", 0)
    url = f"{server.url}/api/sessions/{past[0]['session_id']}/events?only_new=true"
    with httpx.stream("GET", url, trust_env=False, timeout=60) as response:
        lines = filter(None, response.iter_lines())
        assert [next(lines), next(lines)] == [": open", ": waiting"]
        server.stop()
        assert set(lines) <= {": waiting"}
