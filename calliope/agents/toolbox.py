"""All the tools that can be named: the built-in ones, the deployer's, and those of MCP servers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from calliope.agents.codeact.tools import has_network
from calliope.core.settings import Settings
from calliope.runs.context import Context
from calliope.runs.kinds import Tool
from calliope.runs.results import rows_of
from calliope.runs.toolmaking import of_function, of_remote
from calliope.tools import search as web
from calliope.tools.mcp import McpServers


def query(sql: str, context: Context, datasource: str | None = None) -> str:
    """Runs one SELECT on the database, and gives the first rows."""
    return rows_of(context, context.execute_for_agent(sql, datasource, None).table_id)


def search(query: Annotated[str, Field(min_length=1, max_length=500)], context: Context) -> Any:
    """Searches the web, and gives each result's title, url and snippet."""
    return web.search(query, 5, context.resources.settings)


class Toolbox:
    def __init__(self, settings: Settings, registered: Mapping[str, Tool], servers: McpServers) -> None:
        built_in = [of_function(query)]
        if has_network(settings):
            built_in.append(replace(of_function(search), approval=settings.network_tools == "ask"))
        self._own = {tool.name: tool for tool in built_in} | dict(registered)
        self._servers = servers

    def __call__(self) -> Mapping[str, Tool]:
        return self._own | {each.name: of_remote(each) for each in self._servers.tools() if each.name not in self._own}
