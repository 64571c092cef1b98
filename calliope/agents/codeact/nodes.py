import re
from itertools import takewhile
from typing import Any, Literal

from langchain_core.messages import HumanMessage
from langgraph.graph import MessagesState
from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt

from calliope.agents.codeact.cells import extract_code, failed_to_read
from calliope.agents.codeact.dialogue import describe_task, dialogue
from calliope.agents.codeact.fetching import describe_database, fetch_named_tables
from calliope.agents.codeact.grounding import (
    absent_files,
    evidence_of,
    has_data,
    no_such_file,
    request_of,
    would_replace_real_data,
)
from calliope.agents.codeact.plan import read_plan, revised
from calliope.agents.codeact.repairs import repaired
from calliope.agents.codeact.state import Cell, CodeActState, OwnCellState
from calliope.agents.codeact.tools import CellTools
from calliope.agents.intent import asks_for_chart
from calliope.core.errors import CalliopeError, Conflict
from calliope.core.runs import Decision, PlanStep
from calliope.core.text import shorten
from calliope.runs.context import Context
from calliope.runs.figures import unverified_figures, warn_of_unverified
from calliope.sandbox.kernels import CellResult
from calliope.sessions.conversation import Conversation, answer

REPEATED = "This same cell did not work before."
# At temperature 0, a model that has repeated a cell goes on repeating it.
UNSTICKING_TEMPERATURE = 0.8
RECENT_MESSAGES = 20
CODE_TOKENS = 1500
PROSE_TOKENS = 500
KEPT_OUTPUT_CHARACTERS = 20_000
# A request with fewer clauses than this needs no plan.
PLANNED_FROM_CLAUSES = 4
_CLAUSE_END = re.compile(r"[.?!;]\s+|\n+|\bthen\b|[。？！；]")
_CALLS_QUERY = re.compile(r"(?<![.\w])query\(")
_NOT_DONE = re.compile(r"(?:^\W*NEXT\b|\bNEXT:)\W*(.*)", re.DOTALL)
_LEAD_IN_TO_CODE = re.compile(r"[^.!?\n]*:\s*\Z")


def planner(state: CodeActState, runtime: Runtime[Context]) -> Command[Literal["call_model"]]:
    context = runtime.context
    if context.in_cell:
        raise Conflict("kernel_busy", "A cell cannot ask for code to be run: that code would wait for the cell to end.")
    conversation = Conversation.of(state["messages"], context.options.instructions)
    context.session.kernels.check_available()
    context.session.prestart()
    fetched = fetch_named_tables(context, conversation.message)
    database = None if fetched else describe_database(context, conversation, only_if_named=True)
    # Fixed now, since a cell's own query would become the last result.
    fetched = fetched or context.session.last_result(context.latest_result.get("id"))
    task = describe_task(context, conversation, fetched)
    start: dict[str, Any] = {"task": task, "database": database, "fetched": fetched, "plan": [], "cells": []}
    if len([clause for clause in _CLAUSE_END.split(conversation.message) if clause.strip()]) >= PLANNED_FROM_CLAUSES:
        messages = dialogue(state | start, context, "plan")  # type: ignore[arg-type]
        reply = context.model().invoke(messages, stop=["```"], max_tokens=PROSE_TOKENS, allow_cut_off=True)
        was_cut_off = reply.response_metadata["finish_reason"] == "length"
        start["plan"] = _show_plan(context, read_plan(reply.text.rpartition("\n")[0] if was_cut_off else reply.text))
    return Command(update=start | {"revised_plan": start["plan"], "approved_for_run": False}, goto="call_model")


