"""Doubts a division of whole numbers, whose fraction some engines drop."""

import re
from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.expressions import bare, beneath, declared, descent, made_of, outermost, with_each
from calliope.sql.checks.subject import Subject
from calliope.sql.dialects import traits_of
from calliope.sql.scopes import DEEPEST_NESTING

_FLOATS = "REAL|FLOA|DOUB"
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg)
_AS_THEIR_FIRST_PART = (exp.Sum, exp.Min, exp.Max, exp.Abs, exp.Nullif, exp.Window, exp.Filter, exp.Lag, exp.Coalesce)
# Where a quotient is a position, a count of something else, or a label.
_NEED_WHOLE_NUMBERS = (exp.Limit, exp.Offset, exp.Substring, exp.Mod, exp.Interval, exp.Bracket, exp.Left, exp.Right)


def whole_division(subject: Subject) -> Iterator[Doubt]:
    found = [
        division
        for division in subject.tree.find_all(exp.Div)
        if division.args.get("typed") and _may_be_whole(subject, division) and not _is_meant(subject, division)
    ]
    if found:
        # Rows divided by rows are never meant in whole numbers. Items divided by the size of a box may be.
        is_plain = any(_is_a_total(subject, each.expression) or _wants_a_fraction(each) for each in found)
        yield Doubt(
            "whole_division",
            "A division of whole numbers may have lost its fraction, so that 2 of 5 comes out as 0.",
            with_each(subject, found, _with_fraction),
            "The division keeps its fraction, and is not rounded down to a whole number.",
            as_written="" if is_plain else "The division counts only whole times, and drops what is left over.",
            reorders=True,
        )


def _with_fraction(division: exp.Div) -> None:
    # A cast to a float would not do: PostgreSQL cannot round one to a number of places.
    division.set("this", exp.Mul(this=division.this, expression=exp.Literal.number("1.0")))


def _may_be_whole(subject: Subject, node: exp.Expr, depth: int = 0) -> bool:
    """False only where a value is known to keep fractions. If it does after all, the two results agree."""

    def each_of(*parts: exp.Expr) -> bool:
        return depth > DEEPEST_NESTING or all(_may_be_whole(subject, part, depth + 1) for part in parts)

    node = bare(node)
    # There a DECIMAL that has no fraction is kept as a whole number.
    fractional = _FLOATS if traits_of(subject.dialect).columns_hold_any_type else f"{_FLOATS}|DEC|NUM|MONEY|INTERVAL"
    if inner := beneath(subject.schema, node):
        return any(map(each_of, inner))
    if isinstance(node, exp.Literal):
        return node.is_int
    if column := declared(subject.schema, node):
        return not re.search(fractional, column.type, re.IGNORECASE)
    if isinstance(node, exp.Cast):
        return not re.search(fractional, node.to.this.name)
    if isinstance(node, _ARITHMETIC):
        return each_of(*node.iter_expressions())
    if isinstance(node, _AS_THEIR_FIRST_PART):
        return each_of(node.this)
    if isinstance(node, exp.Case):
        return any(each_of(each.args["true"]) for each in node.args["ifs"])
    if isinstance(node, exp.Anonymous):
        return node.name.lower() not in ("julianday", "total")
    return not isinstance(node, exp.Avg | exp.Round)


def _is_meant(subject: Subject, division: exp.Div) -> bool:
    divisor, around = bare(division.expression), _formula(division)
    if _is_an_idiom(subject, division) or (_makes_groups(subject, division) and not _is_a_total(subject, divisor)):
        return True
    if divisor.find(exp.Column, exp.Star, exp.AggFunc) or _wants_a_fraction(division):
        return False
    # By a constant, it is a year of a date, a band or the middle row, unless it is a mean or a share.
    if isinstance(around.parent, exp.EQ | exp.NEQ | exp.In) or _is_held_to_a_position(subject, around):
        return True
    top, columns = bare(division.this), list(division.this.find_all(exp.Column))
    is_a_mean = isinstance(top, exp.Add) and len(columns) > 1
    is_a_share = isinstance(top, exp.Mul | exp.Literal)
    return not (is_a_mean or is_a_share or _is_a_total(subject, top) or isinstance(around.parent, exp.Sum | exp.Avg))


def _is_an_idiom(subject: Subject, division: exp.Div) -> bool:
    """As in `FLOOR(a / b)`, `a / b * b`, `a / b` beside `a % b`, and `(a + b - 1) / b`."""
    top, divisor = bare(division.this), bare(division.expression)
    holder, around = outermost(division).parent, _formula(division)
    factors = (part for each in _holders(division, around) for part in each.iter_expressions() if type(each) is exp.Mul)
    return (
        isinstance(holder, exp.Floor)
        or (isinstance(holder, exp.Cast) and holder.to.is_type(*exp.DataType.INTEGER_TYPES))
        or isinstance(around.parent, _NEED_WHOLE_NUMBERS)
        or divisor in map(bare, factors)
        or any(bare(each.expression) == divisor for each in subject.tree.find_all(exp.Mod))
        or (isinstance(top, exp.Sub) and top.expression == exp.convert(1) and divisor in top.this.iter_expressions())
    )


def _formula(node: exp.Expr) -> exp.Expr:
    """The whole of the arithmetic that a node is a part of."""
    while isinstance(node.parent, (*_ARITHMETIC, exp.Paren)):
        node = node.parent
    return node


def _holders(node: exp.Expr, last: exp.Expr) -> Iterator[exp.Expr]:
    while node is not last and node.parent:
        node = node.parent
        yield node


def _wants_a_fraction(division: exp.Div) -> bool:
    """Whether the quotient is rounded, cast or scaled, as would be pointless with a whole number."""
    around = _formula(division)
    holder = around.parent
    is_cast = isinstance(holder, exp.Cast) and holder.to.is_type(*exp.DataType.REAL_TYPES)
    factors = (bare(part) for each in around.find_all(exp.Mul) for part in each.iter_expressions())
    is_scaled = any(each.is_number and (not each.is_int or each.name == "100") for each in factors)
    return is_cast or is_scaled or isinstance(holder, exp.Round | exp.Ceil)


def _is_a_total(subject: Subject, node: exp.Expr) -> bool:
    parts = [node, *(made_of(subject.schema, column) for column in node.find_all(exp.Column))]
    return any(part.find(exp.Sum, exp.Count) for part in parts)


def _makes_groups(subject: Subject, division: exp.Div) -> bool:
    keys = [key for group in subject.tree.find_all(exp.Group) for key in group.expressions]
    keys += [key for window in subject.tree.find_all(exp.Window) for key in window.args.get("partition_by") or ()]
    return any(division in level.find_all(exp.Div) for key in keys for level in descent(subject.schema, key))


def _is_held_to_a_position(subject: Subject, formula: exp.Expr) -> bool:
    test = formula.parent
    sides = test.iter_expressions() if isinstance(test, exp.Predicate) else ()
    return any(made_of(subject.schema, side).find(exp.RowNumber) for side in sides)
