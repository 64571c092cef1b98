"""Asking, and steering the runs that follow."""

import base64
import os
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict, Unpack

from pydantic import TypeAdapter

from calliope.client.results import LearntIds, Result, RunFailed
from calliope.client.transport import StrPath, Transport, route
from calliope.core.errors import CalliopeError, ModelError, TooMany, Unavailable
from calliope.core.runs import WORKING, Event, Run, StepDetail
from calliope.core.training import Learnt

OnEvent = Callable[[Event], object]

# A run outlives its server, so the client waits this long for another.
RECONNECT_SECONDS = 45
PAUSE_SECONDS = 1


class Delivery(TypedDict, total=False):
    on_event: OnEvent | None  # hears of each step and token
    background: bool  # return at once; `wait` gets the result
    check: bool  # False gives a run that the agent could not finish, in place of raising RunFailed


class Extras(Delivery, total=False):
    datasource: str | None
    summarize: bool | None
    chart: bool | None
    followups: bool
    held_out: bool


class ChatOptions(Extras, total=False):
    agent: str | None
    instructions: str | None
    require_approval: bool
    model: str | None
    temperature: float | None
    max_tokens: int | None
    response_format: Any  # "json", a JSON schema or a pydantic model; the value is the result's `output`
    images: Sequence[StrPath]  # files, or data URLs
    tool_choice: str | None
    execute_tools: bool
    parallel_tool_calls: bool


def as_response_format(given: Any) -> Any:
    return given if given is None or isinstance(given, str | dict) else TypeAdapter(given).json_schema()


def as_data_urls(images: Sequence[StrPath] | StrPath) -> list[str]:
    """The server tells an image's format from its content."""

    def encode(path: StrPath) -> str:
        return f"data:;base64,{base64.b64encode(Path(path).expanduser().read_bytes()).decode()}"

    listed = [images] if isinstance(images, str | os.PathLike) else images
    return [str(each) if str(each).startswith("data:") else encode(each) for each in listed]


def run_id_of(run: Run | str) -> str:
    return run if isinstance(run, str) else run.run_id


