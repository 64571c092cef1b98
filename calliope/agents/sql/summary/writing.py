"""A summary that the result bears out: the model's first, its second, or a plain one made by program."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from calliope.agents.sql.profile import stated_result
from calliope.agents.sql.result import Result
from calliope.agents.sql.skills import SqlSkills
from calliope.agents.sql.state import Brief
from calliope.agents.sql.summary.fault import CHOICES, Fault
from calliope.agents.sql.summary.figures import Figures
from calliope.agents.sql.summary.ranking import ranking_faults, stranger_faults
from calliope.core.errors import ModelError, TooLarge
from calliope.core.table import Table
from calliope.sql.values import ValueIndex

MOST_FAULTS_TOLD = 5
MOST_QUESTIONS = 2
STATED_ROWS, MOST_STATED_ROWS = 5, 20


@dataclass(frozen=True)
class Worded:
    text: str
    is_plain: bool = False  # made by program, so not Markdown


class SummaryWriter:
    def __init__(self, skills: SqlSkills, table: Table, result: Result) -> None:
        self.skills, self.table, self.result = skills, table, result
        resources = skills.resources
        self.values = (
            resources.retriever.values(resources.datasources.get(table.datasource)) if result.dialect else None
        )

    def write(
        self,
        question: str | None,
        described: str,
        brief: Brief | None = None,
        on_faults: Callable[[str], None] = lambda _: None,
    ) -> Worded:
        summary = self.skills.summarize(question, described, brief)
        if not (faults := self._faults(summary)):
            return Worded(summary)
        on_faults(" ".join(faults))
        # The table is there, so a model that fails now does not fail the answer.
        with suppress(ModelError, TooLarge):
            summary = self.skills.summarize(question, described, brief, faults)
            if summary and not self._faults(summary):
                return Worded(summary)
        return Worded(stated_result(self.table, self._rows_to_state()), is_plain=True)

    def _faults(self, summary: str) -> list[str]:
        found = find_faults(summary, self.result, self.values)
        # With one sure fault it is written again anyway, so the model is asked nothing.
        sure = [fault.told for fault in found if not fault.depends_on]
        doubts = () if sure else found[:MOST_QUESTIONS]
        return sure[:MOST_FAULTS_TOLD] or [fault.told for fault in doubts if self._stands(fault, summary)]

    def _stands(self, fault: Fault, summary: str) -> bool:
        """A doubt stands unless the model clearly reads the summary in a way that is right."""
        kind = str(fault.depends_on)
        with suppress(ModelError, TooLarge):
            choice = self.skills.read_summary(summary, kind, fault.subject, fault.measure, CHOICES[kind])
            return choice not in fault.unless
        return True

    def _rows_to_state(self) -> int:
        """Enough to hold all that tie for the first place."""
        if not self.result.ranked_by:
            return STATED_ROWS
        values = self.result.measures[self.result.ranked_by]
        return min(max(STATED_ROWS, int((values == values[0]).sum())), MOST_STATED_ROWS)


def find_faults(summary: str, result: Result, values: ValueIndex | None = None) -> list[Fault]:
    with np.errstate(all="ignore"):  # A result may hold infinities.
        faults = [*Figures(summary, result).faults(), *ranking_faults(summary, result)]
    return list(dict.fromkeys([*faults, *stranger_faults(summary, result, values)]))
