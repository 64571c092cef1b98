"""Takes one queued run through its graph, to an ending or a pause."""

import logging
from functools import partial
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.errors import GraphRecursionError
from langgraph.types import Command

from calliope.agents.conversation import DETAILS
from calliope.compose.context import Backends, Context
from calliope.compose.registry import Graph
from calliope.compose.report import Report
from calliope.core.cancel import CancelToken
from calliope.core.errors import CalliopeError, Cancelled, ModelError
from calliope.core.runs import UNFINISHED, RunStatus
from calliope.service.approvals import CallApprover
from calliope.service.recorder import Recorder, notice_of
from calliope.service.workbenches import Workbenches
from calliope.store.runs import RunRecord, RunStore
from calliope.store.sessions import Message, SessionStore

log = logging.getLogger(__name__)

RECALLED_MESSAGES = 20
WITHHELD_ANSWER = "(The user was shown the result. It is private, so it is not available here.)"
NODES_PER_CELL = 4
SPARE_NODES = 100


class Runner:
    def __init__(
        self,
        backends: Backends,
        runs: RunStore,
        sessions: SessionStore,
        workbenches: Workbenches,
        checkpointer: BaseCheckpointSaver[Any],
        *,
        router: Graph,
        cell_runner: Graph,
    ) -> None:
        self._backends = backends
        self._runs = runs
        self._sessions = sessions
        self._workbenches = workbenches
        self._checkpointer = checkpointer
        self._router = router
        self._cell_runner = cell_runner
        self._tokens: dict[str, CancelToken] = {}
        self._approvers: dict[str, CallApprover] = {}
        self._stopping = False

    def execute(self, run_id: str) -> None:
        if (approver := self._approvers.get(run_id)) and approver.is_waiting:
            return  # The worker that asked takes the run up again.
        if self._stopping or not self._runs.claim(run_id):
            return
        cancel = self._tokens[run_id] = CancelToken(seconds=self._backends.settings.run_timeout_seconds)
        try:
            # Read after the token is there, so that no cancel falls between the two.
            if record := self._runs.find(run_id):
                self._execute(record, cancel)
        finally:
            if self._tokens.get(run_id) is cancel:
                del self._tokens[run_id]
                self._approvers.pop(run_id, None)

    @property
    def executing(self) -> list[str]:
        return list(self._tokens)

    def interrupt(self, run_id: str) -> None:
        if token := self._tokens.get(run_id):
            token.cancel()

    def stop(self) -> None:
        """Stops the work but leaves the runs as they are, for the next start to resume."""
        self._stopping = True
        for token in list(self._tokens.values()):
            token.cancel()

    def forget_checkpoints(self, run_id: str) -> None:
        self._checkpointer.delete_thread(run_id)

    def end_cancelled(self, record: RunRecord, only_from: tuple[RunStatus, ...] = UNFINISHED) -> None:
        if self._runs.end(record, "cancelled", {}, only_from=only_from):
            self.forget_checkpoints(record.id)

    def end_failed(self, record: RunRecord, error: Exception) -> None:
        """Keeps the checkpoints, for a retry."""
        notice = notice_of(error)
        text = f"I could not finish. {notice.message}"
        ending = {"answer": text, "verbatim": True, "error": notice.model_dump()}
        if isinstance(error, ModelError):
            self._runs.end(record, "failed", ending | {"answer": None, "http_status": error.status})
        else:
            queries = [event.data for event in self._runs.events(record.id, tokens=False) if event.type == "query"]
            details = {"verbatim": True} | ({"datasource": queries[-1]["datasource"]} if queries else {})
            self._runs.end(
                record, "failed", ending, Message(role="assistant", content=text, run_id=record.id, details=details)
            )

    def _execute(self, record: RunRecord, cancel: CancelToken) -> None:
        try:
            if record.cancel_requested:
                raise Cancelled
            self._run_graph(record, cancel)
        except Exception as error:
            if self._stopping:
                return
            if isinstance(error, Cancelled):
                self.end_cancelled(record)
                self.forget_checkpoints(record.id)
                return
            if isinstance(error, GraphRecursionError):
                error = CalliopeError("step_limit", "The agent took too many steps without reaching an answer.")
            elif not isinstance(error, CalliopeError):
                log.exception("Run %s failed", record.id)
            self.end_failed(record, error)

    def _run_graph(self, record: RunRecord, cancel: CancelToken) -> None:
        graph = self._router if record.job.cell is None else self._cell_runner
        recorder = Recorder(self._runs, record.id)
        config = RunnableConfig(
            configurable={"thread_id": record.id},
            recursion_limit=SPARE_NODES + NODES_PER_CELL * self._backends.settings.code_max_cells,
        )
        seconds = self._backends.settings.tool_approval_seconds
        approver = self._approvers[record.id] = CallApprover(self._runs, record, cancel, seconds)
        context = Context(
            self._backends,
            record.principal,
            record.job.options,
            cancel,
            Report(recorder.write, self._cut_off_steps(record)),
            self._workbenches.of(record.principal, record.session_id),
            partial(approver.ask, recorder),
        )
        for part in graph.stream(
            self._input(record, graph, config),
            config,
            context=context,
            stream_mode=["tasks", "messages"],
            subgraphs=True,
            durability="sync",
            version="v2",
        ):
            recorder.consume(part)
            if part["type"] == "tasks" and "input" in part["data"]:
                cancel.raise_if_cancelled()

        if approvals := [approval.model_dump() for approval in recorder.approvals.values()]:
            self._runs.end(record, "needs_approval", {"approvals": approvals})
            return
        last = graph.get_state(config).values["messages"][-1]
        if not isinstance(last, AIMessage):
            raise CalliopeError(
                "no_answer", "The agent ended without an answer: its last message must be an AI message."
            )
        form = {"verbatim": bool(last.response_metadata.get("verbatim"))}
        details = {name: last.response_metadata.get(name) for name in DETAILS} | {"agent": self._agent(record)} | form
        reply = Message(role="assistant", content=last.text, run_id=record.id, details=details)
        self._runs.end(record, "completed", {"answer": last.text} | form, reply)
        self.forget_checkpoints(record.id)

    def _input(self, record: RunRecord, graph: Graph, config: RunnableConfig) -> Any:
        saved = None if record.job.reason == "new" else graph.get_state(config)
        if saved is None or saved.created_at is None:
            messages = list(map(self._recall, self._sessions.recent_messages(record.session_id, RECALLED_MESSAGES)))
            return {"messages": messages} | ({} if record.job.cell is None else {"code": record.job.cell})
        decisions = record.job.decisions
        decided = {asked.id: decisions[asked.id].model_dump() for asked in saved.interrupts if asked.id in decisions}
        return Command(resume=decided) if decided else None

    def _cut_off_steps(self, record: RunRecord) -> set[str]:
        """A cell whose checkpoint was saved never comes round again, so all that were started count.

        After a decision, a cell comes round only if the server stopped while that cell was waiting for it.
        """
        if record.job.reason not in ("recovered", "decided"):
            return set()
        return {event.data["step_id"] for event in self._runs.events(record.id, tokens=False) if event.type == "cell"}

    def _agent(self, record: RunRecord) -> str | None:
        results = (event.data for event in self._runs.events(record.id, tokens=False) if event.type == "result")
        return next((result["agent"] for result in results if "agent" in result), None)

    def _recall(self, message: Message) -> AnyMessage:
        """Every agent gets the transcript from here, so this is where private values are kept from all of them."""
        if message.role == "assistant":
            is_private = self._backends.datasources.is_private(message.details.get("datasource"))
            return AIMessage(WITHHELD_ANSWER if is_private else message.content, response_metadata=message.details)
        return HumanMessage(message.content) if message.role == "user" else SystemMessage(message.content)
