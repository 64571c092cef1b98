"""A conversation as turns, and the message with which an agent ends one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, SystemMessage
from pydantic import Field

CHAT = "chat"  # the `agent` of a plain answer
TOPIC_QUESTIONS = 3


@dataclass(frozen=True)
class Query:
    sql: str
    datasource: str


@dataclass(frozen=True)
class Turn:
    """A question, its answer, and how that was reached."""

    question: str = ""  # standing on its own, where an agent rewrote it
    answer: str = ""
    agent: str | None = None
    sql: str | None = None
    datasource: str | None = None
    assumptions: list[str] | None = None
    instructions: list[str] | None = None  # that `sql` was written under
    reading: str | None = None  # the one that the user took, in place of the first answer's
    rule: str | None = None  # that the user's correction teaches, as the model worded it with its query
    table_id: str | None = None  # of its result
    code: str | None = None
    own_cell: bool = False  # the user ran `code`, and asked nothing
    verbatim: bool = False  # the answer is not Markdown
    # The transcript fills in these.
    said: str = ""  # the user's own words
    queries: list[Query] = field(default_factory=list)  # all that its run made
    unverified: list[str] = field(default_factory=list)  # the answer's figures that the user was warned of


class Answer(AIMessage):
    """An agent's whole result. It is a message, so it also passes through a graph whose state has only `messages`."""

    turn: Turn = Field(default_factory=Turn)


def answer(text: str, **details: Any) -> dict[str, Any]:
    """The state update that ends an agent's turn. `details` are fields of `Turn`, which later turns can read."""
    return {"messages": [Answer(content=text, turn=Turn(**details))]}


def turn_of(message: AnyMessage) -> Turn:
    """What an answer says of itself. That of a user's own graph says nothing."""
    return message.turn if isinstance(message, Answer) else Turn()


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
                turns.append(Turn(str(message.text), said=str(message.text)))
            elif isinstance(message, AIMessage) and turns:
                turn, said = turn_of(message), turns[-1].said
                turns[-1] = replace(turn, question=turn.question or said, answer=str(message.text), said=said)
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
    def topic(self) -> str:
        """The last few questions, since a follow-up seldom names the tables and the terms that it is about."""
        asked = [turn.question for turn in self.earlier if not turn.own_cell and turn.agent != CHAT]
        return "\n".join(asked[-TOPIC_QUESTIONS:])

    @property
    def readings(self) -> list[str]:
        """Those that the user took, the latest first."""
        return [turn.reading for turn in reversed(self.earlier) if turn.reading]

    @property
    def datasource(self) -> str | None:
        return next((turn.datasource for turn in reversed(self.earlier) if turn.datasource), None)
