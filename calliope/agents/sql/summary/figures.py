"""Holds each number in a summary against the result: its value, its unit, its sign and its row."""

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby

import numpy as np

from calliope.agents.sql.result import PERCENT, READ_ROWS, Result, Values
from calliope.agents.sql.summary.derived import Derived, between, overall
from calliope.agents.sql.summary.fault import Fault
from calliope.agents.sql.summary.mentions import Mention, blanked, mentions_in, rows_named, sentences
from calliope.core.currencies import currencies_in
from calliope.core.numbers import Number, Reading, numbers_in
from calliope.runs.figures import bounds, is_verified, may_be_a_year, only_figures, rounds_to, values_in

# How far from its number a currency may stand, in characters.
CURRENCY_BEFORE, CURRENCY_AFTER = 5, 20
_MINUS = re.compile(r"[-−–]\s?[^\w\s]?$")
# A dash after a word or a number may join a range, and one before a space may only set the number off.
_SURE_MINUS = re.compile(r"(?:(?<![\w%~])[-–]|−)[^\w\s]?$")
_PLUS = re.compile(r"(?<!\w)\+[^\w\s]?$")
_CLAUSE_END = re.compile(r"[,，、)]")


class Figures:
    def __init__(self, summary: str, result: Result) -> None:
        self.result, self.mentions = result, mentions_in(summary, result)
        self.text = only_figures(blanked(summary, self.mentions))
        self.numbers = list(numbers_in(self.text))
        # For each number, the rows that hold it, by column.
        self.cells = {number.start: self._cells(number) for number in self.numbers}

    def faults(self) -> Iterator[Fault]:
        for number in self.numbers:
            if not (self.cells[number.start] or self._is_borne_out(number)):
                yield Fault(self._why_not(number))
        yield from self._currencies()
        yield from self._signs()
        for sentence in sentences(self.text):
            yield from self._of_other_rows(sentence)

    def _cells(self, number: Number) -> dict[str, frozenset[int]]:
        found = {name: self._places(number, name, values) for name, values in self.result.measures.items()}
        return {name: rows for name, rows in found.items() if rows}

    def _places(self, number: Number, name: str, values: Values) -> frozenset[int]:
        """Which of the values, in the unit of the column `name`, could be written as this number."""
        is_it = np.zeros(len(values), dtype=bool)
        for reading in number.readings:
            if self._may_read(number, reading, name):
                low, high = bounds(number, reading, self.text)
                is_it |= (np.abs(values) >= low) & (np.abs(values) <= high)
        return frozenset(np.flatnonzero(is_it).tolist())

    def _may_read(self, number: Number, reading: Reading, name: str) -> bool:
        if reading.scale == PERCENT:
            return not self.result.is_made_percent(name)
        return reading.scale != 1 or not number.sure_scale or self.result.is_in(number.sure_scale, name)

    def _is_borne_out(self, number: Number) -> bool:
        if self._is_asked(number) or self._follows(number, self._between) or self._follows(number, self._overall):
            return True
        # Beside one row's own figure, a number from the query or an earlier turn is context. Alone, it is the answer.
        is_answer = len(self.result.frame) == 1 and self.result.measures and not any(self.cells.values())
        if not is_answer and self._is_among(number, self._background):
            return True
        if number.sure_scale or (number.readings and " " not in number.text and not may_be_a_year(number, self.text)):
            return False
        # A year, or several numbers that run together.
        cells = (abs(each) for values in self.result.measures.values() for each in values[:READ_ROWS] if each == each)
        return is_verified(number, self.text, sorted([*self._background, *cells])) and not self._is_other_year(number)

    def _is_other_year(self, number: Number) -> bool:
        """Years are mostly context, but not in a result that consists of years."""
        are_years = any(((values >= 1900) & (values < 2100)).all() for values in self.result.measures.values())
        return are_years and may_be_a_year(number, self.text) and len(self.result.frame) > 0

    def _is_asked(self, number: Number) -> bool:
        return self._is_among(number, self._asked)

    def _is_among(self, number: Number, known: list[float]) -> bool:
        readings = (reading for reading in number.readings if reading.scale != 1 or not number.sure_scale)
        return any(rounds_to(number, reading, self.text, known) for reading in readings)

    def _follows(self, number: Number, derived: Derived) -> bool:
        if any(self._places(number, name, np.array(values)) for name, values in derived.amounts.items()):
            return True
        for reading in number.readings:
            if reading.scale == 1 and number.sure_scale:
                continue
            values = derived.shares if reading.scale == PERCENT else derived.plain
            if rounds_to(number, reading, self.text, sorted(abs(each) for each in values if np.isfinite(each))):
                return True
        return False

    def _why_not(self, number: Number) -> str:
        every = sorted(abs(each) for values in self.result.measures.values() for each in values[np.isfinite(values)])
        if number.sure_scale and any(rounds_to(number, reading, self.text, every) for reading in number.readings):
            return f"The result does not give {number.text} in that unit. Write the number as the result has it."
        return f"{number.text} is not in the result."

    def _currencies(self) -> Iterator[Fault]:
        near = (self.text[max(each.start - CURRENCY_BEFORE, 0) : each.end + CURRENCY_AFTER] for each in self.numbers)
        if claimed := currencies_in("\n".join(near)):
            for sign in sorted(claimed - self.result.currencies):
                yield Fault(f"Nothing says that the amounts are in {sign}. Name no currency that was not given.")

    def _signs(self) -> Iterator[Fault]:
        for number in self.numbers:
            cells, before = self.cells[number.start], self.text[max(number.start - 4, 0) : number.start]
            own = {name: rows & self._rows_beside(number) for name, rows in cells.items()}
            cells = own if any(own.values()) else cells
            values = [self.result.measures[name][row] for name, rows in cells.items() for row in rows]
            if not values or self._is_asked(number):
                continue
            if min(values) > 0 and _SURE_MINUS.search(before) and not self._follows(number, self._between):
                yield Fault(f"{number.text} is above zero in the result, not below.")
            elif max(values) < 0 and not _MINUS.search(before):
                told = f"The result has -{number.text}, which is below zero. Keep the minus sign."
                # Only its words tell "a loss of 5" from "a profit of 5".
                yield Fault(told) if _PLUS.search(before) else Fault(told, "sign", number.text, frozenset({"negative"}))

    def _rows_beside(self, number: Number) -> frozenset[int]:
        return rows_named([mention for mention in self.mentions if mention.start < number.start][-1:])

    def _of_other_rows(self, sentence: range) -> Iterator[Fault]:
        """A figure belongs to the labels just before it, or to those just after it in its clause."""
        labels = [mention for mention in self.mentions if mention.start in sentence]
        figures = [number for number in self.numbers if number.start in sentence and self.cells[number.start]]
        if self._are_swapped(labels, figures):
            yield Fault(f"{figures[0].text} is not the figure of {labels[0].label}.")
        starts = sorted([(each.start, True) for each in labels] + [(each.start, False) for each in figures])
        runs = [{start for start, _ in run} for _, run in groupby(starts, key=lambda each: each[1])]
        named = [[mention for mention in labels if mention.start in run] for run in runs] + [[]]
        told = [[number for number in figures if number.start in run] for run in runs] + [[]]
        for at, numbers in enumerate(told[:-1]):
            before, after = named[at - 1], named[at + 1]
            # Those on the far side of the labels count too: "With 90, Alder is far above the lowest, 10".
            beside = numbers + (told[at - 2] if before else told[at + 2] if after else [])
            for number in numbers if before or after else ():
                if not self._may_stand(number, before, after, beside):
                    yield Fault(f"{number.text} is not the figure of {(before[-1] if before else after[0]).label}.")

    def _may_stand(self, number: Number, before: list[Mention], after: list[Mention], beside: list[Number]) -> bool:
        is_apart = bool(after and _CLAUSE_END.search(self.text, number.end, after[0].start))
        near = before if before and is_apart else before + after
        if self._is_asked(number) or self._has(before, number) or (near != before and self._has(after, number)):
            return True
        # Once a row has its own figure, another row's may be told beside it.
        alike = [each for each in beside if self.cells[each.start].keys() & self.cells[number.start].keys()]
        if any(self._has(before or after, each) for each in alike):
            return True
        # It may be another row's figure only by chance: a difference, a count, or the median.
        groups = [mention.rows & rows_named(near) for mention in near]
        whole = self._overall if is_apart else Derived(plain=[len(self.result.frame)])
        return self._follows(number, between(self.result, groups)) or (not before and self._follows(number, whole))

    def _has(self, labels: list[Mention], number: Number) -> bool:
        return any(rows & rows_named(labels) for rows in self.cells[number.start].values())

    def _are_swapped(self, labels: list[Mention], numbers: list[Number]) -> bool:
        """As in "Alder and Birch sold 50 and 90", where each has the other's."""
        if len(labels) != len(numbers) or len({mention.column for mention in labels}) != 1:
            return False
        pairs = zip(labels, numbers, strict=True)
        return all(self._has(labels, number) and not self._has([label], number) for label, number in pairs)

    @cached_property
    def _groups(self) -> list[frozenset[int]]:
        """The rows that the summary speaks of, by label or by figure."""
        if len(self.result.frame) == 1:
            return [frozenset({0})]
        in_sentences = ([each for each in self.mentions if each.start in span] for span in sentences(self.text))
        cited = (frozenset({min(rows)}) for cells in self.cells.values() for rows in cells.values())
        return [*(mention.rows for mention in self.mentions), *cited, *filter(None, map(rows_named, in_sentences))]

    @cached_property
    def _between(self) -> Derived:
        return between(self.result, self._groups)

    @cached_property
    def _overall(self) -> Derived:
        return overall(self.result, self._groups)

    @cached_property
    def _asked(self) -> list[float]:
        """The numbers in the question, and in the result's labels and headings."""
        labels = (label for column in self.result.labels.values() for label in column[:READ_ROWS])
        return values_in(only_figures(" | ".join([self.result.asked, *self.result.frame.columns, *labels])))

    @cached_property
    def _background(self) -> list[float]:
        result = self.result
        labels = (label for column in result.labels.values() for label in column[:READ_ROWS])
        years = re.findall(r"\b\d{4}\b", " ".join([result.asked, *labels]))
        return values_in(" | ".join([result.sql, result.notes, str(len(result.frame)), *years]))
