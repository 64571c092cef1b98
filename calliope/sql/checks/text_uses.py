"""Finds where a query treats a column as a quantity or a time, and not as a label."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from calliope.sql.checks.expressions import bare, descent, made_of, outermost, selected
from calliope.sql.checks.nulls import is_a_ranking
from calliope.sql.checks.subject import Subject
from calliope.sql.schema import TableSchema
from calliope.sql.scopes import Schema

Kind = Literal["sort", "rank", "extreme", "range", "equal", "sum", "date"]

_RANGES = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_SUMS = (exp.Sum, exp.Avg, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Round, exp.Abs)
_OF_DATES = (exp.TsOrDsToDate, exp.TsOrDsToTimestamp, exp.Date, exp.Quarter)


@dataclass(frozen=True)
class Use:
    kind: Kind
    node: exp.Expr  # as the query writes it: a column, or the alias or position of one
    value: exp.Expr  # the column
    others: list[exp.Expr]  # that it is compared with


def uses_of_columns(subject: Subject) -> list[tuple[TableSchema, str, list[Use]]]:
    found: dict[tuple[str, str], tuple[TableSchema, str, list[Use]]] = {}
    for use in _uses(subject.schema, subject.tree):
        origins = [origin for each in descent(subject.schema, use.value) if (origin := subject.schema.origin(each))]
        # Not what a query makes of the column, unless a view does, whose own column is then read.
        stored = subject.schema.origin(made_of(subject.schema, use.value))
        if origin := stored or (origins[-1] if origins and _may_be_text(subject.schema, use.value) else None):
            _, table, column = origin
            found.setdefault((table.name, column), (table, column, []))[2].append(use)
    return list(found.values())


def _may_be_text(schema: Schema, node: exp.Expr) -> bool:
    return isinstance(made_of(schema, node), exp.Min | exp.Max | exp.Trim | exp.Coalesce | exp.Nullif | exp.Replace)


def _uses(schema: Schema, tree: exp.Expr) -> Iterator[Use]:
    for node in tree.find_all(exp.Column, exp.Literal):
        value = selected(schema, node) or node
        if not isinstance(value, exp.Column):
            continue
        place = outermost(node)
        while isinstance(place.parent, exp.Distinct):
            place = place.parent
        holder = place.parent
        others = [bare(each) for each in holder.iter_expressions() if each is not place] if holder else []
        # A UNION can be ordered only by its own columns, as they are.
        if (kind := _kind(schema, holder, others, value)) and isinstance(node.find_ancestor(exp.Query), exp.Select):
            yield Use(kind, node, value, others if isinstance(holder, exp.Predicate) else [])


def _kind(schema: Schema, holder: exp.Expr | None, others: list[exp.Expr], value: exp.Expr) -> Kind | None:
    if isinstance(holder, exp.Ordered) and isinstance(holder.parent, exp.Order):
        return "rank" if is_a_ranking(holder.parent) else "sort"
    if isinstance(holder, exp.Min | exp.Max):
        return "extreme"
    if isinstance(holder, _RANGES):
        return "range"
    if isinstance(holder, exp.EQ | exp.NEQ | exp.In):
        # Where the highest value is read as a number, so must be what is matched with it.
        extremes = (each.find(exp.Min, exp.Max) for other in others for each in [made_of(schema, other)])
        if any(each and schema.trace(each.this) == schema.trace(value) for each in extremes):
            return "range"
        return "equal" if all(isinstance(other, exp.Literal) for other in others) else None
    if isinstance(holder, exp.Cast):
        is_a_time = holder.to.is_type(*exp.DataType.TEMPORAL_TYPES)
        return "date" if is_a_time else "sum" if holder.to.is_type(*exp.DataType.NUMERIC_TYPES) else None
    if isinstance(holder, _OF_DATES) or (
        isinstance(holder, exp.Anonymous) and holder.name.lower() in ("julianday", "datetime")
    ):
        return "date"
    return "sum" if isinstance(holder, _SUMS) else None
