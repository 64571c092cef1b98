"""Puts what a model wrote for another engine into this engine's words.

Only what a rule here knows is translated, and a test runs each rule on both engines. The rest is left as written,
so the engine refuses it and the model tries again.
"""

from collections.abc import Iterator, Sequence
from functools import partial

from sqlglot import exp
from sqlglot.errors import SqlglotError

from calliope.core.text import shorten
from calliope.sql.probes import Probes
from calliope.sql.repair.change import Change, Repair
from calliope.sql.repair.translation import dates, formats, functions
from calliope.sql.repair.translation.misreadings import MISREADINGS
from calliope.sql.repair.translation.terms import Reading, Rule, Term
from calliope.sql.schema import quote
from calliope.sql.scopes import Schema
from calliope.sql.verbatim import Span, parse

LONGEST_NAME = 200

TRANSLATIONS: list[Rule] = [
    *(dates.clock, dates.part, dates.truncation, dates.shift, dates.difference, dates.modifiers, formats.date_as_text),
    *(functions.cast, functions.typed_literal, functions.choice, functions.rounding, functions.text),
    functions.arithmetic,
    functions.like_in_any_case,
]


def without_misreadings(schema: Schema, probes: Probes, sql: str) -> Iterator[Repair]:
    """Rewrites what the engine would run with another meaning, or raises `Misread`."""
    return _applied(MISREADINGS.get(probes.dialect, []), sql, schema, probes)


def translated(schema: Schema, probes: Probes, sql: str) -> Iterator[Repair]:
    """For a query that the engine refused. An engine on which the rules are not tested gets none."""
    misreadings = MISREADINGS.get(probes.dialect)
    return _applied([*misreadings, *TRANSLATIONS] if misreadings else [], sql, schema, probes)


def _applied(rules: Sequence[Rule], sql: str, schema: Schema, probes: Probes) -> Iterator[Repair]:
    reading, whole = Reading(rules, schema, probes), Span(0, sql, probes.dialect)
    try:
        query = Term(parse(sql, probes.dialect, knows_functions=False), whole, reading)
        rewritten = query.with_operands(partial(_under_its_own_name, query.node))
    except (SqlglotError, RecursionError):
        return
    if rewritten != sql:
        said = shorten(", ".join(dict.fromkeys(reading.rewritten)), 200)
        yield Repair(Change("dialect", f"Wrote {said} in the database's dialect."), rewritten)


def _under_its_own_name(query: exp.Expr, term: Term) -> str:
    """A result column with no alias would be named by its translation."""
    is_shown = isinstance(query, exp.Query) and any(each is term.node for each in query.selects)
    if is_shown and term.sql != term.span.text:
        return f"{term.sql} AS {quote(shorten(term.span.text, LONGEST_NAME), term.dialect)}"
    return term.sql
