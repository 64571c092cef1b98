"""A small client of the HTTP API."""

import os
import time
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import httpx

from calliope.core.errors import CalliopeError, Unavailable
from calliope.core.runs import Run
from calliope.core.table import DEFAULT_PAGE_ROWS, Table

DEFAULT_URL = "http://127.0.0.1:8484"
CONNECT_SECONDS = 5
POLL_SECONDS = 0.5


class Client:
    """Keeps its session from one `chat` to the next. A failure raises `CalliopeError`, with the server's message."""

    def __init__(self, url: str | None = None, *, api_key: str | None = None, session_id: str | None = None) -> None:
        self.url = (url or os.environ.get("CALLIOPE_URL") or DEFAULT_URL).rstrip("/")
        self.session_id = session_id
        api_key = api_key or os.environ.get("CALLIOPE_API_KEY")
        self._http = httpx.Client(
            headers={"Authorization": f"Bearer {api_key}"} if api_key else None,
            # A local model can take minutes, and the server has time limits of its own.
            timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
            # A proxy from the environment cannot reach this machine's loopback.
            trust_env=urlsplit(self.url).hostname not in ("localhost", "127.0.0.1", "::1"),
        )

    def health(self) -> dict[str, Any]:
        return self._request("GET", "/health")

    def wait_until_indexed(self) -> None:
        while self.health().get("indexing"):
            time.sleep(POLL_SECONDS)

    def chat(self, message: str, **options: Any) -> Run:
        """`options` are the other fields of `POST /api/chat`, such as `agent` and `datasource`."""
        return self._run("/chat", message=message, **options)

    def ask(self, question: str, **options: Any) -> Run:
        """Asks the SQL agent. `options` are the other fields of `POST /api/sql/ask`."""
        return self._run("/sql/ask", question=question, **options)

    def run_sql(self, sql: str, **options: Any) -> Table:
        """`options` are the other fields of `POST /api/sql/run_sql`, such as `datasource` and `params`."""
        return Table(**self._request("POST", "/sql/run_sql", json={"sql": sql, **options}))

    def table(self, table_id: str, *, max_rows: int = DEFAULT_PAGE_ROWS, offset: int = 0) -> Table:
        return Table(**self._request("GET", f"/tables/{table_id}", params={"max_rows": max_rows, "offset": offset}))

    def end_session(self) -> None:
        """Deletes the session, with its files and results. The next question starts a new one."""
        if self.session_id:
            self._request("DELETE", f"/sessions/{self.session_id}")
        self.session_id = None

    def approve(self, run: Run, approved: bool = True, *, reason: str | None = None) -> Run:
        """Decides on the cell or call that `run` waits for, and waits for what follows."""
        if not run.approvals:
            raise ValueError("This run is not waiting for an approval.")
        decision = {"approval_id": run.approvals[0].id, "approved": approved, "reason": reason}
        return Run(**self._request("POST", f"/runs/{run.run_id}/approve", json=decision))

    def upload(self, path: str | os.PathLike[str]) -> dict[str, Any]:
        with Path(path).open("rb") as file:
            self.session_id = self.session_id or self._request("POST", "/sessions")["session_id"]
            return self._request("POST", f"/sessions/{self.session_id}/files", files={"file": (Path(path).name, file)})

    def train(self, **fields: Any) -> list[str]:
        """Takes the fields of `POST /api/rag/train`, and gives the items' ids."""
        ids: list[str] = self._request("POST", "/rag/train", json=fields)["ids"]
        return ids

    def _run(self, path: str, **fields: Any) -> Run:
        if fields.get("stream"):
            raise ValueError("This client does not stream. Leave `stream` out.")
        run = Run(**self._request("POST", path, json={"session_id": self.session_id, **fields}))
        self.session_id = run.session_id
        return run

    def _request(self, method: str, path: str, **content: Any) -> dict[str, Any]:
        try:
            response = self._http.request(method, f"{self.url}/api{path}", **content)
            reply: dict[str, Any] = response.json()
            if response.is_error:
                failure = CalliopeError(reply["error"]["code"], reply["error"]["message"], status=response.status_code)
                failure.run_id, self.session_id = reply.get("run_id"), reply.get("session_id", self.session_id)
                raise failure
        except (httpx.HTTPError, httpx.InvalidURL, ValueError, KeyError, TypeError) as error:
            raise Unavailable(
                "server_unreachable",
                f"No Calliope server answers at {self.url} ({error}). Start one with: calliope-agents serve",
            ) from None
        return reply
