"""How an agent adds to its run. Each call is stored as an event before it returns."""

from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import UTC, datetime
from typing import Any

from langgraph.config import get_config

from calliope.core.errors import CalliopeError
from calliope.core.figures import inert_figure
from calliope.core.ids import new_id
from calliope.core.links import chart_anchor
from calliope.core.runs import Outcome, PlanStep, StepDetail


def step_id_of(checkpoint_namespace: str) -> str:
    """LangGraph's id for the innermost task in `agent:id|node:id`. A resumed task keeps it."""
    # A task's second subgraph adds `|1`.
    return checkpoint_namespace.rpartition(":")[2].partition("|")[0]


class Report:
    def __init__(self, write: Callable[[str, dict[str, Any]], None], cut_off_steps: Collection[str] = ()) -> None:
        self._write = write
        self._cut_off_steps = cut_off_steps

    def nested(self) -> "Report":
        """For an agent that another asked: what it ran joins the run, but how it ended is not how the run ends."""

        def write(event_type: str, data: dict[str, Any]) -> None:
            if data.get("outcome") in ("cannot_answer", "needs_clarification"):
                self.warning("step_unanswered", "An agent that was asked could not answer, so a part may be missing.")
            elif event_type not in ("result", "question") or data.keys() & {"used_items", "assumptions"}:
                self._write(event_type, data)

        return Report(write, self._cut_off_steps)

    def output(self, value: Any) -> None:
        self._write("result", {"output": value})

    def agent(self, name: str) -> None:
        self._write("result", {"agent": name})

    def outcome(self, outcome: Outcome) -> None:
        self._write("result", {"outcome": outcome})

    def question(self, question: str, datasource: str, hint: str | None) -> None:
        """The question standing on its own, which is what feedback trains on."""
        self._write("question", {"question": question, "datasource": datasource, "hint": hint})

    def query(self, sql: str, datasource: str) -> None:
        self._in_step("query", code=sql, datasource=datasource)

    def cell(self, code: str, results: Mapping[str, str]) -> None:
        """Call it before the cell starts. It raises if a crash cut this cell off: it may have done half its work.

        `results` are the ids of the query results that the cell is handed, by variable.
        """
        self._refuse_if_cut_off("a cell")
        handed = [{"variable": variable, "table_id": table_id} for variable, table_id in results.items()]
        self._in_step("cell", code=code, results=handed, started_at=datetime.now(UTC).isoformat())

    def call(self, tool: str, arguments: Mapping[str, Any]) -> None:
        """As `cell`, for a tool."""
        self._refuse_if_cut_off(f"the tool {tool}")
        self._in_step("call", tool=tool, arguments=arguments)

    def call_paused(self) -> None:
        """The tool itself asked for a decision, so it expects to be run again."""
        self._in_step("call_paused")

    def cell_ended(self, *, failed: bool) -> None:
        self._in_step("cell_ended", failed=failed)

    def download(self, url: str, path: str) -> None:
        self._in_step("download", url=url, path=path)

    def step(self, name: str, code: str, output: str) -> None:
        """A part of the current step that is already done."""
        step = StepDetail(id=new_id(), parent_id=_current_step(), name=name, code=code, output=output)
        self._write("step_started", step.model_dump())
        self._write("step_finished", step.model_dump() | {"status": "completed"})

    def step_failed(self, code: str, message: str) -> None:
        """For a step that failed while its run goes on."""
        self._in_step("step_failed", error={"code": code, "message": message})

    def stdout(self, text: str) -> None:
        if text:
            self._in_step("stdout", text=text)

    def table(self, table_id: str) -> None:
        self._in_step("table", id=table_id)

    def chart(self, figure: dict[str, Any], code: str, table_id: str | None = None) -> None:
        self._in_step("chart", figure=inert_figure(figure), code=code, table_id=table_id, anchor=chart_anchor(figure))

    def file(self, described: dict[str, Any]) -> None:
        self._in_step("file", **described)

    def warning(self, code: str, message: str, about: Iterable[str] = ()) -> None:
        """One `about` some words is shown only if the run's answer holds any of them: a draft may be dropped."""
        self._write("warning", {"code": code, "message": message, "about": list(about)})

    def plan(self, steps: Iterable[PlanStep]) -> None:
        self._write("result", {"plan": [step.model_dump() for step in steps]})

    def followups(self, questions: list[str]) -> None:
        self._write("result", {"followups": questions})

    def assumptions(self, sentences: list[str]) -> None:
        self._write("result", {"assumptions": sentences})

    def used_items(self, ids: Iterable[str]) -> None:
        self._write("result", {"used_items": list(dict.fromkeys(ids))})

    def _in_step(self, event_type: str, /, **data: Any) -> None:
        """The step tells apart the events of agents that work at the same time."""
        self._write(event_type, {"step_id": _current_step(), **data})

    def _refuse_if_cut_off(self, what: str) -> None:
        if _current_step() in self._cut_off_steps:
            message = f"The server or worker stopped while {what} was running. It was not run again; retry to rerun it."
            raise CalliopeError("interrupted", message)


def _current_step() -> str:
    return step_id_of(get_config()["metadata"]["langgraph_checkpoint_ns"])
