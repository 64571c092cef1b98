"""The loop: a reply with a cell runs it, and a reply with none is the answer.

A guided model also gets a plan for a long request, has its cells begun for it, and is asked for a verdict on each.
"""

import re
from itertools import takewhile
from typing import Any, Literal

from langgraph.runtime import Runtime
from langgraph.types import Command, interrupt

from calliope.agents.codeact import fetching, grounding
from calliope.agents.codeact.cells import ends_in_a_string, extract_code, words_before
from calliope.agents.codeact.dialogue import cells_left, describe_task, dialogue, is_guided
from calliope.agents.codeact.plan import needs_plan, read_plan, revised
from calliope.agents.codeact.repairs import repaired
from calliope.agents.codeact.running import run_cell
from calliope.agents.codeact.state import Cell, CodeActState, SentBack
from calliope.core.errors import CalliopeError, Conflict
from calliope.core.links import dead_links, without_links
from calliope.core.runs import Decision, PlanStep
from calliope.core.text import shorten
from calliope.runs.context import Context
from calliope.runs.figures import unverified_figures, warn_of_unverified
from calliope.sessions.conversation import Conversation, answer
from calliope.sessions.notebook.actions import Ran
from calliope.sessions.notebook.failed_cells import trim_failed_cells

REPEATED = "This same cell did not work before."
JUST_RAN = "It is the cell that has just run. To answer, reply with no python block."
_ABOUT_A_REPEAT = (REPEATED, JUST_RAN)
# At temperature 0, a model that has repeated a cell goes on repeating it.
UNSTICKING_TEMPERATURE = 0.8
PLAN_TOKENS = 500
_CALLS_QUERY = re.compile(r"(?<![.\w])query\(")
_NOT_DONE = re.compile(r"(?:^\W*NEXT\b|\bNEXT:)\W*(.*)", re.DOTALL)  # as the verdict's prompt defines it

_AfterAReply = Command[Literal["call_model", "approve", "execute_code", "reflector", "__end__"]]


def planner(state: CodeActState, runtime: Runtime[Context]) -> Command[Literal["call_model"]]:
    context = runtime.context
    if context.in_cell:
        raise Conflict("kernel_busy", "A cell cannot ask for code to be run: that code would wait for the cell to end.")
    conversation = Conversation.of(state["messages"], context.options.instructions)
    context.session.kernels.check_available()
    context.session.prestart()
    fetched = fetching.fetch_named_tables(context, conversation.message)
    retrieved = None if fetched and is_guided(context) else fetching.likely_database(context, conversation)
    is_meant = retrieved is not None and fetching.is_meant(context, conversation, retrieved)
    # A schema that it does not need distracts a guided model from the files.
    is_shown = is_meant or not (is_guided(context) and grounding.has_files(context))
    # Fixed now, since a cell's own query would become the last result.
    fetched = fetched or context.session.last_result(context.latest_result.get("id"))
    start: dict[str, Any] = {
        **fetching.describe_database(context, retrieved if is_shown else None),
        "about_data": is_meant or grounding.has_data(context),
        "fetched": fetched,
        "plan": [],
        "cells": [],
    }
    start |= describe_task(state | start, context, conversation)  # type: ignore[arg-type]
    if is_guided(context) and needs_plan(conversation.message):
        messages = dialogue(state | start, context, "plan")  # type: ignore[arg-type]
        reply = context.model().invoke(messages, stop=["```"], max_tokens=PLAN_TOKENS, allow_cut_off=True)
        was_cut_off = reply.response_metadata["finish_reason"] == "length"
        start["plan"] = _show_plan(context, read_plan(reply.text.rpartition("\n")[0] if was_cut_off else reply.text))
    return Command(update=start | {"revised_plan": start["plan"], "approved_for_run": False}, goto="call_model")


