"""Reads the transcript that an agent is handed as `messages`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage

from calliope.core.text import shorten

CHAT = "chat"  # the `agent` of a plain answer
RECALLED_MESSAGES = 20
RECALLED_CHARACTERS = 600
# What the transcript keeps of an answer, beside its text.
DETAILS = ("question", "agent", "sql", "datasource", "instructions", "code", "own_cell")


@dataclass
class Turn:
    question: str  # standing on its own, where an agent rewrote it
    answer: str = ""
    agent: str | None = None
    sql: str | None = None
    datasource: str | None = None
    instructions: list[str] | None = None  # that `sql` was written under
    code: str | None = None
    own_cell: bool | None = None  # the user ran `code`, and asked nothing


@dataclass(frozen=True)
class Conversation:
    message: str
    earlier: list[Turn]
    instructions: list[str]

    @classmethod
    def of(cls, messages: Sequence[AnyMessage], instructions: str | None) -> "Conversation":
        turns: list[Turn] = []
        for message in messages[:-1]:
            if isinstance(message, HumanMessage):
                turns.append(Turn(shorten(message.text, RECALLED_CHARACTERS)))
            elif isinstance(message, AIMessage) and turns:
                details = message.response_metadata
                turns[-1] = Turn(
                    shorten(details.get("question") or turns[-1].question, RECALLED_CHARACTERS),
                    shorten(message.text, RECALLED_CHARACTERS),
                    **{name: details.get(name) for name in DETAILS if name != "question"},
                )
        standing: list[str] = [message.text for message in messages if isinstance(message, SystemMessage)]
        return cls(messages[-1].text, turns, [*standing, instructions] if instructions else standing)

    @property
    def hint(self) -> str:
        """The instructions as one text, which is how a trained pair holds them."""
        return " ".join(self.instructions)

    @property
    def last_question(self) -> Turn | None:
        """The turn that a follow-up builds on. A "thanks", or a cell of the user's, in between does not count."""
        asked = [turn for turn in self.earlier if not turn.own_cell]
        return next(reversed([turn for turn in asked if turn.agent != CHAT] or asked), None)

    @property
    def datasource(self) -> str | None:
        return next((turn.datasource for turn in reversed(self.earlier) if turn.datasource), None)


def answer(text: str, **details: Any) -> dict[str, Any]:
    """The state update that ends an agent's turn. `details` come back in later turns as the fields of `Turn`.

    With `verbatim=True`, the text is not Markdown.
    """
    return {"messages": [AIMessage(text, response_metadata=details)]}
