"""One row of a `map`, and what it takes to bring it to an answer from wherever it stands."""

import copy
import threading
from contextlib import suppress
from dataclasses import dataclass

from calliope.client.results import Result
from calliope.client.runs import ChatOptions, RunCalls
from calliope.core.errors import CalliopeError, Conflict, ModelError, NotFound

NOT_STARTED = "not_started"


@dataclass
class Row:
    prompt: str
    result: Result | None = None  # as it was last seen
    problem: str | None = None  # why the run could not be started or followed
    in_flight: bool = False

    @property
    def status(self) -> str:
        return "failed" if self.problem else self.result.status if self.result else NOT_STARTED

    @property
    def error(self) -> str | None:
        return self.problem or (self.result.error.message if self.result and self.result.error else None)

    def compute(self, client: RunCalls, options: ChatOptions, stop: threading.Event) -> None:
        if stop.is_set():
            return
        own = copy.copy(client)  # It shares the connections, and takes a session of its own.
        own.session_id = self.problem = None
        try:
            self.result = self._take_up(own) or own.chat(self.prompt, **options | {"background": True})
            self.in_flight = True
            if stop.is_set():  # The interrupt came before there was a run to cancel.
                self.cancel(own)
            try:
                self.result = own.wait(self.result, on_event=options.get("on_event"), check=False)
            except ModelError:
                self.result = own.get_run(self.result.run_id)
        except Exception as error:  # Whatever it is, the other rows' work must not be lost to it.
            self.problem = error.message if isinstance(error, CalliopeError) else repr(error)
        finally:
            self.in_flight = False

    def cancel(self, client: RunCalls) -> None:
        if self.in_flight and self.result:
            with suppress(CalliopeError):
                client.cancel(self.result)

    def _take_up(self, client: RunCalls) -> Result | None:
        """The run that it has, unless it must ask afresh. That run may since have been approved, or have finished."""
        if self.result is None:
            return None
        try:
            run = client.get_run(self.result.run_id)
            if run.status == "failed":
                return client.retry(run, background=True)
        except (NotFound, Conflict) as error:
            if error.code in ("run_not_found", "not_retryable"):
                return None
            raise
        return None if run.status == "cancelled" else run
