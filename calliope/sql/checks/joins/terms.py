"""Splits a sum over several tables into what it adds and subtracts, as each of those is about rows of its own."""

from collections.abc import Iterator
from dataclasses import replace

from sqlglot import exp

from calliope.sql.checks.joins.flat import columns_in
from calliope.sql.checks.joins.joined import Joined, sources_in
from calliope.sql.checks.joins.once import Measure
from calliope.sql.values import holds_text

_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Neg, exp.Paren, exp.Coalesce, exp.Round, exp.Case, exp.If)


def terms(joined: Joined, measure: Measure) -> list[Measure]:
    """Only the measure itself, unless it is such a sum. A difference of two dates is one amount, and not two."""
    value = measure.call.this
    if not isinstance(measure.call, exp.Sum) or len(measure.grain) < 2 or not _is_an_amount(joined, value):
        return [measure]
    found = [each for each in _terms(value) if any(outcomes(each))]
    if len(found) < 2:
        return [measure]
    return [replace(measure, grain=frozenset(sources_in(*outcomes(each))), term=each) for each in found]


def outcomes(value: exp.Expr) -> Iterator[exp.Expr]:
    """The columns that a value is made of, and not those that only decide which value it is."""
    yield from columns_in(value) if isinstance(value, exp.Column) else ()
    for part in _parts(value):
        yield from outcomes(part)


def is_subtracted(term: exp.Expr) -> bool:
    node, is_it = term, False
    while node.parent and not isinstance(node, exp.AggFunc):
        is_it ^= isinstance(node.parent, exp.Neg) or (isinstance(node.parent, exp.Sub) and node.arg_key != "this")
        node = node.parent
    return is_it


def _parts(value: exp.Expr) -> list[exp.Expr]:
    if isinstance(value, exp.Case):
        return list(filter(None, [*value.args["ifs"], value.args.get("default")]))
    if isinstance(value, exp.If):
        return list(filter(None, [value.args.get("true"), value.args.get("false")]))
    return [] if isinstance(value, exp.Predicate | exp.Column) else list(value.iter_expressions())


def _terms(value: exp.Expr) -> Iterator[exp.Expr]:
    parts = [each for each in _parts(value) if any(outcomes(each))]
    is_scaled = len(parts) == 1 and not (isinstance(value, exp.Div) and parts[0] is value.expression)
    is_open = is_scaled or isinstance(value, exp.Add | exp.Sub | exp.Case | exp.If)
    if is_open and value.find(exp.Add, exp.Sub) and len(sources_in(*outcomes(value))) > 1:
        for part in parts:
            yield from _terms(part)
    else:
        yield value if not isinstance(value, exp.If) or value.arg_key != "ifs" else value.args["true"]


def _is_an_amount(joined: Joined, value: exp.Expr) -> bool:
    if isinstance(value, exp.Column):
        traced = joined.subject.schema.trace(value)
        kind = column.type.upper() if traced and (column := traced[0].column(traced[1])) else ""
        return not (traced and holds_text(*traced)) and "DATE" not in kind and "TIME" not in kind
    if isinstance(value, exp.Cast):
        return value.is_type(*exp.DataType.NUMERIC_TYPES) and _is_an_amount(joined, value.this)
    is_arithmetic = isinstance(value, _ARITHMETIC) and all(_is_an_amount(joined, each) for each in _parts(value))
    return is_arithmetic or not columns_in(value)
