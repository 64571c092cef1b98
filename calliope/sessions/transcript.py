"""A session's messages, as agents are given them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from langchain_core.messages import AnyMessage, HumanMessage, SystemMessage, ToolMessage
from pydantic import TypeAdapter

from calliope.core.principal import Principal
from calliope.core.runs import Event
from calliope.core.sessions import ToolCall
from calliope.sessions.conversation import Answer, Query, Turn
from calliope.sql.access.privacy import WITHHELD_ANSWER
from calliope.sql.catalog import Datasources
from calliope.store.sessions import Message, SessionStore

NOT_RUN = "This call was not run."
NO_LONGER_SHOWN = "(This is not available here, as it may hold data that has since been restricted.)"
RESTRICTIONS = "restrictions"  # the event that says which ones a run began under
_TURN = TypeAdapter(Turn)


def waiting_calls(latest_turn: Sequence[Message]) -> list[ToolCall]:
    """The tool calls that were left for the caller to execute, and that have no result yet."""
    answered = set()
    for message in reversed(latest_turn):
        if message.role not in ("tool", "system"):
            return [call for call in message.tool_calls if call.id not in answered]
        answered.add(message.tool_call_id)
    return []


@dataclass(frozen=True)
class _Entry:
    message: Message
    log: list[Event]  # of its run
    sources: set[str]  # the datasources that it may have read
    is_withheld: bool

    @property
    def table_ids(self) -> list[str]:
        shown = [event.data["id"] for event in self.log if event.type == "table"]
        return [self.message.table_id] if self.message.table_id else shown


@dataclass
class Transcript:
    """Every agent gets earlier turns from here, so this is where what no model may read is kept from all of them."""

    _sessions: SessionStore
    _datasources: Datasources
    _principal: Principal
    _session_id: str

    def recall(self, count: int | None) -> list[AnyMessage]:
        """The latest `count` messages, or all. Never part of the turn in hand, nor a tool's result without its call."""
        entries = list(self._entries())
        asked_at = max((at for at, entry in enumerate(entries) if entry.message.role == "user"), default=0)
        start = 0 if count is None else min(max(len(entries) - count, 0), asked_at)
        recalled: list[AnyMessage] = []
        standing: list[AnyMessage] = []  # They go first, so that the last message is the one to reply to.
        waiting: dict[str, str] = {}
        for entry in entries[start:]:
            message = entry.message
            if message.role == "system":
                standing.append(SystemMessage(message.content))
            elif message.role != "tool":
                # Providers refuse a call that has no result.
                recalled += [ToolMessage(NOT_RUN, tool_call_id=id_, name=name) for id_, name in waiting.items()]
                recalled.append(self._answer(entry) if message.role == "assistant" else _asked(message))
                waiting = {call.id: call.name for call in message.tool_calls}
            elif name := waiting.pop(str(message.tool_call_id), None):
                text = NO_LONGER_SHOWN if entry.is_withheld else message.content
                recalled.append(ToolMessage(text, tool_call_id=message.tool_call_id, name=name))
        return standing + recalled

    def restrictions(self) -> list[str]:
        """Those in force now. A turn records them, so that a later one can tell whether they have grown."""
        names = {source.name for source in self._datasources}.union(*(entry.sources for entry in self._entries()))
        return sorted(mark for name in names for mark in self._datasources.restrictions(self._principal, name))

    def withholds(self, table_id: str) -> bool:
        return any(entry.is_withheld and table_id in entry.table_ids for entry in self._entries())

    def record_result(self, run_id: str, call_id: str, text: str) -> None:
        """Stores the result of a call that the caller sent back, so that it is not run again."""
        if any(call.id == call_id for call in waiting_calls(self._sessions.latest_turn(self._session_id))):
            result = Message(role="tool", content=text, tool_call_id=call_id, run_id=run_id)
            self._sessions.add_messages(self._principal, self._session_id, result)

    def summaries(self) -> dict[str, str]:
        stored = self._sessions.recent_messages(self._session_id, None)
        return {key: text for message in stored for key, text in message.details.get("summaries", {}).items()}

    def keep_summary(self, key: str, text: str) -> None:
        """Stores it with the user's last message, so that it is archived and reset with the rest."""
        details = self._sessions.latest_turn(self._session_id)[0].details
        self._sessions.amend_last_question(self._session_id, {"summaries": details.get("summaries", {}) | {key: text}})

    def _entries(self) -> Iterator[_Entry]:
        """A turn is withheld if it could see more than a model may now, of a datasource that had been read by then."""
        logs: dict[str | None, list[Event]] = defaultdict(list)
        for event in self._sessions.events_of(self._session_id, "question", "query", "table", "warning", RESTRICTIONS):
            logs[event.run_id].append(event)
        now: dict[str, set[str]] = {}
        for message in self._sessions.recent_messages(self._session_id, None):
            log = logs[message.run_id]
            records = [message.details, *(event.data for event in log)]
            sources = {record["datasource"] for record in records if record.get("datasource")}
            then = {mark for record in records for mark in record.get(RESTRICTIONS, ())}
            now |= {name: self._datasources.restrictions(self._principal, name) for name in sources - now.keys()}
            # Only a run is told of the earlier turns.
            inherited = [name for name in now if message.run_id and not self._datasources.was_closed(name, then)]
            yield _Entry(message, log, sources, any(now[name] - then for name in (*sources, *inherited)))

    def _answer(self, entry: _Entry) -> Answer:
        message, log = entry.message, entry.log
        turn = _TURN.validate_python({name: value for name, value in message.details.items() if value is not None})
        tried = {event.data["datasource"]: None for event in log if event.type == "query"}
        flagged = [event.data for event in log if event.data.get("code") == "unverified_figure"]
        turn = replace(
            turn,
            datasource=turn.datasource or next(reversed(tried), None),
            table_id=turn.table_id or next(reversed(entry.table_ids), None),
            queries=_queries_that_ran(log),
            unverified=[figure for warning in flagged for figure in warning.get("about", ())],
        )
        text, sources = message.content, [turn.datasource, *tried]
        calls = [{"id": call.id, "name": call.name, "args": call.arguments} for call in message.tool_calls]
        if entry.is_withheld or not all(map(self._principal.may_use, sources)):
            # Its SQL, its code and its calls may quote values too.
            text, turn = NO_LONGER_SHOWN, Turn(agent=turn.agent, own_cell=turn.own_cell)
            calls = [call | {"args": {}} for call in calls]
        elif not all(self._datasources.may_show(self._principal, name) for name in sources):
            # What the checks said of it tells of its rows too.
            text, turn = WITHHELD_ANSWER, replace(turn, assumptions=None)
        return Answer(content=text, tool_calls=calls, turn=turn)


def _asked(message: Message) -> HumanMessage:
    images = [{"type": "image", "file_id": path} for path in message.images]
    return HumanMessage([{"type": "text", "text": message.content}, *images] if images else message.content)


def _queries_that_ran(log: Sequence[Event]) -> list[Query]:
    """A query ran if its step then gave a table."""
    latest, ran = {}, []
    for event in log:
        if event.type == "query":
            latest[event.data.get("step_id")] = Query(event.data["code"], event.data["datasource"])
        elif event.type == "table" and (query := latest.pop(event.data.get("step_id"), None)):
            ran.append(query)
    return list(dict.fromkeys(ran))
