import re
from typing import Any, Literal

from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt

from calliope.agents.codeact.cells import extract_code, failed_to_read, makes_up_data, named_files, opens
from calliope.agents.codeact.dialogue import describe_task, dialogue
from calliope.agents.codeact.fetching import fetch_named_tables
from calliope.agents.codeact.state import Cell, CodeActState, OwnCellState
from calliope.agents.conversation import Conversation, answer
from calliope.agents.figures import unverified_figures, warn_of_unverified
from calliope.agents.intent import asks_for_chart
from calliope.compose.context import Context
from calliope.core.errors import CalliopeError
from calliope.core.runs import Decision
from calliope.core.text import shorten
from calliope.sandbox.kernels import CellResult

CODE_TOKENS = 1500
PROSE_TOKENS = 500
KEPT_OUTPUT_CHARACTERS = 20_000
# A request with fewer clauses than this needs no plan.
PLANNED_FROM_CLAUSES = 4
_CLAUSE_END = re.compile(r"[.?!;]\s+|\n+|\bthen\b|[。？！；]")
_NOT_DONE = re.compile(r"(?:^\W*NEXT\b|\bNEXT:)\W*(.*)", re.DOTALL)
_LEAD_IN_TO_CODE = re.compile(r"[^.!?\n]*:\s*\Z")


def planner(state: CodeActState, runtime: Runtime[Context]) -> Command[Literal["call_model"]]:
    context = runtime.context
    conversation = Conversation.of(state["messages"], context.options.instructions)
    fetched = fetch_named_tables(context, conversation.message)
    task = describe_task(context, conversation, fetched)
    start: dict[str, Any] = {"task": task, "fetched": fetched, "plan": None, "cells": []}
    if len([clause for clause in _CLAUSE_END.split(conversation.message) if clause.strip()]) >= PLANNED_FROM_CLAUSES:
        messages = dialogue(state | start, context, "plan")  # type: ignore[arg-type]
        reply = context.model().invoke(messages, stop=["```"], max_tokens=PROSE_TOKENS, allow_cut_off=True)
        start["plan"] = reply.text.strip()
    return Command(update=start | {"approved_for_run": False}, goto="call_model")


def call_model(
    state: CodeActState, runtime: Runtime[Context]
) -> Command[Literal["approve", "execute_code", "reflector", "__end__"]]:
    context = runtime.context
    # With data at hand the model is started on a cell. Without, the message may be only "hello".
    must_code = bool(state["cells"]) or _has_data(context)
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

    if reason := _would_replace_real_data(state, context, code):
        return _give_up(context, reason)
    if any(cell["code"] == code and cell["status"] == "failed" for cell in state["cells"][-1:]) or _was_refused(
        state, code
    ):
        return Command(update=_add(state, _not_run(code, "This same cell did not work before.")), goto="reflector")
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
    result = _run(runtime.context, state["code"], state["fetched"])
    output = "\n".join(filter(None, [result.stdout.strip(), result.error.message if result.error else ""]))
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
        for name in _absent_files(state, context):
            if name in cell["output"]:
                return _give_up(context, _no_such_file(context, name))
    if cell["status"] != "ran":
        return _go_on(state, context, None)

    request = _request(state)
    first_advice = not any(each["advice"] for each in state["cells"])
    room_for_more = len(state["cells"]) < context.backends.settings.code_max_cells
    if first_advice and room_for_more and asks_for_chart(request) and not any(each["drew"] for each in state["cells"]):
        return _go_on(state, context, "Draw the chart that was asked for.")

    reply = context.model().invoke(dialogue(state, context, "reflect"), stop=["```"], max_tokens=PROSE_TOKENS).text
    text = _LEAD_IN_TO_CODE.sub("", reply).strip()
    if (not_done := _NOT_DONE.search(reply)) or not text:
        return _go_on(state, context, (not_done and not_done[1].strip()) or "Do what is left of the request.")
    if first_advice and room_for_more and unverified_figures(text, _evidence(state)):
        return _go_on(state, context, "Print every number that the answer needs.")
    return _finish(state, context, text)


def execute_own_code(state: OwnCellState, runtime: Runtime[Context]) -> dict[str, Any]:
    runtime.context.report.agent("codeact")
    result = _run(runtime.context, state["code"])
    if result.error:
        raise CalliopeError(result.error.code, result.error.message)
    return answer(result.stdout, code=state["code"], own_cell=True)


