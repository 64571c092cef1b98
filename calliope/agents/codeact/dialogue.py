"""The messages that the model sees. Each call extends the last one's, so a provider's cache covers all but the end."""

from calliope.agents.codeact.state import CodeActState
from calliope.agents.conversation import Conversation
from calliope.compose.context import Context
from calliope.core.text import shorten
from calliope.models.prompts import Messages

RECENT_TURNS = 2
# Outputs together get half of the prompt budget, at about two characters a token for numbers and tracebacks.
OUTPUT_CHARACTERS_PER_BUDGET_TOKEN = 1
WHOLE_CELLS = 3


def describe_task(context: Context, conversation: Conversation, fetched: dict[str, str]) -> str:
    workbench = context.workbench
    variables = workbench.variables()
    return context.backends.prompts.render(
        "codeact/task",
        conversation=conversation,
        turns=conversation.earlier[-RECENT_TURNS:],
        frames=workbench.frames(fetched),
        variables=variables,
        files=workbench.workspace.list_files(),
    )


def dialogue(state: CodeActState, context: Context, closing: str) -> Messages:
    """`closing` names the template that ends the last user message, and says what to write now."""
    render = context.backends.prompts.render
    cells = state["cells"]
    room = int(context.model("codeact").prompt_budget * OUTPUT_CHARACTERS_PER_BUDGET_TOKEN) // (2 * WHOLE_CELLS)
    messages = [("system", render("codeact/system")), ("user", render("codeact/opening", **state))]
    for index, cell in enumerate(cells):
        most = room if index >= len(cells) - WHOLE_CELLS else room // 4
        code = cell["code"] if index == len(cells) - 1 else shorten(cell["code"], most)
        messages.append(("assistant", f"```python\n{code}\n```"))
        messages.append(("user", render("codeact/output", cell=cell, output=shorten(cell["output"], most))))
    request = Conversation.of(state["messages"], None).message
    ending = render(
        f"codeact/{closing}", request=request, planned=bool(state["plan"]), cell=cells[-1] if cells else None
    )
    return [*messages[:-1], ("user", f"{messages[-1][1]}\n\n{ending}")]
