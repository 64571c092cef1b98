"""All the tools that can be named: the built-in ones, the deployer's, and those of MCP servers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from calliope.agents.sql.tool_queries import run_checked
from calliope.core.settings import Settings
from calliope.runs.context import Context
from calliope.runs.kinds import Tool
from calliope.runs.results import QueryResult
from calliope.runs.toolmaking import of_function, of_remote
from calliope.tools import search as web
from calliope.tools.mcp import McpServers

_Value = str | int | float | bool | None
_Params = dict[str, _Value | list[_Value]] | None


def query(sql: str, context: Context, datasource: str | None = None, params: _Params = None) -> QueryResult:
    """Runs one SELECT on the database, and gives the first rows."""
    return run_checked(context, sql, context.readable(datasource), params)


def own_query(sql: str, context: Context, datasource: str | None = None, params: _Params = None) -> QueryResult:
    """What `query` is in the user's own cell: it runs as written."""
    return QueryResult(context.execute_sql(sql, context.readable(datasource).name, params).table_id)


def search(
    query: Annotated[str, Field(min_length=1, max_length=500)],
    context: Context,
    max_results: Annotated[int, Field(ge=1, le=50)] = 5,
) -> Any:
    """Searches the web, and gives each result's title, url and snippet."""
    return web.search(query, max_results, context.resources.settings)


def has_network(settings: Settings) -> bool:
    return settings.network_tools != "off" and not settings.offline


class Toolbox:
    def __init__(self, settings: Settings, registered: Mapping[str, Tool], servers: McpServers) -> None:
        built_in = [_without(of_function(query), "params")]
        if has_network(settings):
            built_in.append(
                replace(_without(of_function(search), "max_results"), approval=settings.network_tools == "ask")
            )
        self._own = {tool.name: tool for tool in built_in} | dict(registered)
        self._servers = servers

    def __call__(self) -> Mapping[str, Tool]:
        return self._own | {each.name: of_remote(each) for each in self._servers.tools() if each.name not in self._own}


def _without(tool: Tool, parameter: str) -> Tool:
    """Leaves a parameter that only cells need out of what a model is shown."""
    shown = {name: schema for name, schema in tool.parameters["properties"].items() if name != parameter}
    return replace(tool, parameters=tool.parameters | {"properties": shown})
