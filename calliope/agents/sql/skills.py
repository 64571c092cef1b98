"""The SQL agent's model calls. Each can be made alone: the graph's nodes and the `/api/sql` routes both use them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from calliope.agents.briefing import briefed, tokens_left
from calliope.agents.choosing import choose
from calliope.agents.memory import LEAST_TOKENS, with_memory
from calliope.agents.sql.profile import profile
from calliope.agents.sql.result import Result
from calliope.agents.sql.state import Attempt, Brief
from calliope.core.table import Table
from calliope.models.gateway import ModelGateway
from calliope.models.prompts import Messages
from calliope.runs.context import Resources
from calliope.sessions.conversation import Turn
from calliope.sql.words import stems

SQL_TOKENS = 1024
SUMMARY_TOKENS = CHART_TOKENS = 300
SHORT_REPLY_TOKENS = 160
FOLLOWUPS = 3
ROWS_SHARE = 0.7
ROWS_TOKENS, GUIDED_ROWS_TOKENS = 24_000, 2500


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
        self, brief: Brief, failures: list[Attempt], advice: list[str], looked_up: list[tuple[str, str]], left: int
    ) -> str:
        """The model's whole reply. `left` is the number of look-ups that it may still make."""
        told = {"message": brief["question"], **brief, "failures": failures, "advice": advice}
        if not self.model.model_profile.guided:
            return self._ask("work_out_sql", {}, **told | {"looked_up": looked_up, "lookups_left": left})
        aids = {"prefill": "```sql\n", "max_tokens": SQL_TOKENS}
        reply = self._ask("generate_sql", aids | {"stop": ["```"]}, **told)
        # Stopped at the end of an echo of the schema, it had not come to its query.
        is_echo = reply.count("```") == 1 and re.match(r"(?i)```sql\s+(--.*\s+)*CREATE\s", reply)
        return self._ask("generate_sql", aids, **told) if is_echo else reply

    def in_english(self, question: str) -> str:
        options = {"prefill": 'In English: "', "stop": ['"\n', "\n"], "max_tokens": SHORT_REPLY_TOKENS}
        reply = self._ask("in_english", options | {"allow_cut_off": True}, question=question)
        return reply.removeprefix("In English:").strip(' "')

    def pick(self, question: str, words: str, options: Mapping[str, str]) -> str | None:
        """The option that some of a question's words stand for, if any. Each option comes with its meaning."""
        prompt = self._prompt("pick", question=question, words=words, options=options)
        return picked if (picked := choose(self.model, prompt, [*options, "none"])) in options else None

    def first_prompt(self, brief: Brief) -> Messages:
        """What `write_sql` would send, before any look-up or failure."""
        template = "generate_sql" if self.model.model_profile.guided else "work_out_sql"
        return self._prompt(template, **{**brief, "failures": [], "advice": [], "looked_up": [], "lookups_left": 1})

    def room_for_rows(self, brief: Brief | None) -> int:
        """In tokens: a share of what the rest of the prompt leaves, and no more than the model reads in good time."""
        beside = self.first_prompt(brief) if brief else briefed(self.resources, self.model, self.database, "")
        left = max(tokens_left(self.model, beside), LEAST_TOKENS)
        return min(int(left * ROWS_SHARE), GUIDED_ROWS_TOKENS if self.model.model_profile.guided else ROWS_TOKENS)

    def describe(self, frame: pd.DataFrame, brief: Brief | None = None) -> str:
        return profile(frame, self.room_for_rows(brief))

    def summarize(
        self, question: str | None, result: str, brief: Brief | None = None, faults: Sequence[str] = ()
    ) -> str:
        """`faults` say what was wrong with an earlier summary."""
        told = {"question": question, "result": result, "brief": brief, "earlier": brief and brief.get("earlier")}
        return self._ask(
            "summarize_again" if faults else "summarize", {"max_tokens": SUMMARY_TOKENS}, faults=faults, **told
        )

    def read_summary(self, summary: str, kind: str, subject: str, measure: str, choices: list[str]) -> str | None:
        """What a summary's words say of a row's rank or a figure's sign. The model is not shown the result."""
        prompt = self._prompt("read_summary", summary=summary, kind=kind, subject=subject, measure=measure)
        return choose(self.model, prompt, choices)

    def wants_chart(self, message: str) -> bool:
        return choose(self.model, self._prompt("wants_chart", message=message), ["yes", "no"]) == "yes"

    def chart(self, question: str, frame: pd.DataFrame) -> str:
        """The model's reply, which should hold a specification."""
        options = {"prefill": "```json\n", "stop": ["```"], "max_tokens": CHART_TOKENS, "allow_cut_off": True}
        return self._ask("generate_chart", options, question=question, result=self.describe(frame))

    def result(self, table: Table, frame: pd.DataFrame, asked: str, notes: str) -> Result:
        """What a summary or a chart is held against. `asked` holds the user's words."""
        sources = self.resources.datasources
        dialect = sources.get(table.datasource).dialect if table.datasource in sources else None
        asked = "\n".join([asked, *self.instructions]).strip()
        return Result(frame, table.sql or "", dialect, asked, notes, self.database)

    def followups(self, question: str | None, result: str) -> list[str]:
        options = {"max_tokens": SHORT_REPLY_TOKENS, "allow_cut_off": True}
        reply = self._ask("generate_followups", options, question=question, result=result, count=FOLLOWUPS)
        lines = (re.sub(r"^\s*(\d+[.)]|[-*•])\s+", "", line).strip(' "*') for line in reply.splitlines())
        return list(dict.fromkeys(line for line in lines if line.endswith(("?", "？"))))[:FOLLOWUPS]

    def _ask(self, template: str, aids: dict[str, Any], **values: object) -> str:
        """`aids` begin, stop and limit the reply of a guided model. Any other writes as it likes."""
        options = aids if self.model.model_profile.guided else {}
        return self.model.invoke(self._prompt(template, **values), **options).text.strip()

    def _prompt(self, template: str, **values: object) -> Messages:
        values = {"has_metrics": False} | values
        values |= {"instructions": self.instructions, "guided": self.model.model_profile.guided}

        def prompt(earlier: str) -> Messages:
            past = {"earlier": earlier, "previous_sql": earlier and values.get("previous_sql")}
            task = self.resources.prompts.render(f"sql/{template}", **values | past)
            return briefed(self.resources, self.model, self.database, task)

        return with_memory(self.model, prompt, str(values.get("earlier") or ""))
