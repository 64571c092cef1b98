"""What an agent and a tool are, once they are registered."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from langchain_core.messages import AnyMessage
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from calliope.core.agents import LATEST_MESSAGES
from calliope.core.principal import Principal

if TYPE_CHECKING:
    from calliope.runs.context import Context

Graph = Pregel[Any, Any, Any, Any]
# A registered name, a graph, or a function from text to text.
AgentLike = str | Graph | StateGraph[Any, Any, Any, Any] | Callable[..., Any]
Request = str | Sequence[AnyMessage]
Arguments = dict[str, Any]
# Given a tool's name and arguments: True allows, False or a reason refuses, and None asks a person.
Policy = Callable[[str, Arguments], bool | str | None]
# True for a person, a policy, or an agent.
Approver = bool | Policy | str | Graph | None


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
    run: Callable[["Context", Arguments], Any]
    approval: Approver = None
    sequential: bool = False
    timeout_seconds: float | None = None
    is_agent: bool = False
    source: object = None  # the function or LangChain tool that it was made of

    @property
    def for_model(self) -> dict[str, Any]:
        described = {"name": self.name, "description": self.description, "parameters": self.parameters}
        return {"type": "function", "function": described}
