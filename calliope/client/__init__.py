"""The client of the HTTP API. docs/notebooks.md is its manual."""

from calliope.client.batch import Batch as Batch
from calliope.client.client import Client as Client
from calliope.client.errors import ServerUnreachable as ServerUnreachable
from calliope.client.errors import Unauthorized as Unauthorized
from calliope.client.results import File as File
from calliope.client.results import Result as Result
from calliope.client.results import ResultTable as ResultTable
from calliope.client.results import RunFailed as RunFailed
from calliope.client.results import Uploaded as Uploaded
from calliope.core.agents import AgentInfo as AgentInfo
from calliope.core.agents import ToolInfo as ToolInfo
from calliope.core.errors import CalliopeError as CalliopeError
from calliope.core.errors import Conflict as Conflict
from calliope.core.errors import Forbidden as Forbidden
from calliope.core.errors import Gone as Gone
from calliope.core.errors import InvalidInput as InvalidInput
from calliope.core.errors import ModelError as ModelError
from calliope.core.errors import NotFound as NotFound
from calliope.core.errors import TooLarge as TooLarge
from calliope.core.errors import TooMany as TooMany
from calliope.core.errors import Unavailable as Unavailable
from calliope.core.runs import Event as Event
from calliope.core.runs import StepDetail as StepDetail
from calliope.core.sessions import Message as Message
from calliope.core.sessions import Session as Session
from calliope.core.training import CheckedItem as CheckedItem
