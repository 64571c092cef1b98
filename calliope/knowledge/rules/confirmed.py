"""The confirmed rules of one datasource, and what they mean for other items."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import combinations, product

from sqlglot import exp

from calliope.core.errors import InvalidInput
from calliope.core.training import TrainingItem
from calliope.knowledge.metrics.metric import Metric
from calliope.knowledge.rules.difference import tables_read
from calliope.knowledge.rules.held import conditions_of, is_rule
from calliope.sql.checks.habits import add_condition, left_out
from calliope.sql.conditions import Condition, Reading, listed_values
from calliope.sql.guard import check_query
from calliope.sql.scopes import Schema
from calliope.sql.verbatim import write

_YES_AND_NO = ({"0", "1"}, {"n", "y"}, {"f", "t"}, {"no", "yes"}, {"false", "true"})


class Rules:
    def __init__(
        self, items: Sequence[TrainingItem], schema: Schema, dialect: str, from_files: Collection[str] = ()
    ) -> None:
        """`items` come in the order of training. `from_files` has the ids of those that no person vouched for."""
        self._schema, self._dialect, self._from_files = schema, dialect, from_files
        self._places = {item.id: place for place, item in enumerate(items)}
        self._rules = list(filter(is_rule, items))

    @cached_property
    def conditions(self) -> dict[str, list[Condition]]:
        """By the table that they limit. Of two that clash, the later rule's counts."""
        latest: dict[tuple[str, object, object], Condition] = {}
        for table, each in (pair for held in self._held.values() for pair in held):
            earlier = latest.get(key := (table, each.path, each.target))
            adds_up = earlier and earlier.test != each.test and _rules_out(earlier) and _rules_out(each)
            latest[key] = replace(each, test=exp.and_(earlier.test, each.test)) if earlier and adds_up else each
        by_table = defaultdict(list)
        for (table, _, _), condition in latest.items():
            by_table[table].append(condition)
        return dict(by_table)

    @property
    def in_words_alone(self) -> list[TrainingItem]:
        """The rules that have no condition, so that only a model can follow them."""
        return [rule for rule in self._rules if not self._held[rule.id]]

    def about(self, tables: Collection[str]) -> list[TrainingItem]:
        """The rules on any of these tables, and those on none in particular, latest first."""
        named = ((rule, rule.details.get("tables")) for rule in reversed(self._rules))
        return [rule for rule, own in named if not own or not set(own).isdisjoint(tables)]

    def broken_by(self, pair: TrainingItem) -> list[TrainingItem]:
        """The rules whose conditions a saved query leaves out. One that a person trained later is meant to."""
        broken = []
        for rule in self._later_than(pair):
            usual = defaultdict(list)
            for table, condition in self._held[rule.id]:
                usual[table].append(condition)
            with suppress(InvalidInput):
                if usual and left_out(check_query(pair.content, self._dialect).tree, self._schema, usual):
                    broken.append(rule)
        return broken

    def may_overrule(self, pair: TrainingItem) -> bool:
        """Whether a later rule on a saved query's tables is in words alone, so that only a model can follow it."""
        in_words = [rule.details.get("tables") for rule in self._later_than(pair) if not self._held[rule.id]]
        read = set(tables_read(pair.content, self._schema, self._dialect)) if in_words else set()
        return any(tables and read.issuperset(tables) for tables in in_words)

    def at_odds(self) -> Iterator[tuple[TrainingItem, TrainingItem, str]]:
        """The pairs of rules that test one column differently, with that column."""
        for one, other in combinations(self._rules, 2):
            for (_, mine), (_, theirs) in product(self._held[one.id], self._held[other.id]):
                if mine.target == theirs.target and _clash(mine, theirs):
                    yield one, other, ".".join(mine.target)

    def applied_to(self, metric: Metric) -> Metric:
        """The metric with the conditions that its rows lack."""
        with suppress(InvalidInput):
            if metric.rows and self.conditions:
                select = check_query(f"SELECT 1 {metric.rows}", self._dialect).tree.copy()
                whole = check_query(f"SELECT {metric.expression} {metric.rows}", self._dialect).tree
                lacking = left_out(whole, self._schema, self.conditions) + self._narrowing(select)
                for habit in lacking:
                    add_condition(select, habit, self._schema, self.conditions)
                if lacking:
                    return replace(metric, rows=write(select, self._dialect).removeprefix("SELECT 1").strip())
        return metric

    def _narrowing(self, select: exp.Expr) -> list[Condition]:
        """The conditions that rule out more of a column than a metric's own test of it does."""
        reading = Reading.of(select, self._schema)
        own = {each.target: each for node in reading.tables for each in reading.conditions(node)}
        ruled = {each.target: each for table in reading.tables.values() for each in self.conditions.get(table.name, ())}
        return [each for target, each in ruled.items() if target in own and _narrows(each, own[target])]

    def _later_than(self, pair: TrainingItem) -> list[TrainingItem]:
        place = -1 if pair.id in self._from_files else self._places.get(pair.id, -1)
        return [rule for rule in self._rules if self._places[rule.id] > place] if pair.kind == "sql" else []

    @cached_property
    def _held(self) -> dict[str, list[tuple[str, Condition]]]:
        held: dict[str, list[tuple[str, Condition]]] = {rule.id: [] for rule in self._rules}
        for rule in self._rules:
            with suppress(InvalidInput):  # The item then shows its problem.
                held[rule.id] = conditions_of(rule, self._schema, self._dialect)
        return held


def _clash(one: Condition, other: Condition) -> bool:
    """Two that each rule out some values add up."""
    return not one.agrees_with(other) and not (_rules_out(one) and _rules_out(other))


def _narrows(rule: Condition, own: Condition) -> bool:
    """Not where nothing would be left: a metric of cancelled orders is meant to count what a rule leaves out."""
    ruled, mine = listed_values(rule.test), listed_values(own.test)
    if not (ruled and mine) or any({each.casefold() for each in ruled[1] | mine[1]} <= pair for pair in _YES_AND_NO):
        return False
    if mine[0]:
        return set() < (mine[1] & ruled[1] if ruled[0] else mine[1] - ruled[1]) < mine[1]
    return bool(ruled[1] - mine[1])


def _rules_out(condition: Condition) -> bool:
    return (listed := listed_values(condition.test)) is not None and not listed[0]


def as_shown(item: TrainingItem) -> TrainingItem:
    """A rule with its conditions in its text, which is all that a model reads of it."""
    conditions = item.details.get("conditions") if is_rule(item) else None
    if not conditions:
        return item
    return item.model_copy(update={"content": f"{item.content} In SQL: {'; '.join(conditions)}"})
