import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from langchain_core.language_models import BaseChatModel
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from calliope.core.errors import StartupError

Graph = Pregel[Any, Any, Any, Any]

# The router's own nodes and replies.
_RESERVED_AGENTS = {"router", "chat"}
# The last three are kept for providers to come, and because EMBEDDING_MODEL is another setting.
_RESERVED_PROVIDERS = {"auto", "ollama", "gemini", "embedded", "openai", "anthropic", "embedding"}


@dataclass(frozen=True)
class Agent:
    name: str
    graph: Graph
    description: str


class Registry:
    """Handed to `register(registry)` in `config.py`."""

    def __init__(self) -> None:
        self.agents: dict[str, Agent] = {}
        self.providers: dict[str, Callable[[str], BaseChatModel]] = {}

    def add_agent(self, name: str, graph: Graph | StateGraph[Any, Any, Any, Any], *, description: str) -> None:
        """The graph's input is `{"messages"}` and its last message is the answer. The router reads `description`."""
        _check_name("add_agent", name, _RESERVED_AGENTS | self.agents.keys())
        self.agents[name] = Agent(name, graph.compile() if isinstance(graph, StateGraph) else graph, description)

    def add_provider(self, name: str, factory: Callable[[str], BaseChatModel]) -> None:
        """`LLM_PROVIDER=<name>` then calls `factory` with the value of `<NAME>_MODEL`."""
        _check_name("add_provider", name, _RESERVED_PROVIDERS | self.providers.keys())
        self.providers[name] = factory


def _check_name(call: str, name: str, taken: set[str]) -> None:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        raise StartupError(f"{call}: {name!r} must start with a letter, and hold only letters, digits, _ and -")
    if name.lower() in {each.lower() for each in taken}:
        raise StartupError(f"{call}: the name {name!r} is taken or reserved")
