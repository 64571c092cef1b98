"""The agents and tools that a user can call: the deployer's, and the agents that the user stored."""

from collections.abc import Mapping
from functools import lru_cache

from calliope.compose.registry import RESERVED_AGENTS
from calliope.compose.tool_agent import agent
from calliope.compose.tool_calls import unknown_tool
from calliope.core.agents import AgentDefinition, AgentInfo, ToolInfo
from calliope.core.errors import Conflict, NotFound, TooMany
from calliope.core.principal import Principal
from calliope.runs.context import Resources
from calliope.runs.kinds import Agent
from calliope.runs.output import schema_of
from calliope.store.agents import AgentStore

MOST_STORED = 200


class Agents:
    def __init__(self, resources: Resources, store: AgentStore) -> None:
        self._resources = resources
        self._store = store

    def runnable(self, principal: Principal) -> Mapping[str, Agent]:
        stored = {each.name: _build(each.model_dump_json()) for each in self._stored(principal)}
        return {**self._resources.agents, **stored}

    def names(self, principal: Principal) -> list[str]:
        return [each.name for each in self.described(principal)]

    def described(self, principal: Principal) -> list[AgentInfo]:
        coded = [
            AgentInfo(
                name=each.name,
                description=each.description,
                n_latest_messages=each.n_latest_messages,
                routed=each.routed,
                stored=False,
            )
            for each in self._resources.agents.values()
        ]
        return coded + [AgentInfo(**each.model_dump(), stored=True) for each in self._stored(principal)]

    def get(self, principal: Principal, name: str) -> AgentInfo:
        for each in self.described(principal):
            if each.name == name:
                return each
        raise NotFound("agent_not_found", f"There is no agent named {name[:80]!r}.")

    def save(self, principal: Principal, definition: AgentDefinition) -> AgentInfo:
        """Replaces the user's own agent of that name."""
        tools = list(self._resources.tools())
        others = [each.name for each in self._stored(principal) if each.name != definition.name]
        known = [*tools, *self._resources.agents, *others]
        if definition.name.lower() in {name.lower() for name in (*known, *RESERVED_AGENTS, "sql")}:
            raise Conflict("name_taken", f"name: {definition.name!r} is the name of a tool or of another agent.")
        if len(others) >= MOST_STORED:
            raise TooMany("too_many_agents", f"You have {MOST_STORED} agents already. Delete one first.")
        for name in definition.tools:
            if name not in (*known, definition.name):
                raise unknown_tool(name, known)
        for options in (definition, definition.tool_options):
            if options and options.model is not None:
                self._resources.models.check_offered(options.model)
        if definition.response_format is not None:
            schema_of(definition.response_format)
        self._store.save(principal, definition)
        return self.get(principal, definition.name)

    def delete(self, principal: Principal, name: str) -> None:
        if not self.get(principal, name).stored:
            raise Conflict("agent_is_code", f"{name!r} is built in or comes from config.py, so it cannot be deleted.")
        if users := [each.name for each in self._stored(principal) if name in each.tools and each.name != name]:
            raise Conflict("agent_in_use", f"{name!r} is a tool of {', '.join(users)}. Change or delete that first.")
        self._store.delete(principal, name)

    def tools(self) -> list[ToolInfo]:
        return [
            ToolInfo(
                name=tool.name,
                description=tool.description,
                parameters=tool.parameters,
                needs_approval=tool.approval not in (None, False),
                sequential=tool.sequential,
            )
            for tool in self._resources.tools().values()
        ]

    def clear_cache(self, principal: Principal) -> None:
        self._resources.replies.clear(principal)

    def _stored(self, principal: Principal) -> list[AgentDefinition]:
        """One whose name the deployer has since taken is kept, but hidden."""
        return [each for each in self._store.owned(principal) if each.name not in self._resources.agents]


@lru_cache(maxsize=1024)
def _build(definition_json: str) -> Agent:
    made = AgentDefinition.model_validate_json(definition_json)
    graph = agent(**made.model_dump(exclude={"description", "n_latest_messages", "routed"}, exclude_none=True))
    description = " ".join(made.description.split())
    return Agent(made.name, graph, description, made.n_latest_messages, made.routed, stored=True)