def _run(context: Context, code: str, fetched: dict[str, str] | None = None) -> CellResult:
    context.report.cell(code)
    result = context.workbench.run(code, context.cancel, fetched)
    context.report.stdout(result.stdout)
    if result.error:
        context.report.step_failed(result.error.code, result.error.message)
    for figure in result.charts:
        context.report.chart(figure, code)
    for file in result.files:
        context.report.file(file.model_dump())
    return result


def _write(state: CodeActState, context: Context, *, must_code: bool) -> str:
    options: dict[str, Any] = {"prefill": "```python\n", "stop": ["```"]} if must_code else {}
    closing = "write_code" if must_code else "write_code_or_reply"
    return context.model().invoke(dialogue(state, context, closing), max_tokens=CODE_TOKENS, **options).text


def _go_on(state: CodeActState, context: Context, advice: str | None) -> Command[Any]:
    *earlier, last = state["cells"]
    most = context.backends.settings.code_max_cells
    if len(state["cells"]) >= most:
        ending = f"The last one ended with: {shorten(last['output'], 600)}" if last["output"] else ""
        raise CalliopeError(
            "step_limit", f"The task was not done after {most} cells (CODE_MAX_CELLS). {ending}".strip()
        )
    return Command(update={"cells": [*earlier, last | {"advice": advice}]}, goto="call_model")


def _finish(state: CodeActState, context: Context, text: str) -> Command[Any]:
    warn_of_unverified(context.report, text, _evidence(state))
    code = "\n".join(cell["code"] for cell in state["cells"] if cell["status"] == "ran")
    return Command(update=answer(text, code=code or None), goto="__end__")


def _give_up(context: Context, reason: str) -> Command[Any]:
    context.report.outcome("cannot_answer")
    return Command(update=answer(reason), goto="__end__")


def _would_replace_real_data(state: CodeActState, context: Context, code: str) -> str | None:
    """Why the cell must not run: it makes up a table where the real one is missing or could not be read."""
    if not makes_up_data(code, _request(state), _evidence(state)):
        return None
    saves = re.search(r"\b(save|write|export|store|create)", _request(state), re.IGNORECASE)
    for name in _absent_files(state, context):
        if opens(code, name) or not saves:
            return _no_such_file(context, name)
    for cell in state["cells"]:
        if cell["status"] == "failed" and failed_to_read(cell["output"]):
            return (
                f"I could not read the data, and will not make any up. The error was: {cell['output'].splitlines()[-1]}"
            )
    if not saves and not _has_data(context):
        return "This session has no data to answer that from, and I will not make any up. Upload a file first."
    return None


def _absent_files(state: CodeActState, context: Context) -> list[str]:
    present = [file.path.lower() for file in context.workbench.workspace.list_files()]
    # Of a name with spaces, only the last word is seen as a name.
    return [
        n
        for n in named_files(_request(state))
        if not any(re.search(rf"(^|[/ ]){re.escape(n.lower())}$", p) for p in present)
    ]


def _no_such_file(context: Context, name: str) -> str:
    present = ", ".join(file.path for file in context.workbench.workspace.list_files()[:20]) or "none"
    return f"I could not read {name}: this session has no such file. Upload it and ask again. Its files are: {present}."


def _needs_approval(state: CodeActState, context: Context) -> bool:
    policy = context.backends.settings.code_approval
    unprotected = policy == "auto" and context.workbench.kernels.mode == "none"
    return (policy == "always" or unprotected or context.options.require_approval) and not state["approved_for_run"]


def _was_refused(state: CodeActState, code: str) -> bool:
    return any(cell["code"] == code and cell["status"] == "not_run" for cell in state["cells"])


def _has_data(context: Context) -> bool:
    workbench = context.workbench
    return bool(workbench.variables() or workbench.frames() or workbench.workspace.list_files())


def _request(state: CodeActState) -> str:
    return Conversation.of(state["messages"], None).message


def _evidence(state: CodeActState) -> str:
    return "\n".join([state["task"], *(f"{cell['output']} {' '.join(cell['made'])}" for cell in state["cells"])])


def _not_run(code: str, reason: str) -> Cell:
    return Cell(code=code, status="not_run", output=reason, made=[], drew=False, advice=None)


def _add(state: CodeActState, cell: Cell) -> dict[str, Any]:
    return {"cells": [*state["cells"], cell]}
