"""Holds the rows that a summary singles out against their places in the result. It reads no word of any language."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from calliope.agents.sql.result import Result, Values
from calliope.agents.sql.summary.fault import Fault
from calliope.agents.sql.summary.mentions import SENTENCE_END, Mention, blanked, mentions_in, rows_named
from calliope.sql.values import ValueIndex
from calliope.sql.words import stems

# A summary need not name more tied rows than this.
MOST_NAMED = 5


def ranking_faults(summary: str, result: Result) -> Iterator[Fault]:
    """A summary that starts with the leading row, and names all that tie with it, raises no doubt."""
    mentions = _singled_out(summary, result)
    if mentions and result.measures:
        yield from _Ranking(summary, result, mentions).faults()


def stranger_faults(summary: str, result: Result, values: ValueIndex | None) -> Iterator[Fault]:
    """A summary that names no row of the result, but another stored value of the same column, has the wrong row."""
    if values is None or result.frame.empty or mentions_in(summary, result):
        return
    given = f"{result.asked}\n{result.sql}".casefold()
    for found in values.mentioned_in(summary):
        for label in (column[0] for column in result.labels.values()):
            alike = values.alike(found.table, found.column, label)
            if alike and found.value not in alike and found.value in summary and found.value.casefold() not in given:
                yield Fault(f"{found.value} is not in the result, which has {label}.")


class _Ranking:
    def __init__(self, summary: str, result: Result, mentions: list[Mention]) -> None:
        self.summary, self.result, self.mentions, self.first = summary, result, mentions, mentions[0]
        self.named = rows_named([mention for mention in mentions if mention.column == self.first.column])
        self.asked = _singled_out(result.asked, result)
        self.measure = result.ranked_by or list(result.measures)[-1]
        values = result.measures[self.measure]
        self.ends = _ends(values)
        is_rising = result.ranked_by and self.ends["highest"] and values[~np.isnan(values)][0] < np.nanmax(values)
        self.top, self.bottom = ("lowest", "highest") if is_rising else ("highest", "lowest")
        self.leaders = self.ends[self.top]

    def faults(self) -> Iterator[Fault]:
        labels = self.result.labels[self.first.column]
        leading = ", ".join(dict.fromkeys(labels[row] for row in sorted(self.leaders)[:MOST_NAMED]))
        truth = f"The {self.top} {self.measure} is that of {leading}."
        if not self.leaders or {mention.rows for mention in self.asked} == {self.first.rows}:
            return  # The question is about that row.
        if not self.first.rows & self.leaders:
            if not self._may_come_first():
                yield self._unless_it_fits(f"{truth} Start with that.")
        elif self._leaves_out_a_leader():
            told = f"{truth} Say that these {len(self.leaders)} tie."
            if self.result.ranked_by:
                yield Fault(told)
            elif self.named == self.first.rows:
                yield self._unless_it_fits(told)

    def _unless_it_fits(self, told: str) -> Fault:
        fits = {end for end, rows in self.ends.items() if rows & self.first.rows and rows <= self.named}
        return Fault(told, "rank", self.first.label, frozenset({"neither", *fits}), self.measure)

    def _leaves_out_a_leader(self) -> bool:
        count = len(self.leaders)
        says_how_many = count > 2 and re.search(rf"(?<![\d.,]){count}(?![.,]?\d)", self.summary)
        is_own_figure = self.result.measures[self.measure][min(self.leaders)] == count
        names_enough = self.leaders <= self.named or len(self.named & self.leaders) >= MOST_NAMED
        return not (names_enough or (says_how_many and not is_own_figure))

    def _may_come_first(self) -> bool:
        """Whether there is a plain reason to start with a row that does not lead."""
        if self.first.rows & self.ends[self.bottom] and self.leaders <= self.named:
            # From the bottom up, unless the question's own words, such as its "most", go with the wrong end.
            leader = next(mention for mention in self.mentions if mention.rows & self.leaders)
            words = stems(self.result.asked) - stems(" ".join(self.result.frame.columns))
            return len(words & self._clause(self.first)) <= len(words & self._clause(leader))
        if self.result.ranked_by:
            return False
        is_told_from_its_start = 0 in self.first.rows and self.named != self.first.rows
        return is_told_from_its_start or any(map(self._has_most, self.result.measures.values()))

    def _has_most(self, values: Values) -> bool:
        """In one row, or in all the rows with its label together."""
        sums = pd.Series(values).groupby(self.result.labels[self.first.column]).sum()
        return bool(self.first.rows & _ends(values)["highest"]) or sums.idxmax() == self.first.label

    def _clause(self, mention: Mention) -> set[str]:
        """The words around a label, up to the nearest marks of punctuation."""
        text, ends = blanked(self.summary, self.mentions), rf"[,，]|{SENTENCE_END.pattern}"
        return stems(f"{re.split(ends, text[: mention.start])[-1]} {re.split(ends, text[mention.end :])[0]}")


def _singled_out(text: str, result: Result) -> list[Mention]:
    return [mention for mention in mentions_in(text, result) if len(mention.rows) < len(result.frame)]


def _ends(values: Values) -> dict[str, frozenset[int]]:
    """The rows with the highest value, and those with the lowest."""
    ends = {"highest": np.fmax.reduce(values), "lowest": np.fmin.reduce(values)}
    return {name: frozenset(np.flatnonzero(values == end).tolist()) for name, end in ends.items()}
