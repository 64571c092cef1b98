import os
import time
from typing import Any, Self

from calliope.client.agents import AgentCalls
from calliope.client.batch import BatchCalls
from calliope.client.boards import BoardCalls
from calliope.client.curating import CuratingCalls
from calliope.client.history import HistoryCalls
from calliope.client.metrics import MetricCalls
from calliope.client.questions import QuestionCalls
from calliope.client.reviews import ReviewCalls
from calliope.client.sql import SqlCalls
from calliope.client.starting import StartingCalls
from calliope.client.training import TrainingCalls
from calliope.client.transport import Transport

DEFAULT_URL = "http://127.0.0.1:8484"
POLL_SECONDS = 0.5


class Client(
    AgentCalls,
    BatchCalls,
    BoardCalls,
    CuratingCalls,
    HistoryCalls,
    MetricCalls,
    QuestionCalls,
    ReviewCalls,
    SqlCalls,
    StartingCalls,
    TrainingCalls,
):
    """Keeps its session from one `chat` to the next. A failure raises a `CalliopeError`, with the server's message."""

    def __init__(self, url: str | None = None, *, api_key: str | None = None, session_id: str | None = None) -> None:
        self.url = (url or os.environ.get("CALLIOPE_URL") or DEFAULT_URL).rstrip("/")
        self.session_id = session_id
        self._transport = Transport(self.url, api_key or os.environ.get("CALLIOPE_API_KEY"))
        self._heard = {}

    @classmethod
    def local(cls, *, session_id: str | None = None) -> Self:
        """Attaches to the server that is using `DATA_DIR`, or starts one. `calliope-agents stop` ends it."""
        from calliope.client.local import running_server, start_server

        return cls(running_server() or start_server(), session_id=session_id)

    def health(self) -> dict[str, Any]:
        return dict(self._transport.get("/health"))

    def wait_until_indexed(self) -> None:
        while self.health().get("indexing"):
            time.sleep(POLL_SECONDS)

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Client({self.url!r}, session_id={self.session_id!r})"
