"""Keeps a connection to an MCP server open. The SDK is asynchronous, so it runs on the background event loop."""

import asyncio
import logging
import math
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from typing import Any

import anyio
from mcp import Client, types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from calliope.core import background
from calliope.core.cancel import CancelToken
from calliope.core.errors import CalliopeError, Unavailable
from calliope.core.mcp_settings import McpServerSettings
from calliope.core.version import VERSION
from calliope.tools.mcp_transport import masked_sdk_logs, transport

log = logging.getLogger(__name__)

CONNECT_SECONDS = 120  # A launcher such as npx may first have to fetch the server.
RELIST_SECONDS = 15
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1, 60
_LOST = (ConnectionClosedError, SessionNotFoundError)


@contextmanager
def connections(
    configured: Mapping[str, McpServerSettings], tried: Mapping[str, threading.Event]
) -> Iterator[dict[str, "Connection"]]:
    """Sets a server's `tried` once the first attempt has ended, either way."""
    closing: Future[None] = Future()
    opened = {name: Connection(name, each, tried[name], closing) for name, each in configured.items()}

    async def keep_all_open() -> None:
        async with anyio.create_task_group() as tasks:
            for connection in opened.values():
                tasks.start_soon(connection.keep_open)
            await asyncio.wrap_future(closing)
            tasks.cancel_scope.cancel()

    with masked_sdk_logs(configured.values()):
        keeping = background.submit(keep_all_open())
        try:
            yield opened
        finally:
            closing.set_result(None)
            keeping.result()


class Connection:
    def __init__(self, name: str, settings: McpServerSettings, tried: threading.Event, closing: Future[None]) -> None:
        self.tools: list[types.Tool] = []
        self.health = {"status": "connecting"}
        self._name = name
        self._settings = settings
        self._closing = closing
        self._tried = tried
        self._client: Client | None = None
        self._lost = anyio.Event()
        self._wanted = anyio.Event()
        self._attempted = anyio.Event()

    def call(self, tool: str, arguments: dict[str, Any], cancel: CancelToken) -> Any:
        def check() -> None:
            cancel.raise_if_cancelled()
            if self._closing.done():
                raise self._unreachable("Calliope is stopping")

        check()
        result = background.wait(self._call(tool, arguments), check)  # If it is abandoned, the SDK tells the server.
        if result.is_error:
            raise self._failed(_text(result) or "It gave no reason.")
        return _value(result)

    async def keep_open(self) -> None:
        pause = FIRST_PAUSE_SECONDS
        while True:
            began = anyio.current_time()
            await self._hold()
            if anyio.current_time() - began > LONGEST_PAUSE_SECONDS:
                pause = FIRST_PAUSE_SECONDS
            with anyio.move_on_after(pause):
                await self._wanted.wait()
            pause = min(pause * 2, LONGEST_PAUSE_SECONDS)

    async def _hold(self) -> None:
        """Connects, and returns when that fails or the connection is lost."""
        us = types.Implementation(name="calliope", version=VERSION)
        self._lost, was_open = anyio.Event(), False
        try:
            with anyio.fail_after(CONNECT_SECONDS) as connecting:
                async with Client(transport(self._name, self._settings), client_info=us, cache=None) as client:
                    await self._list_tools(client)
                    connecting.deadline = math.inf
                    self._client, was_open = client, True
                    self._end_attempt()
                    async with anyio.create_task_group() as tasks:
                        tasks.start_soon(self._watch, client)
                        await self._lost.wait()
                        tasks.cancel_scope.cancel()
        except Exception as error:
            self._went_down(error)
            if not was_open:
                self._end_attempt()
        finally:
            self._client = None

    async def _watch(self, client: Client) -> None:
        """Listing finds new tools, and a server that has gone, in every version of the protocol."""
        while True:
            await anyio.sleep(RELIST_SECONDS)
            try:
                await self._list_tools(client)
            except _LOST as error:
                self._lose(client, error)
            except MCPError as error:  # It still answers, so the calls in flight go on.
                self._went_down(error)

    async def _list_tools(self, client: Client) -> None:
        page = await client.list_tools()
        listed = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            listed += page.tools
        wanted = self._settings.tools
        by_name = {tool.name: tool for tool in listed if wanted is None or tool.name in wanted}
        self.tools = list(by_name.values())
        absent = ", ".join(name for name in wanted or () if name not in by_name)
        self.health = {"status": "ok"} | ({"message": f"It has no tool named: {absent}."} if absent else {})

    async def _call(self, tool: str, arguments: dict[str, Any]) -> types.CallToolResult:
        if self._client is None:
            self._wanted.set()
            await self._attempted.wait()
        if (client := self._client) is None:
            raise Unavailable("mcp_unreachable", self.health.get("message", "The MCP server has gone."))
        try:
            return await client.call_tool(tool, arguments)
        except _LOST as error:
            # It is not sent again, as the server may have acted on it.
            self._lose(client, error)
            raise self._unreachable(_cause(error)) from None
        except Exception as error:
            raise self._failed(_cause(error)) from None

    def _lose(self, client: Client, error: Exception) -> None:
        if self._client is client:
            self._client = None
            self._went_down(error)
            self._lost.set()

    def _went_down(self, error: Exception) -> None:
        health = {"status": "error", "message": self._unreachable(_cause(error)).message}
        if health != self.health:
            log.warning("%s", health["message"])
        self.health = health

    def _end_attempt(self) -> None:
        self._tried.set()
        self._attempted.set()
        self._attempted, self._wanted = anyio.Event(), anyio.Event()

    def _unreachable(self, cause: str) -> Unavailable:
        return Unavailable(
            "mcp_unreachable",
            f"The MCP server {self._name!r} cannot be reached ({self._settings.masked(cause)}). "
            "Check that it runs, and its entry in MCP_SERVERS_JSON.",
        )

    def _failed(self, cause: str) -> CalliopeError:
        message = f"The tool of the MCP server {self._name!r} failed: {self._settings.masked(cause)}"
        return CalliopeError("tool_failed", message, status=502)


def _cause(error: BaseException) -> str:
    """Of other errors only the kind, as their text may quote part of a header or a URL."""
    match error:
        case BaseExceptionGroup():
            return _cause(error.exceptions[0])
        case MCPError():
            return error.error.message
        case OSError(strerror=str(reason)):
            return reason
        case _:
            return type(error).__name__


def _value(result: types.CallToolResult) -> Any:
    match result.structured_content:
        case None:
            return _text(result)
        case {"result": value, **others} if not others:  # how the SDKs wrap a value that is not an object
            return value
        case value:
            return value


def _text(result: types.CallToolResult) -> str:
    return "\n".join(map(_block_as_text, result.content))


def _block_as_text(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return text
        case types.ResourceLink():
            return str(block.uri)
        case _:
            return f"(The tool also gave content of the type {block.type}, which is left out.)"