def call_model(
    state: CodeActState, runtime: Runtime[Context]
) -> Command[Literal["call_model", "approve", "execute_code", "reflector", "__end__"]]:
    context = runtime.context
    # With data at hand the model is started on a cell. Without, the message may be only "hello".
    must_code = bool(state["cells"] or state["database"]) or has_data(context)
    reply = _write(state, context, must_code=must_code)
    if not must_code and not extract_code(reply) and unverified_figures(reply, state["task"]):
        reply = _write(state, context, must_code=True)
    code = extract_code(reply)
    if code is None or all(line.lstrip().startswith("#") for line in code.splitlines() if line.strip()):
        words = re.sub(r"^\s*#\s*", "", code, flags=re.MULTILINE) if code else reply.replace("```python", "").strip()
        if not words:
            raise CalliopeError("no_code", "The model wrote neither code nor an answer. Try other words.")
        if code or (state["cells"] and state["cells"][-1]["status"] != "ran"):
            return _give_up(context, words)
        return _finish(state, context, words)

    if not state["database"] and _CALLS_QUERY.search(code):
        # It was written without the schema and the trained rules, so it is written again with them.
        conversation = Conversation.of(state["messages"], None)
        if database := describe_database(context, conversation, only_if_named=False):
            return Command(update={"database": database}, goto="call_model")
    if reason := would_replace_real_data(state, context, code):
        return _give_up(context, reason)
    session = context.session
    uploads = session.sessions.uploads(session.session_id)
    code = repaired(code, uploads, request_of(state), session.workspace.is_as_uploaded)
    if _did_not_work(state, code):
        return Command(update=_add(state, _not_run(code, REPEATED)), goto="reflector")
    return Command(update={"code": code}, goto="approve" if _needs_approval(state, context) else "execute_code")


def approve(state: CodeActState, runtime: Runtime[Context]) -> Command[Literal["execute_code", "reflector", "__end__"]]:
    """Runs again from its top when the decision comes, so it does nothing before asking."""
    decision = Decision(**interrupt({"kind": "code", "code": state["code"]}))
    if decision.approved:
        return Command(update={"approved_for_run": decision.rest_of_run}, goto="execute_code")
    if not decision.reason:
        return _give_up(runtime.context, "You refused the code, so I did not run it.")
    return Command(
        update=_add(state, _not_run(state["code"], f"The user refused it: {decision.reason}")), goto="reflector"
    )


def execute_code(state: CodeActState, runtime: Runtime[Context]) -> Command[Literal["reflector"]]:
    context = runtime.context
    result = _run(context, state, state["code"], state["fetched"])
    # The task tells of a kernel that had ended before this run.
    losses = result.losses.message if result.losses and result.losses.message not in state["task"] else ""
    output = "\n".join(filter(None, [losses, result.stdout.strip(), result.error.message if result.error else ""]))
    cell = Cell(
        code=state["code"],
        status="failed" if result.error else "ran",
        output=shorten(output, KEPT_OUTPUT_CHARACTERS),
        made=[file.path for file in result.files] + ["a chart"] * len(result.charts),
        drew=bool(result.charts) or any(file.media_type.startswith("image/") for file in result.files),
        advice=None,
    )
    return Command(update=_add(state, cell), goto="reflector")


def reflector(state: CodeActState, runtime: Runtime[Context]) -> Command[Literal["call_model", "__end__"]]:
    """Asks the model only what a program cannot tell: whether the output answers the request."""
    context = runtime.context
    cell = state["cells"][-1]
    if cell["status"] == "failed" and failed_to_read(cell["output"]):
        for name in absent_files(state, context):
            if name in cell["output"]:
                return _give_up(context, no_such_file(context, name))
    if cell["status"] != "ran":
        return _go_on(state, context, None)

    request = request_of(state)
    first_advice = not any(each["advice"] for each in state["cells"])
    room_for_more = len(state["cells"]) < context.resources.settings.code_max_cells
    if first_advice and room_for_more and asks_for_chart(request) and not any(each["drew"] for each in state["cells"]):
        return _go_on(state, context, "Draw the chart that was asked for.")

    reply = context.model().invoke(dialogue(state, context, "reflect"), stop=["```"], max_tokens=PROSE_TOKENS).text
    text = _LEAD_IN_TO_CODE.sub("", reply).strip()
    if (not_done := _NOT_DONE.search(reply)) and (next_step := not_done[1].strip()):
        plan = [PlanStep(**step) for step in state["revised_plan"]]
        return _go_on(state, context, next_step, revised_plan=plan and _show_plan(context, revised(plan, next_step)))
    if not_done or not text:
        return _go_on(state, context, "Do what is left of the request.")
    if first_advice and room_for_more and unverified_figures(text, evidence_of(state)):
        return _go_on(state, context, "Print every number that the answer needs.")
    return _finish(state, context, text)


