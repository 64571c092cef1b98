import builtins
import inspect
import keyword
import re
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from langchain_core.language_models import BaseChatModel

from calliope.core.agents import LATEST_MESSAGES, NAME_PATTERN
from calliope.core.errors import StartupError
from calliope.runs.delegation import as_graph
from calliope.runs.kinds import Agent, AgentLike, Approver, Tool
from calliope.runs.toolmaking import tools_of
from calliope.sandbox.guest.names import MODULES
from calliope.sandbox.guest.tools import NAMES

# The router's own nodes and replies.
RESERVED_AGENTS = {"router", "chat"}
# A tool is a function in every cell, where it must hide nothing.
_RESERVED_TOOLS = {*NAMES, *MODULES, *keyword.kwlist, *dir(builtins)}
# The last is kept because EMBEDDING_MODEL is another setting.
_RESERVED_PROVIDERS = {"auto", "ollama", "gemini", "embedded", "openai", "anthropic", "embedding"}


class Registry:
    """Handed to `register(registry)` in `config.py`."""

    def __init__(self) -> None:
        self.agents: dict[str, Agent] = {}
        self.tools: dict[str, Tool] = {}
        self.providers: dict[str, Callable[[str], BaseChatModel]] = {}

    def add_agent(
        self,
        name: str,
        graph: AgentLike,
        *,
        description: str,
        n_latest_messages: int | None = LATEST_MESSAGES,
        routed: bool = True,
    ) -> None:
        """Registers an agent, which the router offers by `description`. It takes `{"messages"}`, and adds an answer."""
        _check_name("add_agent", name, RESERVED_AGENTS | self.agents.keys() | self.tools.keys())
        if n_latest_messages is not None and n_latest_messages < 1:
            raise StartupError("add_agent: n_latest_messages must be 1 or more, or None for all")
        self.agents[name] = Agent(name, as_graph(graph), " ".join(description.split()), n_latest_messages, routed)

    def add_tool(
        self,
        tool: Any,
        *,
        approval: Approver = None,
        name: str | None = None,
        sequential: bool = False,
        timeout_seconds: float | None = None,
    ) -> None:
        """Registers a typed function, each public method of an object, or a LangChain tool."""
        if inspect.iscoroutinefunction(approval):
            raise StartupError("add_tool: a policy must be a plain function, not an async one")
        made = tools_of(tool)
        if name and len(made) > 1:
            raise StartupError("add_tool: name is for one tool, and this object has several methods")
        for each in made:
            named = name or each.name
            _check_name("add_tool", named, RESERVED_AGENTS | self.agents.keys() | self.tools.keys())
            if named in _RESERVED_TOOLS:
                raise StartupError(f"add_tool: {named!r} already means something in a cell. Pass another as name=")
            self.tools[named] = replace(
                each, name=named, approval=approval, sequential=sequential, timeout_seconds=timeout_seconds
            )

    def add_provider(self, name: str, factory: Callable[[str], BaseChatModel]) -> None:
        """Registers a model provider: `LLM_PROVIDER=<name>` calls `factory` with the value of `<NAME>_MODEL`."""
        _check_name("add_provider", name, _RESERVED_PROVIDERS | self.providers.keys())
        self.providers[name] = factory

    def check(self) -> None:
        """Refuses an approver that names no agent. It runs last, since a name may be used before it is registered."""
        for tool in self.tools.values():
            if isinstance(tool.approval, str) and tool.approval not in self.agents:
                raise StartupError(
                    f"add_tool: {tool.name!r} is to be approved by {tool.approval!r}, which is no registered agent. "
                    "For a person, pass approval=True"
                )


def _check_name(call: str, name: str, taken: set[str]) -> None:
    if not re.fullmatch(NAME_PATTERN, name):
        raise StartupError(f"{call}: {name!r} must start with a letter, and hold only 64 letters, digits, _ and -")
    if name.lower() in {each.lower() for each in taken}:
        raise StartupError(f"{call}: the name {name!r} is taken or reserved")
