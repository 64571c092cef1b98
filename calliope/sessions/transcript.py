"""A session's messages, as agents are given them."""

from collections import defaultdict
from collections.abc import Sequence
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
_TURN = TypeAdapter(Turn)


def waiting_calls(latest_turn: Sequence[Message]) -> list[ToolCall]:
    """The tool calls that were left for the caller to execute, and that have no result yet."""
    answered = set()
    for message in reversed(latest_turn):
        if message.role not in ("tool", "system"):
            return [call for call in message.tool_calls if call.id not in answered]
        answered.add(message.tool_call_id)
    return []


@dataclass
class Transcript:
    """Every agent gets earlier turns from here, so this is where what no model may read is kept from all of them."""

    _sessions: SessionStore
    _datasources: Datasources
    _principal: Principal
    _session_id: str

    def recall(self, count: int | None) -> list[AnyMessage]:
        """The latest `count` messages, or all. Never part of the turn in hand, nor a tool's result without its call."""
        stored = self._sessions.recent_messages(self._session_id, count)
        if not any(message.role == "user" for message in stored):
            stored = self._sessions.latest_turn(self._session_id)
        logs: dict[str | None, list[Event]] = defaultdict(list)
        for event in self._sessions.query_events(self._session_id):
            logs[event.run_id].append(event)
        recalled: list[AnyMessage] = []
        standing: list[AnyMessage] = []  # They go first, so that the last message is the one to reply to.
        waiting: dict[str, str] = {}
        for message in stored:
            if message.role == "system":
                standing.append(SystemMessage(message.content))
            elif message.role != "tool":
                # Providers refuse a call that has no result.
                recalled += [ToolMessage(NOT_RUN, tool_call_id=id_, name=name) for id_, name in waiting.items()]
                is_answer = message.role == "assistant"
                recalled.append(self._answer(message, logs[message.run_id]) if is_answer else _asked(message))
                waiting = {call.id: call.name for call in message.tool_calls}
            elif name := waiting.pop(str(message.tool_call_id), None):
                recalled.append(ToolMessage(message.content, tool_call_id=message.tool_call_id, name=name))
        return standing + recalled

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

    def _answer(self, message: Message, log: Sequence[Event]) -> Answer:
        turn = _TURN.validate_python({name: value for name, value in message.details.items() if value is not None})
        tried = {event.data["datasource"]: None for event in log if event.type == "query"}
        tables = [event.data["id"] for event in log if event.type == "table"]
        turn = replace(
            turn,
            datasource=turn.datasource or next(reversed(tried), None),
            table_id=turn.table_id or message.table_id or next(reversed(tables), None),
            queries=_queries_that_ran(log),
        )
        text, sources = message.content, [turn.datasource, *tried]
        if not all(map(self._principal.may_use, sources)):
            text, turn = WITHHELD_ANSWER, Turn(agent=turn.agent)
        elif not all(self._datasources.may_show(self._principal, name) for name in sources):
            text = WITHHELD_ANSWER
        calls = [{"id": call.id, "name": call.name, "args": call.arguments} for call in message.tool_calls]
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
        elif query := latest.pop(event.data.get("step_id"), None):
            ran.append(query)
    return list(dict.fromkeys(ran))
