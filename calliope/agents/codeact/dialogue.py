"""The messages that the model sees. Each call extends the last one's, so a provider's cache covers all but the end."""

from calliope.agents.codeact.profiles import column_profiles
from calliope.agents.codeact.state import CodeActState
from calliope.agents.codeact.tools import describe_tools
from calliope.core.table import DEFAULT_PAGE_ROWS
from calliope.core.text import shorten
from calliope.models.prompts import Messages
from calliope.runs.context import Context
from calliope.sessions.conversation import Conversation
from calliope.tools.folders import folder_files

RECENT_TURNS = 2
# Outputs together get half of the prompt budget, at about two characters a token for numbers and tracebacks.
OUTPUT_CHARACTERS_PER_BUDGET_TOKEN = 1
WHOLE_CELLS = 3


def describe_task(context: Context, conversation: Conversation, fetched: dict[str, str]) -> str:
    session = context.session
    frames, settings = session.frames(fetched, rows=DEFAULT_PAGE_ROWS), context.resources.settings
    return context.resources.prompts.render(
        "codeact/task",
        conversation=conversation,
        turns=conversation.earlier[-RECENT_TURNS:],
        frames=frames,
        profiles={frame.variable: column_profiles(frame.table) for frame in frames},
        variables=session.variables(),
        losses=session.losses(),
        settings=settings,
        folders={
            name: [path.relative_to(settings.folders_json[name]).as_posix() for path in paths]
            for name, paths in folder_files(settings).items()
        },
        files=session.workspace.list_files(),
    )


def dialogue(state: CodeActState, context: Context, closing: str) -> Messages:
    """`closing` names the template that ends the last user message, and says what to write now."""
    render = context.resources.prompts.render
    cells = state["cells"]
    room = int(context.model("codeact").prompt_budget * OUTPUT_CHARACTERS_PER_BUDGET_TOKEN) // (2 * WHOLE_CELLS)
    tools = describe_tools(context)
    messages = [("system", render("codeact/system", tools=tools)), ("user", render("codeact/opening", **state))]
    for index, cell in enumerate(cells):
        most = room if index >= len(cells) - WHOLE_CELLS else room // 4
        code = cell["code"] if index == len(cells) - 1 else shorten(cell["code"], most)
        messages.append(("assistant", f"```python\n{code}\n```"))
        messages.append(("user", render("codeact/output", cell=cell, output=shorten(cell["output"], most))))
    conversation = Conversation.of(state["messages"], context.options.instructions)
    ending = render(
        f"codeact/{closing}",
        request=conversation.message,
        instructions=conversation.instructions,
        planned=bool(state["plan"]),
        cell=cells[-1] if cells else None,
    )
    return [*messages[:-1], ("user", f"{messages[-1][1]}\n\n{ending}")]
