"""Reads a whole question as a request for metrics."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial
from itertools import groupby, pairwise

from sqlglot import exp

from calliope.core.metrics import MetricQuery
from calliope.knowledge.asking import wording as said
from calliope.knowledge.asking.columns import Column, Columns, label_of
from calliope.knowledge.asking.figures import Figure, Figures
from calliope.knowledge.asking.parts import Parts, PartsFinder
from calliope.knowledge.asking.senses import ranks_single_rows
from calliope.knowledge.asking.times import Times, take_times
from calliope.knowledge.asking.values import Likeness
from calliope.knowledge.asking.wording import Wording
from calliope.knowledge.metrics.layer import MetricLayer
from calliope.knowledge.metrics.request import name_parts
from calliope.knowledge.metrics.timing import GRAINS
from calliope.sql.profiles.profile import SHORT_LIST
from calliope.sql.schema import quote
from calliope.sql.scopes import Schema
from calliope.sql.values import ValueIndex
from calliope.sql.words import readable

MOST_WORDS = 60

# Given some of the question's words, and what each option means, the option that they stand for, if any.
Pick = Callable[[str, Mapping[str, str]], str | None]


@dataclass
class QuestionReader:
    layer: MetricLayer
    schema: Schema
    index: ValueIndex
    today: date
    dialect: str
    likeness: Likeness
    pick: Pick

    def __post_init__(self) -> None:
        self._figures = Figures(self.layer.metrics, self.schema, self.likeness)
        self._parts = PartsFinder(self.layer, self.schema, self.index, self._figures, self.likeness)

    def read(self, question: str) -> MetricQuery | None:
        """None unless every word is accounted for. Raises `InvalidInput` for a period that cannot be known."""
        wording = Wording.of(question)
        if len(wording.words) > MOST_WORDS or re.search(r"(?i)[<>=≤≥≠/+*×÷]|at (least|most)", question):
            return None
        if (times := take_times(wording, partial(self.layer.period, today=self.today))) is None:
            return None
        usual = self._read_by([self._figures.in_full, self._figures.in_part], wording, times)
        return usual or self._read_by([self._figures.widened], wording, times)

    def _read_by(
        self, ways: Sequence[Callable[[Wording], Iterable[Figure]]], wording: Wording, times: Times
    ) -> MetricQuery | None:
        for way in ways:
            figures = list(way(wording))
            if any(ranks_single_rows(wording, each, self.layer) for each in figures):
                return None
            readings = (self._parts.around(figure, wording.copy(), times) for figure in figures)
            if whole := [each for each in readings if each and not each.wording.left]:
                parts = self._pick_reading(whole, wording)
                return self._query(parts, times) if parts else None
        return None

    def groups_for(self, metric: str) -> list[str]:
        """The columns with a few values that a question can group a metric by, in words."""
        tested, columns = self.layer.tested([metric]), Columns(self.layer.groups([metric]), self.schema, self.index)
        few = (each for each in columns.all if each.profile.is_complete and 1 < len(each.profile.values) <= SHORT_LIST)
        usable = (each for each in few if each.group.origin not in tested and not each.target)
        return list(dict.fromkeys(" ".join(label_of(c.description)) or readable(c.group.column.name) for c in usable))

    def named_in(self, question: str) -> list[str]:
        """The metrics that a question names in full."""
        found = self._figures.in_full(Wording.of(question))
        return list(dict.fromkeys(name for each in found if each.is_sure for name in each.metrics))

    def _pick_reading(self, readings: Sequence[Parts], wording: Wording) -> Parts | None:
        if len({each.figure.metrics for each in readings}) == 1 and readings[0].figure.is_sure:
            return readings[0]
        by_name = {", ".join(each.figure.metrics): each for each in readings}
        options = {name: self.layer.metrics[each.figure.metrics[0]].description for name, each in by_name.items()}
        words = " ".join(wording.words[at].text for at in sorted(readings[0].figure.words))
        return by_name.get(self.pick(words, options) or "")

    def _pick_column(self, words: str, columns: Sequence[Column]) -> Column | None:
        by_name = {each.group.name: each for each in columns}
        if len(by_name) == 1:
            return columns[0]
        meanings = {name: ": ".join(filter(None, [each.role, each.description])) for name, each in by_name.items()}
        return by_name.get(self.pick(words, meanings) or "")

    def _query(self, parts: Parts, times: Times) -> MetricQuery | None:
        groups, kept, left_out = list[str](), dict[Column, list[object]](), dict[Column, list[object]]()
        for words, group in parts.groups:
            if isinstance(group, str):
                groups.append(group)
            elif column := self._pick_column(words, group):
                groups += [each.group.name for each in parts.columns.shown(column)]
            else:
                return None
        columns = []
        for words, found, is_left_out in parts.filters:
            column = self._pick_column(words, [each.column for each in found])
            if len(values := [each.value for each in found if each.column is column]) != 1 or column is None:
                return None
            (left_out if is_left_out else kept).setdefault(column, []).extend(values)
            columns.append(column)
        if not kept.keys().isdisjoint(left_out) or not _filters_add_up(parts, columns):
            return None
        if not self._keeps_its_times(parts, times):
            return None
        # Cancelled orders are not none, just because the metric of orders leaves them out.
        used = {
            each.group.origin for each in parts.columns.all if each in (*kept, *left_out) or each.group.name in groups
        }
        if not used.isdisjoint(self.layer.tested(parts.figure.metrics)):
            return None
        if (lifted := self.layer.metrics[parts.figure.metrics[0]].lifted) is not None:
            # "Paid orders" may be all that got that far, so only the other values are sure to mean a status.
            asked = {str(v).casefold() for c, values in kept.items() if c.group.origin == lifted.column for v in values}
            if left_out or lifted.column not in used or not asked.isdisjoint(map(str.casefold, lifted.values)):
                return None
        several = [each.group.name for each, values in kept.items() if len(set(values)) > 1]
        if parts.rank and not set(several) <= set(groups):  # It would rank each of the values apart.
            return None
        groups += several
        where = [f"{self._name(column)} {self._is_among(values)}" for column, values in kept.items()]
        where += [
            f"NOT {(n := self._name(c))} {self._is_among(values)} OR {n} IS NULL" for c, values in left_out.items()
        ]
        if parts.limit:  # Rows with no product are not the top product.
            where += [f"{self._name(c)} IS NOT NULL" for c in parts.columns.all if c.group.name in groups[:1]]
        metrics = list(dict.fromkeys(parts.figure.metrics))
        if parts.rank and (times.compare or (is_descending := self._descends(parts.rank, metrics[0])) is None):
            return None
        return MetricQuery(
            metrics=metrics,
            group_by=list(dict.fromkeys(groups)),
            where=where or None,
            period=times.period,
            compare=times.compare,
            order_by=["-" * bool(is_descending) + metrics[0]] if parts.rank else [],
            limit=parts.limit,
        )

    def _keeps_its_times(self, parts: Parts, times: Times) -> bool:
        grains = [GRAINS[group] for _, group in parts.groups if isinstance(group, str)]
        if not (times.period or grains):
            # "How many were shipped?" leaves out those with no such date.
            dates = self.layer.time_columns(parts.figure.metrics) if parts.names_its_date else []
            return all(self._is_always_filled(table, column) for table, column in dates)
        # "Customers in 2025" need not mean those who signed up then, only because that is their table's one date.
        metrics = (self.layer.metrics[name] for name in parts.figure.metrics)
        if any(each.read_from and not each.time for each in metrics) and not parts.names_its_date:
            return False
        # A request's period before is as long as its groups are, or else as its period is.
        lengths = grains or [self.layer.period(str(times.period), self.today).length]
        return times.step is None or set(lengths) == {times.step}

    def _is_always_filled(self, table: str, column: str) -> bool:
        profile = self.index.profiles.get(table)
        return bool(profile and column in profile.columns and profile.columns[column].null_share == 0)

    def _descends(self, rank: str, metric: str) -> bool | None:
        """The best return rate is the lowest."""
        if rank in said.HIGHEST | said.LOWEST:
            return rank in said.HIGHEST
        picked = self.pick(rank, {each: f"the {each} {readable(metric)}" for each in ("highest", "lowest")})
        return None if picked is None else picked == "highest"

    def _name(self, column: Column) -> str:
        return ".".join(quote(part, self.dialect) for part in name_parts(column.group.name))

    def _is_among(self, values: Sequence[object]) -> str:
        literals = [exp.convert(value).sql(self.dialect) for value in dict.fromkeys(values)]
        return f"IN ({', '.join(literals)})" if len(literals) > 1 else f"= {literals[0]}"


def _filters_add_up(parts: Parts, columns: Sequence[Column]) -> bool:
    """Whether the values of one column are a list, and those of two columns are not.

    "From A to B" is no list, and "A and B" of two columns may mean either or both. Nor is "A and in total" just A.
    """
    wording = parts.wording
    placed = sorted(zip(parts.places, columns, strict=True), key=lambda each: each[0].start)
    for (one, column), (later, other) in pairwise(placed):
        if bool(re.search(r"(?i),|&|\band\b", wording.between(one, later))) != (column is other):
            return False
    is_scattered = len(list(groupby(column for _, column in placed))) > len(set(columns))
    return not (is_scattered or (placed and re.search(r"(?i)\band (in |the )?(total|overall|all)\W*$", wording.text)))
