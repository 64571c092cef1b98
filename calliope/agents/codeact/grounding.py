"""What data a run really has, so that a cell which makes some up in its place is not run."""

import re

from calliope.agents.codeact.cells import failed_to_read, makes_up_data, named_files, opens
from calliope.agents.codeact.state import CodeActState
from calliope.runs.context import Context
from calliope.sessions.conversation import Conversation
from calliope.tools.folders import folder_files


def would_replace_real_data(state: CodeActState, context: Context, code: str) -> str | None:
    """Why the cell must not run: it makes up a table where the real one is missing or could not be read."""
    if not makes_up_data(code, request_of(state), evidence_of(state)):
        return None
    saves = re.search(r"\b(save|write|export|store|create)", request_of(state), re.IGNORECASE)
    for name in absent_files(state, context):
        if opens(code, name) or not saves:
            return no_such_file(context, name)
    for cell in state["cells"]:
        if cell["status"] == "failed" and failed_to_read(cell["output"]):
            return (
                f"I could not read the data, and will not make any up. The error was: {cell['output'].splitlines()[-1]}"
            )
    if not (saves or state["database"] or has_data(context)):
        return "This session has no data to answer that from, and I will not make any up. Upload a file first."
    return None


def absent_files(state: CodeActState, context: Context) -> list[str]:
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


def no_such_file(context: Context, name: str) -> str:
    present = ", ".join(file.path for file in context.session.workspace.list_files()[:20]) or "none"
    return f"I could not read {name}: this session has no such file. Upload it and ask again. Its files are: {present}."


def has_data(context: Context) -> bool:
    session = context.session
    return bool(
        session.variables()
        or session.frames()
        or session.workspace.list_files()
        or context.resources.settings.folders_json
    )


def request_of(state: CodeActState) -> str:
    return Conversation.of(state["messages"], None).message


def evidence_of(state: CodeActState) -> str:
    return "\n".join(
        [
            state["task"],
            state["database"] or "",
            *(f"{cell['output']} {' '.join(cell['made'])}" for cell in state["cells"]),
        ]
    )