def execute_own_code(state: OwnCellState, runtime: Runtime[Context]) -> dict[str, Any]:
    runtime.context.report.agent("codeact")
    result = _run(runtime.context, state, state["code"])
    if result.error:
        raise CalliopeError(result.error.code, result.error.message)
    return answer(result.stdout, agent="codeact", code=state["code"], own_cell=True, verbatim=True)


def _run(context: Context, state: MessagesState, code: str, fetched: dict[str, str] | None = None) -> CellResult:
    frames = context.session.frames_for(code, fetched)
    context.report.cell(code, {frame.variable: frame.table.id for frame in frames if frame.path is None})
    # What another agent wrote, or a tool gave, is not the user's typing.
    said = context.transcript.recall(RECENT_MESSAGES)
    tools = CellTools(context, [message.text for message in said if isinstance(message, HumanMessage)])
    result = context.session.run(code, frames, context.cancel, tools.admit, tools.signatures)
    if result.losses:
        context.report.warning(result.losses.code, result.losses.message)
    for table in result.tables:
        context.report.table(context.session.store(table))
    context.report.stdout(result.stdout)
    if result.error:
        context.report.step_failed(result.error.code, result.error.message)
    for figure in result.charts:
        context.report.chart(figure, code)
    for file in result.files:
        context.report.file(file.model_dump())
    context.report.cell_ended(failed=result.error is not None)
    return result


def _write(state: CodeActState, context: Context, *, must_code: bool) -> str:
    options: dict[str, Any] = {"prefill": "```python\n", "stop": ["```"]} if must_code else {}
    if state["cells"] and state["cells"][-1]["output"] == REPEATED:
        options["temperature"] = UNSTICKING_TEMPERATURE
    closing = "write_code" if must_code else "write_code_or_reply"
    return context.model().invoke(dialogue(state, context, closing), max_tokens=CODE_TOKENS, **options).text


def _go_on(state: CodeActState, context: Context, advice: str | None, **update: Any) -> Command[Any]:
    *earlier, last = state["cells"]
    most = context.resources.settings.code_max_cells
    if len(state["cells"]) >= most:
        output = next(cell["output"] for cell in reversed(state["cells"]) if cell["output"] != REPEATED)
        ending = f"The last one ended with: {shorten(output, 600)}" if output else ""
        raise CalliopeError(
            "step_limit", f"The task was not done after {most} cells (CODE_MAX_CELLS). {ending}".strip()
        )
    return Command(update={"cells": [*earlier, last | {"advice": advice}], **update}, goto="call_model")


def _show_plan(context: Context, plan: list[PlanStep]) -> list[dict[str, Any]]:
    context.report.plan(plan)
    return [step.model_dump() for step in plan]


def _finish(state: CodeActState, context: Context, text: str) -> Command[Any]:
    if state["revised_plan"]:
        _show_plan(context, [PlanStep(step=each["step"], done=True) for each in state["revised_plan"]])
    warn_of_unverified(context.report, text, evidence_of(state))
    code = "\n".join(cell["code"] for cell in state["cells"] if cell["status"] == "ran")
    return Command(update=answer(text, code=code or None), goto="__end__")


def _give_up(context: Context, reason: str) -> Command[Any]:
    context.report.outcome("cannot_answer")
    return Command(update=answer(reason), goto="__end__")


def _needs_approval(state: CodeActState, context: Context) -> bool:
    policy = context.resources.settings.code_approval
    unprotected = policy == "auto" and context.session.kernels.mode == "none"
    return (policy == "always" or unprotected or context.options.require_approval) and not state["approved_for_run"]


def _did_not_work(state: CodeActState, code: str) -> bool:
    """A cell that failed may work once another has run. One that was refused stays refused."""
    since_a_success = takewhile(lambda cell: cell["status"] != "ran", reversed(state["cells"]))
    refused = (cell for cell in state["cells"] if cell["status"] == "not_run" and cell["output"] != REPEATED)
    return any(cell["code"] == code for cell in (*since_a_success, *refused))


def _not_run(code: str, reason: str) -> Cell:
    return Cell(code=code, status="not_run", output=reason, made=[], drew=False, advice=None)


def _add(state: CodeActState, cell: Cell) -> dict[str, Any]:
    return {"cells": [*state["cells"], cell]}
