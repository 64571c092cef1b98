from calliope.api.current import principal, services
from calliope.api.routes import Deleted, Routes
from calliope.core.agents import AgentDefinition, AgentInfo, ModelOptions, ToolInfo
from calliope.core.fields import Body, Page

blueprint = Routes("agents", __name__)


class ToolOptions(ModelOptions, Body):
    pass


class NewAgent(AgentDefinition, Body):
    tool_options: ToolOptions | None = None


@blueprint.get("/agents")
def list_agents(query: Page) -> tuple[list[AgentInfo], int]:
    """List the agents"""
    return query.of(services().agents.described(principal()))


@blueprint.post("/agents", status=201)
def save_agent(body: NewAgent) -> AgentInfo:
    """Store a named agent, in place of any of yours that has its name"""
    return services().agents.save(principal(), body)


@blueprint.get("/agents/<name>")
def get_agent(name: str) -> AgentInfo:
    """Get an agent"""
    return services().agents.get(principal(), name)


@blueprint.delete("/agents/<name>")
def delete_agent(name: str) -> Deleted:
    """Delete a stored agent; its sessions stay"""
    services().agents.delete(principal(), name)
    return Deleted()


@blueprint.get("/tools")
def list_tools(query: Page) -> tuple[list[ToolInfo], int]:
    """List the tools that an agent may name"""
    return query.of(services().agents.tools())


@blueprint.delete("/steps/cache")
def clear_cache() -> Deleted:
    """Forget the replies that your cached steps have kept"""
    services().agents.clear_cache(principal())
    return Deleted()
