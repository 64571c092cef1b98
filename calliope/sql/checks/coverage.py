"""A query about a time that the data does not cover, or about an empty table. Its zero would pass for an answer."""

import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.subject import Subject
from calliope.sql.schema import TableSchema, quote
from calliope.sql.scopes import conjuncts

# A period of which more than this lies beyond the data is said to be covered only in part.
NOTABLE_GAP = 0.2
STILL_LOADING = timedelta(days=3)
_DATE = re.compile(r"(1[89]\d\d|2\d\d\d)(?:-(\d\d)(?:-(\d\d)(?:[ T].*)?)?)?-?%?")
_COMPARISONS = (exp.EQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In, exp.Like)


@dataclass(frozen=True)
class Span:
    """Days, with both ends included."""

    first: date
    last: date

    def __str__(self) -> str:
        return f"the period around {self.first}" if self.first == self.last else f"{self.first} to {self.last}"

    @property
    def is_open(self) -> bool:
        return self.first == date.min or self.last == date.max

    @classmethod
    def of(cls, *values: object) -> "Span | None":
        """From the first to the last of some dates, months or years. None if one of them is anything else."""
        days: list[date] = []
        for found in (_DATE.fullmatch(str(value)) for value in values):
            try:
                year, month, day = (int(part or 0) for part in (found.groups() if found else "000"))
                start = date(year, month or 1, day or 1)
            except ValueError:
                return None
            after = (start + timedelta(days=31 if month else 366)).replace(day=1)
            days += [start, start if day else after - timedelta(days=1)]
        return cls(min(days), max(days)) if days else None


def beyond_the_data(subject: Subject) -> Iterator[Doubt]:
    profiles = subject.values.profiles if subject.values else {}
    for table in filter(None, map(subject.schema.table_of, subject.tree.find_all(exp.Table))):
        may_be_empty = table.name in profiles and profiles[table.name].rows == 0
        if may_be_empty and _is_blank(subject) and not subject.probes.rows(f"SELECT 1 FROM {table.sql_name} LIMIT 1"):
            yield _decline(f"The table {table.name} is empty, so the data to answer this is missing.")
    for table, column, asked in _periods(subject) if subject.shows_values else ():
        known = profiles[table.name].columns.get(column) if table.name in profiles else None
        if known and (held := Span.of(known.minimum, known.maximum)) and not _is_beyond(asked, held):
            continue
        name = quote(column, subject.dialect)
        ends = subject.probes.rows(f"SELECT MIN({name}), MAX({name}) FROM {table.sql_name}")[0]
        is_of_time = "-" in str(ends[0]) or "year" in column.casefold()
        if not (is_of_time and (held := Span.of(*ends)) and _is_beyond(asked, held)):
            continue
        covers = f"{table.name}.{column} runs only from {str(ends[0])[:10]} to {str(ends[1])[:10]}."
        if _is_outside(asked, held) and _is_blank(subject):
            yield _decline(f"The data does not cover {asked}: {covers}")
        elif (
            not asked.is_open
            and asked.first < asked.last
            and (asked.first < held.first or held.last < datetime.now(UTC).date() - STILL_LOADING)
        ):
            yield Doubt("partly_covered", said := f"The data covers only a part of the period: {covers}", change=said)


def _decline(reason: str) -> Doubt:
    return Doubt("not_in_the_data", reason, ask=reason, declines=True)


def _is_outside(asked: Span, held: Span) -> bool:
    """An end that only touches the data's first day is one that a `<` leaves out."""
    return asked.first > held.last or asked.last < held.first or asked.first < asked.last == held.first


def _is_beyond(asked: Span, held: Span) -> bool:
    if asked.is_open:
        return _is_outside(asked, held)
    gap = max(asked.last - held.last, held.first - asked.first)
    return gap > max((asked.last - asked.first) * NOTABLE_GAP, STILL_LOADING) or _is_outside(asked, held)


def _is_blank(subject: Subject) -> bool:
    """Whether the result has no rows, or one of nothing but zeros and NULLs."""
    trial = subject.probes.trial(subject.probes.written(subject.tree))
    return trial.count <= 1 and not any(value for row in trial.rows or () for value in row)


def _periods(subject: Subject) -> Iterator[tuple[TableSchema, str, Span]]:
    """Each column that a WHERE holds against dates, and the span of those."""
    for where in subject.tree.find_all(exp.Where):
        bounds: dict[tuple[str, str], list[object]] = defaultdict(list)
        sides, tables = defaultdict(set), {}
        for test in conjuncts(where):
            columns = list(test.find_all(exp.Column))
            is_plain = isinstance(test, _COMPARISONS) and len(columns) == 1 and not test.find(exp.Select)
            if is_plain and (traced := subject.schema.trace(columns[0])):
                tables[traced[0].name] = traced[0]
                others = (each for each in test.iter_expressions() if not each.find(exp.Column))
                bounds[traced[0].name, traced[1]] += [_value(each, subject) for each in others]
                sides[traced[0].name, traced[1]].add(_side(test))
        for (table, column), values in bounds.items():
            if asked := Span.of(*values):
                first = date.min if sides[table, column] == {"until"} else asked.first
                last = date.max if sides[table, column] == {"since"} else asked.last
                yield tables[table], column, Span(first, last)


def _side(test: exp.Expr) -> str:
    """Which end of a period it sets."""
    if not isinstance(test, exp.GT | exp.GTE | exp.LT | exp.LTE):
        return "both"
    return "since" if isinstance(test, exp.GT | exp.GTE) == bool(test.this.find(exp.Column)) else "until"


def _value(node: exp.Expr, subject: Subject) -> object:
    """A literal's text, or what the engine makes of a time that is counted from today."""
    if isinstance(inner := node.this if isinstance(node, exp.Cast) else node, exp.Literal):
        return inner.name
    with suppress(IndexError):
        if re.search(r"(?i)date|time|now", node.sql(subject.dialect)):
            return subject.probes.rows(exp.select(node.copy()))[0][0]
    return None
