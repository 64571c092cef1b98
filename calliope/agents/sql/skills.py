"""The SQL agent's model calls. Each can be made alone: the graph's nodes and the `/api/sql` routes both use them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd
import sqlglot
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from calliope.agents.briefing import briefed
from calliope.agents.sql.profile import profile
from calliope.agents.sql.state import Attempt
from calliope.charts import Chart, default_spec, draw, parse_spec
from calliope.core.errors import InvalidInput, ModelError, TooLarge
from calliope.core.words import stems
from calliope.models.gateway import ModelGateway
from calliope.runs.context import Resources
from calliope.sessions.conversation import Turn

SQL_TOKENS = 1024
SUMMARY_TOKENS = 300
SHORT_REPLY_TOKENS = 160
FOLLOWUPS = 3
WITHHELD_ERROR = "The database refused it. Its error is withheld, as it may quote private data."
# A fifth of the prompt budget, at about three characters a token.
PROFILE_CHARACTERS_PER_BUDGET_TOKEN = 0.6


@dataclass(frozen=True)
class SqlSkills:
    model: ModelGateway
    resources: Resources
    database: str
    instructions: Sequence[str] = ()

    def rewrite_question(self, question: str, turns: Sequence[Turn]) -> str:
        reply = self._ask("rewrite_question", {"max_tokens": SHORT_REPLY_TOKENS}, question=question, turns=turns)
        first_line = next((line for line in reply.splitlines() if line.strip() and not line.endswith(":")), "")
        rewritten = re.sub(r"^[\w ]*question:\s*", "", first_line, flags=re.IGNORECASE).strip(' "*`') or question
        # A rewrite with none of the follow-up's new words would only ask the earlier question again.
        earlier = turns[-1].question
        new_words = stems(question) - stems(earlier)
        return f"{earlier} {question}" if new_words and new_words.isdisjoint(stems(rewritten)) else rewritten

    def write_sql(
        self,
        question: str,
        knowledge: str,
        previous_sql: str | None = None,
        failures: Sequence[Attempt] = (),
        advice: Sequence[str] = (),
    ) -> str:
        """The model's whole reply."""
        return self._ask(
            "generate_sql",
            {"prefill": "```sql\n", "stop": ["```"], "max_tokens": SQL_TOKENS},
            question=question,
            knowledge=knowledge,
            previous_sql=previous_sql,
            failures=failures,
            advice=advice,
        )

    def describe(self, frame: pd.DataFrame) -> str:
        return profile(frame, int(self.model.prompt_budget * PROFILE_CHARACTERS_PER_BUDGET_TOKEN))

    def summarize(self, question: str | None, result: str) -> str:
        return self._ask("summarize", {"max_tokens": SUMMARY_TOKENS}, question=question, result=result)

    def chart(self, question: str | None, frame: pd.DataFrame, *, sql: str | None, by_rule: bool = False) -> Chart:
        """The model only picks a specification. When its pick does not fit the data, rules pick one."""
        usual, ordered = default_spec(frame, question or ""), not _groups_in_no_order(sql or "")
        if by_rule:
            return draw(usual, frame, ordered=ordered)
        options = {"prefill": "```json\n", "stop": ["```"], "max_tokens": SHORT_REPLY_TOKENS, "allow_cut_off": True}
        try:
            reply = self._ask("generate_chart", options, question=question, result=self.describe(frame))
            return draw(parse_spec(reply, frame), frame, ordered=ordered)
        except (InvalidInput, TooLarge, ModelError) as error:
            if isinstance(error, ModelError) and error.code != "model_cut_off":
                raise
            return draw(usual, frame, ordered=ordered)

    def followups(self, question: str | None, result: str) -> list[str]:
        options = {"max_tokens": SHORT_REPLY_TOKENS, "allow_cut_off": True}
        reply = self._ask("generate_followups", options, question=question, result=result, count=FOLLOWUPS)
        lines = (re.sub(r"^\s*(\d+[.)]|[-*•])\s+", "", line).strip(' "*') for line in reply.splitlines())
        return list(dict.fromkeys(line for line in lines if line.endswith(("?", "？"))))[:FOLLOWUPS]

    def _ask(self, template: str, options: dict[str, Any], **values: object) -> str:
        task = self.resources.prompts.render(f"sql/{template}", instructions=self.instructions, **values)
        return self.model.invoke(briefed(self.resources, self.model, self.database, task), **options).text.strip()


def _groups_in_no_order(sql: str) -> bool:
    """Whether the rows come as the engine happened to group them. A union's come in the order of its parts."""
    try:
        words = {token.token_type for token in sqlglot.tokenize(sql)}
    except TokenError:
        return False
    return TokenType.GROUP_BY in words and words.isdisjoint({TokenType.ORDER_BY, TokenType.UNION})