def call_model(state: CodeActState, runtime: Runtime[Context]) -> _AfterAReply:
    """Asks for the first cell, for another after a mistake, or for a conclusion once the cells are used up."""
    context, cells = runtime.context, state["cells"]
    if not cells_left(state, context):
        return _conclude(state, context)
    options = {"temperature": UNSTICKING_TEMPERATURE} if cells and cells[-1]["output"] == REPEATED else {}
    if not is_guided(context):
        reply = _ask(state, context, None, **options)
    elif cells or state.get("about_data") or "sent_back" in state:
        reply = _ask(state, context, "write_code", prefill="```python\n", stop=["```"], **options)
        if ends_in_a_string(reply):  # The stop sequence was part of the code.
            reply = _ask(state, context, "write_code", prefill="```python\n", **options)
    else:
        reply = _ask(state, context, "write_code_or_reply")
    return _act_on(state, context, reply, extract_code(reply, is_expected=is_guided(context)))


def approve(state: CodeActState, runtime: Runtime[Context]) -> Command[Literal["execute_code", "reflector", "__end__"]]:
    """Asks a person whether the cell may run. It starts again when they decide, so it does nothing before asking."""
    decision = Decision(**interrupt({"kind": "code", "code": state["code"]}))
    if decision.approved:
        return Command(update={"approved_for_run": decision.rest_of_run}, goto="execute_code")
    if not decision.reason:
        return _give_up(runtime.context, "You refused the code, so I did not run it.")
    return _not_run(state, state["code"], f"The user refused it: {decision.reason}")


def execute_code(state: CodeActState, runtime: Runtime[Context]) -> Command[Literal["reflector"]]:
    context, shown = runtime.context, {}
    if not state["database"] and _CALLS_QUERY.search(state["code"]):
        # From now on the model has the schema and the rules.
        conversation = Conversation.of(state["messages"], context.options.instructions)
        shown = fetching.describe_database(context, fetching.likely_database(context, conversation))
    return Command(update={"cells": [*state["cells"], run_cell(state, context)], **shown}, goto="reflector")


def reflector(state: CodeActState, runtime: Runtime[Context]) -> _AfterAReply:
    """Shows the model what its cell gave. It replies with the answer, or with the next cell."""
    context, cell = runtime.context, state["cells"][-1]
    if is_guided(context) and (missing := grounding.missing_file(state, context)):
        return _give_up(context, missing)
    if cell["status"] != "ran" or not (is_guided(context) or cells_left(state, context)):
        return Command(goto="call_model")
    reply = _ask(state, context, "reflect" if is_guided(context) else None)
    code = extract_code(reply)
    if not is_guided(context):
        return _act_on(state, context, reply, code)

    if code and any(each["code"] == code and each["status"] == "ran" for each in state["cells"]):
        reply, code = _answer_before_cell(reply), None  # It only shows its work.
    update: dict[str, Any] = {"advice": "Do what is left of the request."}
    if (not_done := _NOT_DONE.search(words_before(reply))) and (next_step := not_done[1].strip()):
        plan = [PlanStep(**step) for step in state["revised_plan"]]
        update = {"advice": next_step, "revised_plan": plan and _show_plan(context, revised(plan, next_step))}
    if code and cells_left(state, context):
        return _propose(state, context, code, update)
    if code or not_done or not reply:
        return Command(update=update, goto="call_model")
    return _check_answer(state, context, reply)


def _ask(state: CodeActState, context: Context, closing: str | None, **options: Any) -> str:
    return str(context.model().invoke(dialogue(state, context, closing), **options).text.strip())


def _act_on(state: CodeActState, context: Context, reply: str, code: str | None) -> Command[Any]:
    if code:
        return _propose(state, context, code, {"said": "" if is_guided(context) else words_before(reply)})
    if not (words := reply.removeprefix("```python").strip()):
        raise CalliopeError("no_code", "The model wrote neither code nor an answer. Try other words.")
    return _check_answer(state, context, words)


def _propose(state: CodeActState, context: Context, code: str, update: dict[str, Any]) -> Command[Any]:
    """Sends a cell on to be approved and run, unless it is no use or would make up data."""
    if all(line.lstrip().startswith("#") for line in code.splitlines() if line.strip()):
        return _give_up(context, re.sub(r"^\s*#\s*", "", code, flags=re.MULTILINE))
    if reason := grounding.would_replace_real_data(state, context, code):
        return _give_up(context, reason)
    session = context.session
    uploads = session.sessions.uploads(session.session_id)
    code = repaired(code, uploads, grounding.request_of(state), session.workspace.is_as_uploaded)
    if _did_not_work(state, code):
        return _not_run(state, code, REPEATED)
    if any(cell["code"] == code for cell in state["cells"][-1:]):  # It may only be showing its work.
        return _not_run(state, code, JUST_RAN)
    return Command(
        update=update | {"code": code}, goto="approve" if _needs_approval(state, context) else "execute_code"
    )


