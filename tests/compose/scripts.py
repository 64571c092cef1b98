"""Scripted replies for agents that call tools, or that work at the same time."""

import json

from langchain_core.messages import AIMessage, ToolMessage

from calliope.core.ids import new_id


def call(name, /, **arguments):
    return calls((name, arguments))


def calls(*pairs):
    return AIMessage("", tool_calls=[{"id": new_id(), "name": name, "args": arguments} for name, arguments in pairs])


def by_request(replies):
    """Where the order of calls is open: the reply of the first key that the last message holds, for each key."""

    def reply(messages):
        found = next(each for words, each in replies.items() if words in messages[-1].text)
        if isinstance(found, Exception):
            raise found
        return json.dumps(found) if isinstance(found, dict) else found

    return [reply] * len(replies)


def results(server, number=-1):
    return [message.text for message in server.model.calls[number] if isinstance(message, ToolMessage)]


def decide(server, run, approved=True, **more):
    approval = run["approvals"][0]["id"]
    return server.post(f"/runs/{run['run_id']}/approve", approval_id=approval, approved=approved, **more)


def retry(server, run):
    return server.post(f"/runs/{run['run_id']}/retry")


def steps(server, run):
    return server.get(f"/runs/{run['run_id']}/steps")["steps"]


def with_agent(graph, **options):
    return lambda registry: registry.add_agent("mine", graph, description="does my job", **options)
