"""What data a run really has, so that a cell which makes some up in its place is not run."""

import re
from itertools import takewhile

from calliope.agents.choosing import choose
from calliope.agents.codeact.cells import failed_to_read, makes_up_data, named_files, only_writes
from calliope.agents.codeact.state import CodeActState
from calliope.runs.context import Context
from calliope.sessions.conversation import Conversation
from calliope.tools.folders import folder_files


def would_replace_real_data(state: CodeActState, context: Context, code: str) -> str | None:
    """Why the cell must not run: it makes up a table where the real one is missing, and nobody asked for that."""
    if not makes_up_data(code, _shown(state, state["task"])) or not (lack := _lack_of_data(state, context, code)):
        return None
    question = context.resources.prompts.render("codeact/invent", request=request_of(state))
    return None if choose(context.model(), [("user", question)], ["real", "invent"]) == "invent" else lack


def missing_file(state: CodeActState, context: Context) -> str | None:
    """What to tell the user if the last cell failed to read a file that they named and never uploaded."""
    error = _read_error(state) if state["cells"][-1]["status"] == "failed" else ""
    return next((_no_such_file(context, name) for name in _absent_files(state, context) if name in error), None)


def _lack_of_data(state: CodeActState, context: Context, code: str) -> str | None:
    if error := _read_error(state):
        return f"I could not read the data, and will not make any up. The error was: {error.splitlines()[-1]}"
    uses_real_data = "query(" in code or context.session.frames_for(code, state["fetched"])
    if uses_real_data or any(cell.get("anchors") for cell in state["cells"]):
        return None
    if absent := [name for name in _absent_files(state, context) if not only_writes(code, name)]:
        return _no_such_file(context, absent[0])
    if not has_data(context):
        return "This session has no data to answer that from, and I will not make any up. Upload a file first."
    return None


def _read_error(state: CodeActState) -> str:
    """The error of a read that failed, if no cell has given a table since."""
    since = takewhile(lambda cell: not cell.get("anchors"), reversed(state["cells"]))
    return next((each["output"] for each in since if each["status"] == "failed" and failed_to_read(each["output"])), "")


def _absent_files(state: CodeActState, context: Context) -> list[str]:
    present = [file.path.lower() for file in context.session.workspace.list_files()]
    present += [
        path.as_posix().lower() for paths in folder_files(context.resources.settings).values() for path in paths
    ]
    # Of a name with spaces, only the last word is seen as a name.
    return [
        n
        for n in named_files(re.sub(r"https?://\S+", "", request_of(state)))
        if not any(re.search(rf"(^|[/ ]){re.escape(n.lower())}$", p) for p in present)
    ]


def _no_such_file(context: Context, name: str) -> str:
    present = ", ".join(file.path for file in context.session.workspace.list_files()[:20]) or "none"
    return f"I could not read {name}: this session has no such file. Upload it and ask again. Its files are: {present}."


def has_files(context: Context) -> bool:
    return bool(context.session.workspace.list_files() or context.resources.settings.folders_json)


def has_data(context: Context) -> bool:
    return bool(context.session.variables() or context.session.frames()) or has_files(context)


def request_of(state: CodeActState) -> str:
    return Conversation.of(state["messages"], None).message


def evidence_of(state: CodeActState) -> str:
    """Where an answer's figures may come from. The code has its periods and thresholds."""
    ran = (cell for cell in state["cells"] if cell["status"] == "ran")
    shown = _shown(state, state.get("evidence", state["task"]))
    return "\n".join([shown, *(text for cell in ran for text in (cell["code"], *cell.get("anchors", {}).values()))])


def _shown(state: CodeActState, task: str) -> str:
    outputs = (f"{cell['output']} {' '.join(cell['made'])}" for cell in state["cells"])
    return "\n".join([task, state["database"] or "", *outputs])
