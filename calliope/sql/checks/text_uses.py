"""Finds where a query treats a column as a quantity or a time, and not as a label."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from sqlglot import exp

from calliope.sql.checks.expressions import bare, made_of, outermost, selected
from calliope.sql.checks.nulls import is_a_ranking
from calliope.sql.checks.subject import Subject
from calliope.sql.checks.text_dates import ISO_DATE
from calliope.sql.schema import TableSchema
from calliope.sql.scopes import DEEPEST_NESTING, Schema

Kind = Literal["sort", "rank", "extreme", "range", "equal", "sum", "date"]

_RANGES = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_SUMS = (exp.Sum, exp.Avg, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Round, exp.Abs)
_OF_DATES = (exp.TsOrDsToDate, exp.TsOrDsToTimestamp, exp.Date, exp.Quarter)


@dataclass(frozen=True)
class Use:
    kind: Kind
    node: exp.Expr  # as the query writes it, which may be an alias or a position
    value: exp.Expr  # what that stands for: the column, perhaps tidied
    others: list[exp.Expr]  # that it is compared with


def uses_of_columns(subject: Subject) -> list[tuple[TableSchema, str, list[Use]]]:
    found: dict[tuple[str, str], tuple[TableSchema, str, list[Use]]] = {}
    for use in _uses(subject.schema, subject.tree):
        if stored := _stored(subject.schema, use.value):
            table, column = stored
            found.setdefault((table.name, column), (table, column, []))[2].append(use)
    return list(found.values())


def _stored(schema: Schema, node: exp.Expr) -> tuple[TableSchema, str] | None:
    """The column whose text this is, at most tidied or picked out by a view. Not one that is computed with."""
    for _ in range(DEEPEST_NESTING):
        inner = made_of(schema, node)
        is_picked_by_a_view = isinstance(inner, exp.Min | exp.Max) and inner.root() is not node.root()
        if not (_tidies(inner) or is_picked_by_a_view):
            return origin[1:] if (origin := schema.origin(inner)) else None
        node = inner.this
    return None


def _tidies(node: exp.Expr) -> bool:
    if isinstance(node, exp.Replace):
        return not node.text("replacement") and node.expression.name in tuple("$€£%,")
    if isinstance(node, exp.Cast):  # which PostgreSQL adds to a view's VARCHAR columns
        return node.to.is_type("text")
    return isinstance(node, exp.Trim | exp.Nullif | exp.Coalesce)


def _uses(schema: Schema, tree: exp.Expr) -> Iterator[Use]:
    for node in tree.find_all(exp.Column, exp.Literal, exp.Trim, exp.Nullif, exp.Coalesce, exp.Replace):
        value = selected(schema, node) or node
        if isinstance(node.find_ancestor(exp.Query), exp.SetOperation):  # which knows only its own columns
            value = node
        if isinstance(value, exp.Literal):
            continue
        place = outermost(node)
        if isinstance(place.parent, exp.Distinct):
            place = place.parent
        elif isinstance(place.parent, exp.Select) and isinstance(outermost(place.parent).parent, _RANGES):
            place = outermost(place.parent)
        holder = place.parent
        others = [bare(each) for each in holder.iter_expressions() if each is not place] if holder else []
        if (kind := _kind(schema, holder, others, value)) == "extreme" and holder:
            yield Use(kind, node, value, list(_compared_with(schema, holder)))
        elif kind:
            yield Use(kind, node, value, others if isinstance(holder, exp.Predicate) else [])


def _compared_with(schema: Schema, extreme: exp.Expr) -> Iterator[exp.Expr]:
    for test in extreme.root().find_all(exp.EQ, exp.NEQ, *_RANGES):
        sides = list(map(bare, test.iter_expressions()))
        if any(made_of(schema, side) is extreme for side in sides):
            yield from sides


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
        return "equal" if all(other.is_number or ISO_DATE.fullmatch(other.name) for other in others) else None
    if isinstance(holder, exp.Cast):
        is_a_time = holder.to.is_type(*exp.DataType.TEMPORAL_TYPES)
        return "date" if is_a_time else "sum" if holder.to.is_type(*exp.DataType.NUMERIC_TYPES) else None
    if isinstance(holder, _OF_DATES) or (
        isinstance(holder, exp.Anonymous) and holder.name.lower() in ("julianday", "datetime")
    ):
        return "date"
    return "sum" if isinstance(holder, _SUMS) else None
