"""The tools of the MCP servers in MCP_SERVERS_JSON."""

import hashlib
import re
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

from calliope.core.cancel import CancelToken
from calliope.core.settings import Settings

if TYPE_CHECKING:
    from calliope.tools.mcp_connection import Connection

FIRST_CONNECTION_SECONDS = 20
LONGEST_NAME = 64  # what providers accept


@dataclass(frozen=True)
class RemoteTool:
    name: str
    description: str
    schema: dict[str, Any]
    needs_approval: bool
    call: Callable[[dict[str, Any], CancelToken], Any] = field(repr=False, compare=False)


class McpServers:
    def __init__(self, settings: Settings) -> None:
        self._configured = settings.mcp_servers_json
        self._connections: dict[str, Connection] = {}
        self._tried = {name: threading.Event() for name in self._configured}
        self._stack = ExitStack()
        self._opening: Future[None] | None = None
        self._patient_until = 0.0

    def start(self) -> None:
        """Returns at once: even the SDK, which is slow to import, is loaded in the background."""
        if self._configured and not self._opening:
            self._patient_until = time.monotonic() + FIRST_CONNECTION_SECONDS
            self._opening = self._stack.enter_context(ThreadPoolExecutor(1, "mcp-start")).submit(self._open)

    def close(self) -> None:
        self._patient_until = 0
        with self._stack:
            if self._opening:
                self._opening.result()

    def health(self) -> dict[str, dict[str, str]]:
        """A status is `connecting`, `ok` or `error`."""
        opened = self._connections
        return {name: opened[name].health if name in opened else {"status": "connecting"} for name in self._configured}

    def tools(self) -> list[RemoteTool]:
        """A server that has gone down keeps its tools, so that a call can say what is wrong, or reconnect."""
        for tried in self._tried.values():
            tried.wait(max(0, self._patient_until - time.monotonic()))
        offered = [(server, tool) for server, connection in self._connections.items() for tool in connection.tools]
        uses = Counter(_identifier(server, tool.name) for server, tool in offered)
        return [
            RemoteTool(
                name=_unique_name(server, tool.name, uses),
                description=tool.description or tool.title or tool.name,
                schema=tool.input_schema,
                needs_approval=self._configured[server].approval,
                call=partial(self._connections[server].call, tool.name),
            )
            for server, tool in offered
        ]

    def _open(self) -> None:
        from calliope.tools.mcp_connection import connections

        self._connections = self._stack.enter_context(connections(self._configured, self._tried))


def _identifier(server: str, tool: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", f"{server}_{tool}", flags=re.ASCII)


def _unique_name(server: str, tool: str, uses: Counter[str]) -> str:
    """A hash and not a number, so that a name which an agent has stored never comes to mean another tool."""
    name = _identifier(server, tool)
    if len(name) <= LONGEST_NAME and uses[name] == 1:
        return name
    suffix = "_" + hashlib.sha256(ascii((server, tool)).encode()).hexdigest()[:8]
    return name[: LONGEST_NAME - len(suffix)] + suffix
