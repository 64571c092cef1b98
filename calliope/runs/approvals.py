"""Approvals that a running cell asks for. The cell cannot be checkpointed, so its worker waits for the decision."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from calliope.core.cancel import CancelToken
from calliope.core.errors import Cancelled, StoreError
from calliope.core.ids import new_id
from calliope.core.runs import Approval, Decision
from calliope.runs.recorder import Recorder
from calliope.store.runs import RunRecord, RunStore

POLL_SECONDS = 0.1
EXPIRED = Decision(approved=False, reason="Nobody answered in time.")


@dataclass
class CallApprover:
    """Asks a person about the tool calls of one run's cells, and waits for each decision."""

    _runs: RunStore
    _record: RunRecord
    _cancel: CancelToken
    _seconds: float
    _allowed_for_run: set[str] = field(default_factory=set)

    def ask(self, recorder: Recorder, tool: str, arguments: dict[str, Any]) -> Decision:
        if tool in self._allowed_for_run:
            return Decision(approved=True)
        approval = Approval(id=new_id(), kind="tool", tool=tool, arguments=arguments)
        deadline, decision = time.monotonic() + self._seconds, None
        with recorder.holding_events():
            while decision is None:  # What comes may be a late double of the decision on the call before.
                self._runs.end(self._record, "needs_approval", {"approvals": [approval.model_dump()], "in_cell": True})
                decision = self._await_decisions(approval.id, deadline).get(approval.id)
        if decision.approved and decision.rest_of_run:
            self._allowed_for_run.add(tool)
        return decision

    def _await_decisions(self, approval_id: str, deadline: float) -> dict[str, Decision]:
        """Waits for a decision or the deadline. Either queues the run again, and only this worker can claim it."""
        while True:
            with suppress(StoreError):  # The cell can outwait a store that is away.
                record = self._runs.find(self._record.id)
                if record is None or record.holder != self._record.holder:
                    raise Cancelled
                if record.status == "queued":
                    record = self._runs.claim(record.id, record.holder) or record
                if record.status == "running":
                    return record.job.decisions
                if record.status == "needs_approval" and time.monotonic() > deadline:
                    expired = {"reason": "decided", "decisions": {approval_id: EXPIRED}}
                    self._runs.requeue(record, record.job.model_copy(update=expired))
            self._cancel.sleep(POLL_SECONDS)
