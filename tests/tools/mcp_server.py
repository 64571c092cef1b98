"""A small real MCP server: on stdio, or with a port as its argument, on loopback HTTP."""

import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

# An entry of MCP_SERVERS_JSON that starts it.
STDIO = {"command": sys.executable, "args": ["-P", __file__]}


def build():
    server = MCPServer("test", log_level="ERROR")
    arrived = []

    @server.tool()
    def add(a: int, b: int) -> int:
        """Adds two numbers."""
        return a + b

    @server.tool(structured_output=False)
    def shout(text: str):
        """Gives the text in capitals."""
        return text.upper()

    @server.tool()
    def fail() -> str:
        """Fails, and is careless with its key."""
        print(f"my key is {os.environ.get('KEY')}", file=sys.stderr, flush=True)
        raise ToolError(f"the key {os.environ.get('KEY')} was refused")

    @server.tool()
    async def meet(count: int) -> int:
        """Returns only once that many calls are in flight."""
        arrived.append(None)
        while len(arrived) < count:
            await anyio.sleep(0.01)
        return len(arrived)

    @server.tool()
    async def hang(marker: str) -> None:
        """Never returns. The file `marker` says whether it has started or was stopped."""
        try:
            Path(marker).write_text("started")
            await anyio.sleep_forever()
        finally:
            Path(marker).write_text("stopped")

    @server.tool()
    def about(context: Context) -> dict[str, int | str | None]:
        """Gives its process id, and the request's Authorization header."""
        request = context.request_context.request
        return {"pid": os.getpid(), "authorization": request and request.headers.get("authorization")}

    @server.tool()
    def crash() -> None:
        """Ends the server."""
        os._exit(1)

    for name in os.environ.get("MORE_TOOLS", "").split():
        server.add_tool(lambda name=name: name, name=name)
    return server


if __name__ == "__main__":
    if sys.argv[1:]:
        build().run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
    else:
        build().run()
