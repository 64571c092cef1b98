"""How an MCP server is reached, with its secrets kept out of the log."""

import logging
import os
import threading
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from typing import Any, TextIO
from urllib.parse import urlsplit

import httpx2
from mcp.client.stdio import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from calliope.core.mcp_settings import McpServerSettings
from calliope.core.settings import is_loopback

log = logging.getLogger(__name__)

HTTP_SECONDS = 30
LONGEST_LOG_LINE = 100_000
_SDK_LOGGERS = ("mcp.client.stdio", "mcp.client.streamable_http", "httpx2")


@asynccontextmanager
async def transport(name: str, settings: McpServerSettings) -> AsyncIterator[Any]:
    async with AsyncExitStack() as stack:
        if settings.url:
            url = settings.url.get_secret_value()
            http = httpx2.AsyncClient(
                headers={header: value.get_secret_value() for header, value in settings.headers.items()},
                timeout=httpx2.Timeout(HTTP_SECONDS, read=None),  # The caller's token limits a call.
                trust_env=not is_loopback(urlsplit(url).hostname or ""),  # A proxy cannot reach our loopback.
            )
            opening = streamable_http_client(url, http_client=await stack.enter_async_context(http))
        else:
            command = StdioServerParameters(
                command=str(settings.command),
                args=[each.get_secret_value() for each in settings.args],
                env={variable: value.get_secret_value() for variable, value in settings.env.items()},
                cwd=settings.cwd and settings.cwd.expanduser(),
            )
            opening = stdio_client(command, stack.enter_context(_logged_stderr(name, settings)))
        yield await stack.enter_async_context(opening)


@contextmanager
def masked_sdk_logs(servers: Iterable[McpServerSettings]) -> Iterator[None]:
    """The SDK logs URLs, and whatever a server sent that it could not read."""

    def mask(record: logging.LogRecord) -> bool:
        text = record.getMessage() + (f" ({type(record.exc_info[1]).__name__})" if record.exc_info else "")
        for settings in servers:
            text = settings.masked(text)
        record.msg, record.args, record.exc_info = text, (), None
        return True

    with ExitStack() as stack:
        for logger in map(logging.getLogger, _SDK_LOGGERS):
            logger.addFilter(mask)
            stack.callback(logger.removeFilter, mask)
        yield


def _logged_stderr(name: str, settings: McpServerSettings) -> TextIO:
    reading, writing = os.pipe()

    def relay() -> None:
        with os.fdopen(reading, errors="replace") as pipe:
            while line := pipe.readline(LONGEST_LOG_LINE):
                log.info("MCP server %s: %s", name, settings.masked(line.rstrip()))

    threading.Thread(target=relay, name="mcp-stderr", daemon=True).start()
    return os.fdopen(writing, "w")
