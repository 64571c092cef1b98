import pytest

from calliope.compose import agent
from calliope.core.errors import ModelError
from tests.compose.scripts import call, decide, with_agent
from tests.harness import Gate

LOOK = {"sql": "SELECT 1"}


@pytest.fixture
def heard():
    return []


@pytest.fixture
def looping(serve, heard):
    def start(**options):
        def hook(name):
            return lambda loop: heard.append((name, loop.iteration, getattr(loop.error, "code", None)))

        hooks = {name: hook(name) for name in ("before_run", "before_iteration", "after_iteration", "finalizer")}
        return serve(with_agent(agent(tools=["query"], **hooks | options)))

    return start


def test_each_hook_runs_once_in_its_place_even_across_a_pause(looping, heard):
    server = looping()
    server.model.script(call("query", **LOOK), "Done.")
    decide(server, server.chat("Go", agent="mine", require_approval=True))
    assert [each[:2] for each in heard] == [
        ("before_run", 0),
        ("before_iteration", 1),
        ("after_iteration", 1),
        ("before_iteration", 2),
        ("after_iteration", 2),
        ("finalizer", 2),
    ]


def test_at_the_limit_the_model_must_answer(looping):
    server = looping(max_iterations=2)
    server.model.script(call("query", **LOOK), call("query", **LOOK), "So far.")
    run = server.chat("Go", agent="mine")
    assert (run["answer"], [each["code"] for each in run["warnings"]]) == ("So far.", ["iteration_limit"])
    assert ["tools" in each for each in server.model.options] == [True, True, False]


def test_a_hook_that_always_adds_a_message_stops_at_the_limit(looping):
    server = looping(max_iterations=2, after_iteration=lambda loop: loop.add_message("More."))
    server.model.script("One.", "Two.")
    assert server.chat("Go", agent="mine")["answer"] == "Two."


@pytest.mark.parametrize(("given", "replies", "answer"), [("Enough.", [], "Enough."), (None, ["Mine."], "Mine.")])
def test_a_hook_can_stop(looping, given, replies, answer):
    server = looping(after_iteration=lambda loop: loop.stop(given))
    server.model.script(call("query", **LOOK), *replies)
    run = server.chat("Go", agent="mine")
    assert (run["answer"], run["warnings"]) == (answer, [])


def test_the_finalizer_runs_on_failure_and_on_cancel(looping, heard):
    server = looping()
    server.model.script(ModelError("model_failed", "x"), gate := Gate("Late."), call("query", **LOOK))
    server.error(502, "POST", "/chat", json={"message": "Go", "agent": "mine"})
    working = server.chat("Go", agent="mine", background=True)
    assert gate.reached.wait(60)
    server.post(f"/runs/{working['run_id']}/cancel")
    gate.opened.set()
    paused = server.chat("Go", agent="mine", require_approval=True)
    server.post(f"/runs/{paused['run_id']}/cancel")
    assert [code for name, _, code in heard if name == "finalizer"] == ["model_failed", "cancelled", "cancelled"]
