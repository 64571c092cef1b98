"""How an agent adds to its run. Each call is stored as an event before it returns."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from langgraph.config import get_config

from calliope.core.errors import CalliopeError
from calliope.core.figures import inert_figure
from calliope.core.ids import new_id
from calliope.core.runs import Outcome, PlanStep, StepDetail


def step_id_of(checkpoint_namespace: str) -> str:
    """LangGraph's id for the innermost task in `agent:id|node:id`. A resumed task keeps it."""
    return checkpoint_namespace.rpartition(":")[2]


class Report:
    def __init__(self, write: Callable[[str, dict[str, Any]], None], cut_off_steps: Collection[str] = ()) -> None:
        self._write = write
        self._cut_off_steps = cut_off_steps

    def agent(self, name: str) -> None:
        self._write("result", {"agent": name})

    def outcome(self, outcome: Outcome) -> None:
        self._write("result", {"outcome": outcome})

    def question(self, question: str, datasource: str, hint: str | None) -> None:
        """The question standing on its own, which is what feedback trains on."""
        self._write("question", {"question": question, "datasource": datasource, "hint": hint})

    def query(self, sql: str, datasource: str) -> None:
        self._write("query", {"step_id": _current_step(), "code": sql, "datasource": datasource})

    def cell(self, code: str, results: Mapping[str, str]) -> None:
        """Call it before the cell starts. It raises if a crash cut this cell off: it may have done half its work.

        `results` are the ids of the query results that the cell is handed, by variable.
        """
        if _current_step() in self._cut_off_steps:
            raise CalliopeError(
                "interrupted",
                "The server stopped while a cell was running, and it was not run again. Retry to rerun it.",
            )
        handed = [{"variable": variable, "table_id": table_id} for variable, table_id in results.items()]
        self._write("cell", {"step_id": _current_step(), "code": code, "results": handed})

    def cell_ended(self, *, failed: bool) -> None:
        self._write("cell_ended", {"failed": failed})

    def download(self, url: str, path: str) -> None:
        self._write("download", {"url": url, "path": path})

    def step(self, name: str, code: str, output: str) -> None:
        """A part of the current step that is already done."""
        step = StepDetail(id=new_id(), parent_id=_current_step(), name=name, code=code, output=output)
        self._write("step_started", step.model_dump())
        self._write("step_finished", step.model_dump() | {"status": "completed"})

    def step_failed(self, code: str, message: str) -> None:
        """For a step that failed while its run goes on."""
        self._write("step_failed", {"step_id": _current_step(), "error": {"code": code, "message": message}})

    def stdout(self, text: str) -> None:
        if text:
            self._write("stdout", {"text": text})

    def table(self, table_id: str) -> None:
        self._write("table", {"id": table_id})

    def chart(self, figure: dict[str, Any], code: str) -> None:
        self._write("chart", {"figure": inert_figure(figure), "code": code})

    def file(self, described: dict[str, Any]) -> None:
        self._write("file", described)

    def warning(self, code: str, message: str) -> None:
        self._write("warning", {"code": code, "message": message})

    def plan(self, steps: Iterable[PlanStep]) -> None:
        self._write("result", {"plan": [step.model_dump() for step in steps]})

    def followups(self, questions: list[str]) -> None:
        self._write("result", {"followups": questions})

    def used_items(self, ids: Iterable[str]) -> None:
        self._write("result", {"used_items": list(dict.fromkeys(ids))})


def _current_step() -> str:
    return step_id_of(get_config()["metadata"]["langgraph_checkpoint_ns"])