def _conclude(state: CodeActState, context: Context) -> Command[Any]:
    cells = state["cells"]
    ran_out = f"The task was not done after {len(cells)} cells (CODE_MAX_CELLS)."
    if any(cell["status"] == "ran" for cell in cells):
        reply = _ask(state, context, "conclude")
        if words := _answer_before_cell(reply) if extract_code(reply) else reply:
            message = f"All {len(cells)} cells (CODE_MAX_CELLS) were used, so the answer may be incomplete."
            context.report.warning("out_of_cells", message)
            return _check_answer(state, context, words)
    output = next(cell["output"] for cell in reversed(cells) if cell["output"] not in _ABOUT_A_REPEAT)
    raise CalliopeError("step_limit", f"{ran_out} The last one ended with: {shorten(output, 600) or 'no output'}")


def _answer_before_cell(reply: str) -> str:
    """Words that end in a colon only lead up to the cell."""
    return "" if (words := words_before(reply)).endswith((":", "：")) else words


def _check_answer(state: CodeActState, context: Context, text: str) -> Command[Any]:
    """An answer with a figure or a link that nothing gave goes back to the model, once."""
    cells, evidence = state["cells"], grounding.evidence_of(state)
    figures = unverified_figures(text, evidence)
    links = dead_links(text, [anchor for cell in cells for anchor in cell.get("anchors", ())])
    if (figures or links) and "sent_back" not in state:
        sent_back = SentBack(after=len(cells), draft=text, figures=figures, links=links)
        update = {"sent_back": sent_back, "advice": "Print every number that the answer needs."}
        return Command(update=update, goto="call_model")
    warn_of_unverified(context.report, text, evidence)
    if links:
        context.report.warning("unverified_link", "The answer cited a table or chart that this run did not make.")
    text, code = without_links(text, links), _code_to_rerun(cells)
    if cells and not code:
        return _give_up(context, text)
    if state["revised_plan"]:
        _show_plan(context, [PlanStep(step=each["step"], done=True) for each in state["revised_plan"]])
    datasource = next((cell["datasource"] for cell in reversed(cells) if cell.get("datasource")), None)
    return Command(update=answer(text, code=code or None, datasource=datasource), goto="__end__")


def _code_to_rerun(cells: list[Cell]) -> str:
    """The cells that worked, and whatever they took from one that failed."""
    ran = []
    for cell in (cell for cell in cells if cell["status"] != "not_run"):
        error = cell["output"] if cell["status"] == "failed" else None
        ran.append(Ran(cell["code"], {}, error=error, finished=True, files=[{"path": path} for path in cell["made"]]))
    trim_failed_cells(ran)
    return "\n".join(cell.code for cell in ran if cell.code)


def _give_up(context: Context, reason: str) -> Command[Any]:
    context.report.outcome("cannot_answer")
    return Command(update=answer(reason), goto="__end__")


def _show_plan(context: Context, plan: list[PlanStep]) -> list[dict[str, Any]]:
    context.report.plan(plan)
    return [step.model_dump() for step in plan]


def _needs_approval(state: CodeActState, context: Context) -> bool:
    policy = context.resources.settings.code_approval
    unprotected = policy == "auto" and context.session.kernels.mode == "none"
    return (policy == "always" or unprotected or context.options.require_approval) and not state["approved_for_run"]


def _did_not_work(state: CodeActState, code: str) -> bool:
    """A cell that failed may work once another has run. One that was refused stays refused."""
    since_a_success = takewhile(lambda cell: cell["status"] != "ran", reversed(state["cells"]))
    refused = (cell for cell in state["cells"] if cell["status"] == "not_run" and cell["output"] not in _ABOUT_A_REPEAT)
    return any(cell["code"] == code for cell in (*since_a_success, *refused))


def _not_run(state: CodeActState, code: str, reason: str) -> Command[Any]:
    cell = Cell(code=code, status="not_run", output=reason, made=[], drew=False)
    return Command(update={"cells": [*state["cells"], cell]}, goto="reflector")
