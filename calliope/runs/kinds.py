"""What an agent, a request to one, and a tool are."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, Protocol

import pandas as pd
from langchain_core.messages import AnyMessage
from langgraph.graph import MessagesState, StateGraph
from langgraph.pregel import Pregel

from calliope.core.agents import LATEST_MESSAGES
from calliope.core.errors import CalliopeError
from calliope.core.principal import Principal

Graph = Pregel[Any, Any, Any, Any]
# A registered name, a graph, or a function from text to text.
AgentLike = str | Graph | StateGraph[Any, Any, Any, Any] | Callable[..., Any]
Request = str | Sequence[AnyMessage]
# Whom to ask, what, and a name for the step.
Errand = tuple[AgentLike, Request, str | None]
Arguments = dict[str, Any]
# Given a tool's name and arguments: True allows, False or a reason refuses, and None asks a person.
Policy = Callable[[str, Arguments], bool | str | None]
# True for a person, a policy, or an agent.
Approver = bool | Policy | str | Graph | None


class RunState(MessagesState):
    routed_to: NotRequired[str]  # the agent that the router chose


@dataclass(frozen=True)
class Agent:
    name: str
    graph: Graph
    description: str
    n_latest_messages: int | None = LATEST_MESSAGES
    routed: bool = True
    stored: bool = False


class AgentCatalog(Protocol):
    """The agents that a user can run: those registered in code, and those that they stored."""

    def names(self, principal: Principal) -> list[str]: ...

    def runnable(self, principal: Principal) -> Mapping[str, Agent]: ...


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]  # a JSON schema
    check: Callable[[Arguments], Arguments]  # gives them as they will be used, or raises InvalidInput
    run: Callable[[Any, Arguments], Any]  # given the run's Context
    approval: Approver = None
    sequential: bool = False
    timeout_seconds: float | None = None
    is_agent: bool = False
    source: object = None  # the function or LangChain tool that it was made of

    @property
    def for_model(self) -> dict[str, Any]:
        described = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": described}


def requests_of(items: "Iterable[Any] | pd.DataFrame") -> Sequence[str]:
    """A request for each item. A DataFrame's row becomes a JSON object."""
    if isinstance(items, str):
        raise CalliopeError("invalid_workflow", "ask_each takes a list or a DataFrame. For one text, use ask.")
    if isinstance(items, pd.DataFrame):
        is_new = items.index.names != [None] and set(items.columns).isdisjoint(items.index.names)
        items = items.reset_index(drop=not is_new)
        items = json.loads(items.to_json(orient="records", date_format="iso", double_precision=15))
    return [each if isinstance(each, str) else json.dumps(each, ensure_ascii=False, default=str) for each in items]
