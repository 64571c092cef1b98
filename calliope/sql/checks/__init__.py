"""Checks look for the mistakes that let a query run and be wrong. `sql/settling.py` settles what they doubt."""

from collections.abc import Callable, Iterator

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.filters import doubt_filters
from calliope.sql.checks.joins import doubt_joins
from calliope.sql.checks.subject import Subject

Check = Callable[[Subject], Iterator[Doubt]]


def _joins_and_filters(subject: Subject) -> Iterator[Doubt]:
    for select in subject.tree.find_all(exp.Select):
        yield from doubt_joins(select, subject.question, subject.schema, subject.probes)
        yield from doubt_filters(select, subject.schema)


# In order: which rows are read, how they are joined, what is computed of them, and last how that is ranked.
CHECKS: list[Check] = [
    _joins_and_filters,
]
