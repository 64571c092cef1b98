"""The client of the HTTP API. docs/notebooks.md is its manual."""

from calliope.client.batch import Batch
from calliope.client.client import Client
from calliope.client.errors import ServerUnreachable, Unauthorized
from calliope.client.results import File, Result, ResultTable, RunFailed, Uploaded
from calliope.core.agents import AgentInfo, ToolInfo
from calliope.core.errors import (
    CalliopeError,
    Conflict,
    Forbidden,
    Gone,
    InvalidInput,
    ModelError,
    NotFound,
    TooLarge,
    TooMany,
    Unavailable,
)
from calliope.core.runs import Event, StepDetail
from calliope.core.sessions import Message, Session
from calliope.core.training import CheckedItem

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