class RunCalls:
    session_id: str | None
    _transport: Transport
    _heard: dict[str, int]  # for each run that may go on, the last event that was passed on

    def chat(self, message: str | None = None, **options: Unpack[ChatOptions]) -> Result:
        """Asks in this client's session. An interrupt cancels the run on the server."""
        options["response_format"] = as_response_format(options.get("response_format"))
        options["images"] = as_data_urls(options.get("images") or ())
        return self._start("/chat", message=message, session_id=self.session_id, **options)

    def ask(self, question: str, *, hint: str | None = None, **options: Unpack[Extras]) -> Result:
        """Asks the SQL agent, with no routing, and by default no summary."""
        return self._start("/sql/ask", question=question, hint=hint, session_id=self.session_id, **options)

    def execute(self, code: str, **delivery: Unpack[Delivery]) -> Result:
        """Runs your own cell in the session's kernel."""
        return self._start(route("sessions", self._own_session(), "execute"), code=code, **delivery)

    def approve(
        self,
        run: Run,
        approved: bool = True,
        *,
        reason: str | None = None,
        rest_of_run: bool = False,
        **delivery: Unpack[Delivery],
    ) -> Result:
        """Decides on the cell or call that `run` waits for. A refusal's `reason` goes to the model."""
        if not run.approvals:
            raise ValueError("This run is not waiting for an approval.")
        decision = {"approved": approved, "reason": reason, "rest_of_run": rest_of_run}
        path = route("runs", run.run_id, "approve")
        return self._start(path, approval_id=run.approvals[0].id, **decision, **delivery)

    def retry(self, run: Run | str, **delivery: Unpack[Delivery]) -> Result:
        return self._start(route("runs", run_id_of(run), "retry"), **delivery)

    def take_reading(self, run: Run | str, index: int | None = None, **delivery: Unpack[Delivery]) -> Result:
        """Answers with `run.readings[index]`, by default the first that was not chosen. It calls no model."""
        return self._start(route("runs", run_id_of(run), "take_reading"), index=index, **delivery)

    def cancel(self, run: Run | str) -> Result:
        return self._result(self._transport.post(route("runs", run_id_of(run), "cancel")))

    def wait(self, run: Run | str, *, on_event: OnEvent | None = None, check: bool = True) -> Result:
        """Until the run ends, or pauses for an approval."""
        run_id, result = run_id_of(run), None
        give_up_at, heard = None, None
        while result is None or result.status in WORKING:
            began = time.monotonic()
            try:
                result, give_up_at = self._follow(run_id, on_event), None
            except TooMany:  # There is no room for its stream, and the run goes on.
                time.sleep(PAUSE_SECONDS)
            except Unavailable as error:
                was_connected = heard != self._heard.get(run_id) or time.monotonic() - began > RECONNECT_SECONDS
                if give_up_at is None or was_connected:
                    give_up_at, heard = time.monotonic() + RECONNECT_SECONDS, self._heard.get(run_id)
                if time.monotonic() > give_up_at:
                    error.run_id = run_id
                    raise
                time.sleep(PAUSE_SECONDS)
        if result.status in ("completed", "cancelled"):
            self._heard.pop(run_id, None)
        if result.error and (check or result.answer is None):
            raise _failure(result)
        return result

    def events(self, run: Run | str, *, after: int = 0) -> Iterator[Event]:
        return self._transport.events(route("runs", run_id_of(run), "events"), after)

    def get_run(self, run_id: str) -> Result:
        return self._result(self._transport.get(route("runs", run_id)))

    def runs(self, *, session_id: str | None = None, status: str | None = None, limit: int = 100) -> list[Result]:
        """The newest first, from every session unless one is named."""
        found = self._transport.get("/runs", session_id=session_id, status=status, limit=limit)
        return list(map(self._result, found["runs"]))

    def steps(self, run: Run | str) -> list[StepDetail]:
        return [StepDetail(**step) for step in self._transport.every(route("runs", run_id_of(run), "steps"), "steps")]

    def feedback(
        self,
        run: Run | str,
        correct: bool,
        *,
        sql: str | None = None,
        code: str | None = None,
        comment: str | None = None,
    ) -> LearntIds:
        """Confirms or corrects an answer. Gives the ids of the pairs, with any `proposed_rule` for `confirm_rule`."""
        path = route("runs", run_id_of(run), "feedback")
        learnt = Learnt(**self._transport.post(path, correct=correct, sql=sql, code=code, comment=comment))
        for note in learnt.notes:
            print(note.message, file=sys.stderr)
        return LearntIds(learnt)

    def _own_session(self) -> str:
        self.session_id = self.session_id or str(self._transport.post("/sessions")["session_id"])
        return self.session_id

    def _result(self, fields: dict[str, Any]) -> Result:
        return Result.of(self._transport, fields)

    def _start(
        self, path: str, /, on_event: OnEvent | None = None, background: bool = False, check: bool = True, **body: Any
    ) -> Result:
        if body.pop("stream", False):
            raise ValueError("To follow a run, pass on_event in place of stream.")
        started = self._result(self._transport.post(path, background=True, **body))
        self.session_id = self.session_id or started.session_id
        if background:
            return started
        try:
            return self.wait(started, on_event=on_event, check=check)
        except KeyboardInterrupt:
            with suppress(CalliopeError):
                self.cancel(started)
            raise

    def _follow(self, run_id: str, on_event: OnEvent | None) -> Result:
        for event in self.events(run_id, after=self._heard.get(run_id, 0)):
            self._heard[run_id] = event.id
            if on_event:
                on_event(event)
            if event.type == "done":
                return self._result(event.data)
        return self.get_run(run_id)


def _failure(result: Result) -> CalliopeError:
    assert result.error
    code, message = result.error.code, result.error.message
    # A run has no answer at all only when the model's provider or the store failed.
    kind = Unavailable if code in ("store_unavailable", "disk_full") else ModelError
    failure = kind(code, message) if result.answer is None else RunFailed(code, message, result)
    failure.run_id = result.run_id
    return failure
