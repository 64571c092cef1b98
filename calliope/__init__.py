"""Calliope: data-analysis agents behind one HTTP API. This is its client; `calliope.compose` extends the server."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calliope.client import (
        AgentInfo,
        Batch,
        CalliopeError,
        CheckedItem,
        Client,
        Conflict,
        Event,
        File,
        Forbidden,
        Gone,
        InvalidInput,
        Message,
        ModelError,
        NotFound,
        Result,
        ResultTable,
        RunFailed,
        ServerUnreachable,
        Session,
        StepDetail,
        TooLarge,
        ToolInfo,
        TooMany,
        Unauthorized,
        Unavailable,
        Uploaded,
    )

__all__ = [
    "AgentInfo",
    "Batch",
    "CalliopeError",
    "CheckedItem",
    "Client",
    "Conflict",
    "Event",
    "File",
    "Forbidden",
    "Gone",
    "InvalidInput",
    "Message",
    "ModelError",
    "NotFound",
    "Result",
    "ResultTable",
    "RunFailed",
    "ServerUnreachable",
    "Session",
    "StepDetail",
    "TooLarge",
    "TooMany",
    "ToolInfo",
    "Unauthorized",
    "Unavailable",
    "Uploaded",
]


def __getattr__(name: str) -> Any:
    """The client is imported on first use, so that `%load_ext calliope` is instant."""
    if name not in __all__:
        raise AttributeError(f"module 'calliope' has no attribute {name!r}")
    return getattr(import_module("calliope.client"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    import_module("calliope.magic").register(shell)
