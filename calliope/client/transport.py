"""HTTP: requests, downloads and event streams, with each failure as one of our exceptions."""

import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit

import httpx
from pydantic_core import to_json

from calliope.client.errors import ServerUnreachable, error_for
from calliope.core.runs import Event

CONNECT_SECONDS = 5
# The server sends a heartbeat every 10 seconds, so a longer silence means that it has gone.
STREAM_TIMEOUT = httpx.Timeout(60, connect=CONNECT_SECONDS)

StrPath = str | os.PathLike[str]


def route(*parts: str) -> str:
    """Each part stays one step of the path, whatever it holds."""
    return "".join(f"/{quote(part, safe='').replace('.', '%2E')}" for part in parts)


def given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


class Transport:
    def __init__(self, url: str, api_key: str | None) -> None:
        self.url = url
        self._api_key = api_key

    @cached_property
    def _http(self) -> httpx.Client:
        return httpx.Client(
            headers={"Authorization": f"Bearer {self._api_key}"} if self._api_key else None,
            # A local model can take minutes, and the server has time limits of its own.
            timeout=httpx.Timeout(None, connect=CONNECT_SECONDS),
            # A proxy from the environment cannot reach this machine's loopback.
            trust_env=urlsplit(self.url).hostname not in ("localhost", "127.0.0.1", "::1"),
        )

    def close(self) -> None:
        """A result that is read afterwards connects again."""
        if http := vars(self).pop("_http", None):
            http.close()

    def __getstate__(self) -> dict[str, Any]:
        return {"url": self.url, "_api_key": None}  # A pickled result holds no key.

    def get(self, path: str, **query: Any) -> Any:
        return self.call("GET", path, params=given(**query))

    def post(self, path: str, /, **body: Any) -> Any:
        return self.send("POST", path, **given(**body))

    def send(self, method: str, path: str, /, **body: Any) -> Any:
        content = to_json(body, fallback=_as_list_or_number)
        return self.call(method, path, content=content, headers={"Content-Type": "application/json"})

    def call(self, method: str, path: str, **content: Any) -> Any:
        with self._open(method, path, **content) as response:
            return json.loads(response.read())

    def every(self, path: str, plural: str, **query: Any) -> list[Any]:
        """All pages of a list."""
        found: list[Any] = []
        while True:
            page = self.get(path, limit=1000, offset=len(found), **query)
            found += page[plural]
            if len(found) >= page["total"] or not page[plural]:
                return found

    def read(self, path: str, **query: Any) -> bytes:
        with self._open("GET", path, params=given(**query)) as response:
            return response.read()

    def save(self, path: str, target: StrPath, **query: Any) -> Path:
        """A download that fails leaves the file that was there."""
        file = Path(target).expanduser()
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder, Path(folder, "draft").open("wb") as draft:
            with self._open("GET", path, params=given(**query)) as response:
                draft.writelines(response.iter_bytes())
            draft.close()
            Path(draft.name).replace(file)
        return file

    def events(self, path: str, after: int | None, **query: Any) -> Iterator[Event]:
        headers = {} if after is None else {"Last-Event-ID": str(after)}
        with self._open("GET", path, params=query, headers=headers, timeout=STREAM_TIMEOUT) as response:
            for line in response.iter_lines():
                if line.startswith("data: "):
                    yield Event.model_validate_json(line.removeprefix("data: "))

    @contextmanager
    def _open(self, method: str, path: str, **content: Any) -> Iterator[httpx.Response]:
        try:
            with self._http.stream(method, f"{self.url}/api{path}", **content) as response:
                if not response.is_success:
                    raise self._failure(response)
                yield response
        except (httpx.HTTPError, httpx.InvalidURL, json.JSONDecodeError) as error:
            raise self._unreachable(error) from None

    def _failure(self, response: httpx.Response) -> Exception:
        try:
            error = json.loads(response.read())["error"]
            return error_for(response.status_code, error["code"], error["message"])
        except (ValueError, KeyError, TypeError):
            return self._unreachable(f"something else replied, with status {response.status_code}")

    def _unreachable(self, cause: object) -> ServerUnreachable:
        return ServerUnreachable(
            "server_unreachable",
            f"No Calliope server answers at {self.url} ({cause}). Start one with `calliope-agents serve`, "
            "or from Python with `calliope.Client.local()`.",
        )


def _as_list_or_number(value: Any) -> Any:
    """A parameter often comes out of a DataFrame."""
    if hasattr(value, "tolist"):
        return value.tolist()
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")
