"""Sessions and their transcripts."""

from collections.abc import Sequence

from calliope.core.errors import InvalidInput
from calliope.core.principal import Principal
from calliope.core.sessions import Session
from calliope.sessions.images import decode_images, save_images
from calliope.sessions.opener import SessionOpener
from calliope.sessions.running import SessionRuns
from calliope.sessions.transcript import waiting_calls
from calliope.sessions.upload_history import history_after_reset, save_history
from calliope.store.results import ResultStore
from calliope.store.sessions import Message, SessionStore


class Sessions:
    def __init__(self, store: SessionStore, results: ResultStore, runs: SessionRuns, opener: SessionOpener) -> None:
        self._store = store
        self._results = results
        self._runs = runs
        self._opener = opener

    def add_message(self, principal: Principal, session_id: str, message: Message, images: Sequence[str]) -> Message:
        self._runs.check_free(principal, session_id)
        if (message.role == "tool") != (message.tool_call_id is not None):
            raise InvalidInput("invalid_request", "tool_call_id: goes with the role `tool`, which needs it.")
        if message.role == "tool":
            waiting = [call.id for call in waiting_calls(self._store.latest_turn(session_id))]
            if message.tool_call_id not in waiting:
                known = f"These are: {', '.join(waiting)}." if waiting else "None is."
                raise InvalidInput("invalid_request", f"tool_call_id: that call is not waiting for a result. {known}")
        elif not message.content:
            raise InvalidInput("invalid_request", "content: must not be blank.")
        if (pictures := decode_images(images)) and message.role != "user":
            raise InvalidInput("invalid_request", "images: only a user's message can have them.")
        self._runs.make_way(principal, session_id)
        message.images = save_images(self._opener.of(principal, session_id).workspace, pictures)
        (stored,) = self._store.add_messages(principal, session_id, message)
        return stored

    def reset(self, principal: Principal, session_id: str) -> Session:
        """Forgets the conversation, its query results and its variables. Files stay, and so do those of its runs."""
        self._stop(principal, session_id)
        self._store.clear_messages(session_id)
        self._results.delete_queries(session_id)
        with self._opener.exclusively(principal, session_id) as session:
            session.workspace.forget_variables()
            save_history(session.workspace, history_after_reset(session))
        return self._store.get(principal, session_id)

    def delete(self, principal: Principal, session_id: str) -> None:
        self._stop(principal, session_id)
        with self._opener.deleting(principal, session_id) as session:
            session.kernels.stop(session_id)  # An upload may have started one meanwhile.
            session.workspace.destroy()
            self._results.delete(session_id=session_id)
            self._store.delete(session_id)

    def _stop(self, principal: Principal, session_id: str) -> None:
        self._runs.make_way(principal, session_id, force=True)
        self._opener.of(principal, session_id).kernels.stop(session_id)
