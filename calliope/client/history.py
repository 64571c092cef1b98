"""What has happened, as DataFrames; and a session's events as they happen."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal

from calliope.client.sessions import SessionCalls
from calliope.client.transport import route
from calliope.core.runs import Event

if TYPE_CHECKING:
    import pandas as pd

When = datetime | date | timedelta | str

_TIME = "datetime64[us, UTC]"
_USAGE = dict.fromkeys(("model_calls", "input_tokens", "output_tokens"), "int64")
_OUTCOME = {"error": "str", "error_code": "str"} | _USAGE
_PLACE = {"run_id": "str", "session_id": "str", "created_at": _TIME, "agent": "str", "status": "str"}
# Fixed, so that a list with no rows, or a column with no values, has the same types as any other.
DTYPES = {
    "runs": _PLACE
    | dict.fromkeys(("outcome", "message", "answer", "datasource", "sql", "code"), "str")
    | {"output": "object", "warnings": "object", "seconds": "float64"}
    | _OUTCOME,
    "steps": _PLACE
    | dict.fromkeys(("id", "parent_id", "name", "code"), "str")
    | {"input": "object", "output": "object", "seconds": "float64"}
    | _OUTCOME,
    "messages": _PLACE | dict.fromkeys(("role", "content", "table_id"), "str"),
}


class HistoryCalls(SessionCalls):
    def history(
        self,
        kind: Literal["runs", "steps", "messages"] = "runs",
        *,
        agent: str | None = None,
        status: str | None = None,
        since: When | None = None,
        until: When | None = None,
        text: str | None = None,
        session_id: str | None = None,
    ) -> "pd.DataFrame":
        """All that match, from every session unless one is named. A `timedelta` is that long ago."""
        import pandas as pd

        if kind not in DTYPES:
            raise ValueError(f"history lists runs, steps or messages, not {kind!r}.")
        wanted = {"agent": agent, "status": status, "text": text, "session_id": session_id}
        found = self._transport.every(f"/{kind}", kind, **wanted, since=_moment(since), until=_moment(until))
        if kind == "runs":  # They come newest first, so one that starts meanwhile pushes another onto two pages.
            found = list({run["run_id"]: run for run in found}.values())
        rows = list(map(_flat, found))
        return pd.DataFrame(
            {name: pd.Series([row.get(name) for row in rows], dtype=dtype) for name, dtype in DTYPES[kind].items()}
        )

    def session_events(
        self, session_id: str | None = None, *, after: int | None = None, only_new: bool = False
    ) -> Iterator[Event]:
        """Of this client's session by default. It goes on until the session is deleted or the server stops."""
        path = route("sessions", session_id or self._current_session(), "events")
        return self._transport.events(path, after, only_new=only_new)


def _moment(when: When | None) -> str | None:
    if isinstance(when, timedelta):
        when = datetime.now(UTC) - when
    return when.isoformat() if isinstance(when, date) else when


def _flat(fields: dict[str, Any]) -> dict[str, Any]:
    error = fields.get("error") or {}
    flat: dict[str, Any] = (
        fields | fields.get("usage", {}) | {"error": error.get("message"), "error_code": error.get("code")}
    )
    if "steps" in fields:
        flat["seconds"] = sum(step["seconds"] for step in fields["steps"] if step["parent_id"] is None)
    return flat
