"""Looks for the mistakes that let a query run and be wrong. None is certain, so none is mended by program."""

from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.filters import doubt_filters
from calliope.sql.checks.joins import doubt_joins
from calliope.sql.probes import Probes
from calliope.sql.scopes import Schema


def doubts_about(tree: exp.Expr, question: str, schema: Schema, probes: Probes) -> Iterator[Doubt]:
    for select in tree.find_all(exp.Select):
        yield from doubt_joins(select, question, schema, probes)
        yield from doubt_filters(select, schema)
