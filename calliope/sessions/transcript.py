"""A session's messages, as agents are given them."""

from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage, ToolMessage

from calliope.core.principal import Principal
from calliope.core.sessions import ToolCall
from calliope.sql.catalog import Datasources
from calliope.store.sessions import Message, SessionStore

WITHHELD_ANSWER = "(The user was shown the result. It is private, so it is not available here.)"
NOT_RUN = "This call was not run."


def waiting_calls(latest_turn: Sequence[Message]) -> list[ToolCall]:
    """Those that were returned unexecuted, if only some of their results have come since."""
    answered = set()
    for message in reversed(latest_turn):
        if message.role not in ("tool", "system"):
            return [call for call in message.tool_calls if call.id not in answered]
        answered.add(message.tool_call_id)
    return []


class Transcript:
    def __init__(self, sessions: SessionStore, datasources: Datasources, session_id: str) -> None:
        self._sessions = sessions
        self._datasources = datasources
        self._session_id = session_id

    def recall(self, count: int | None) -> list[AnyMessage]:
        """The latest `count`, but never part of the turn in hand, nor a tool's result without its call."""
        stored = self._sessions.recent_messages(self._session_id, count)
        if not any(message.role == "user" for message in stored):
            stored = self._sessions.latest_turn(self._session_id)
        recalled: list[AnyMessage] = []
        standing: list[AnyMessage] = []  # They go first, so that the last message is the one to reply to.
        waiting: dict[str, str] = {}
        for message in stored:
            if message.role == "system":
                standing.append(SystemMessage(message.content))
            elif message.role != "tool":
                # Providers refuse a call that has no result.
                recalled += [ToolMessage(NOT_RUN, tool_call_id=id_, name=name) for id_, name in waiting.items()]
                recalled.append(self._as_langchain(message))
                waiting = {call.id: call.name for call in message.tool_calls}
            elif name := waiting.pop(str(message.tool_call_id), None):
                recalled.append(ToolMessage(message.content, tool_call_id=message.tool_call_id, name=name))
        return standing + recalled

    def record_result(self, principal: Principal, run_id: str, call_id: str, text: str) -> None:
        """Or a call that the caller sent back would still seem to wait, and could be run again."""
        if any(call.id == call_id for call in waiting_calls(self._sessions.latest_turn(self._session_id))):
            result = Message(role="tool", content=text, tool_call_id=call_id, run_id=run_id)
            self._sessions.add_messages(principal, self._session_id, result)

    def _as_langchain(self, message: Message) -> AnyMessage:
        """Every agent gets the transcript from here, so this is where private values are kept from all of them."""
        if message.role == "assistant":
            is_private = self._datasources.is_private(message.details.get("datasource"))
            calls = [{"id": call.id, "name": call.name, "args": call.arguments} for call in message.tool_calls]
            text = WITHHELD_ANSWER if is_private else message.content
            return AIMessage(text, tool_calls=calls, response_metadata=message.details)
        images = [{"type": "image", "file_id": path} for path in message.images]
        return HumanMessage([{"type": "text", "text": message.content}, *images] if images else message.content)
