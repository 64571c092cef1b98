"""Doubts about missing values: they empty a NOT IN, drop out of a `<>`, and win rankings."""

from collections.abc import Iterator
from functools import partial

from sqlglot import Dialect, exp

from calliope.sql.checks.cuts import cannot_tie, cuts, first_keys, is_correlated, ranking_of
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.expressions import (
    MISSING,
    aggregates,
    bare,
    branches,
    label,
    made_of,
    outermost,
    outputs_of,
    selected,
    with_each,
)
from calliope.sql.checks.nullability import is_padded, is_same, may_be_null
from calliope.sql.checks.subject import Subject
from calliope.sql.scopes import Schema, own

_RANKINGS = (exp.RowNumber, exp.Rank, exp.DenseRank, exp.FirstValue, exp.NthValue)


def null_in_a_list(subject: Subject) -> Iterator[Doubt]:
    """Nothing is NOT IN a list that holds a NULL, and nothing equals or differs from NULL."""
    schema = subject.schema
    for test in subject.tree.find_all(exp.In, exp.EQ, exp.NEQ, exp.GT, exp.GTE, exp.LT, exp.LTE):
        sides = [bare(each) for each in test.iter_expressions()]
        if isinstance(test, exp.EQ | exp.NEQ) and any(isinstance(side, exp.Null) for side in sides):
            name = label(schema, test)
            yield Doubt(
                "null_compared",
                f"The {name} is compared with an empty value, which no row passes.",
                subject.rewritten(test, _as_test_for_null),
                f"The comparison of {name} with an empty value was read as asking whether it is empty.",
            )
        elif (listed := _list_to_avoid(test)) is not None:
            if isinstance(listed, exp.Query):
                outputs = [each for select in branches(listed) for each in select.expressions]
                is_doubted = any(may_be_null(schema, each) for each in outputs)
            else:
                is_doubted = any(isinstance(each, exp.Null) for each in listed.expressions)
            if is_doubted:
                name = label(schema, test.this)
                yield Doubt(
                    "null_in_list",
                    f'The list of "{name}" values to leave out may have a blank in it, which would hide every result.',
                    subject.rewritten(listed, partial(_without_nulls, schema)),
                    f'Blanks in the list of "{name}" values to leave out were ignored, or nothing would be found.',
                )


def null_left_out(subject: Subject) -> Iterator[Doubt]:
    """A row with no status is neither 'closed' nor `<> 'closed'`."""
    schema = subject.schema
    for select in subject.tree.find_all(exp.Select):
        found = [(test, column) for test in own(select, exp.Predicate) if (column := _excluded_by(schema, test))]
        while found:
            column = found[0][1]
            tests = [test for test, each in found if is_same(each, column)]
            found = [pair for pair in found if not is_same(pair[1], column)]
            if _is_provided_for(select, column) or is_padded(schema, column) or not may_be_null(schema, column):
                continue
            name = label(schema, column)
            yield Doubt(
                "null_left_out",
                f"Rows with no {name} are left out, along with those that were meant to be.",
                with_each(subject, [_negation(test) or test for test in tests], _or_missing),
                f"Rows with no {name} are included, since they do not have the {name} that was ruled out.",
                as_written=f"Rows with no {name} are left out too: only those with another, known {name} count.",
            )


def null_ranked_first(subject: Subject) -> Iterator[Doubt]:
    """Engines sort NULL as the lowest value or as the highest, so it wins one ranking or the other."""
    schema, ordering = subject.schema, Dialect.get_or_raise(subject.dialect).NULL_ORDERING
    for key in subject.tree.find_all(exp.Ordered):
        if not (isinstance(key.parent, exp.Order) and is_a_ranking(key.parent)):
            continue
        # Where they would not come first anyway, the query has asked for it.
        is_by_default = ordering == ("nulls_are_large" if key.args.get("desc") else "nulls_are_small")
        if not (is_by_default and key.args.get("nulls_first") and _may_rank_null(schema, key)):
            continue
        if _keeps_no_null(subject, key):
            continue
        name, value = label(schema, key.this), made_of(schema, key.this)
        is_a_total_of_nothing = isinstance(value, exp.Sum) and any(
            is_padded(schema, column) for column in value.find_all(exp.Column)
        )
        yield Doubt(
            "null_ranked_first",
            f"A row with no {name} may be ranked ahead of those that have one.",
            subject.rewritten(key, lambda twin: put_nulls_last(subject, twin)),
            f"Rows with no {name} were ranked last, behind all that have one.",
            as_written=f"Rows with no {name} at all count as the lowest."
            if is_a_total_of_nothing and not key.args.get("desc")
            else "",
            reorders=True,
        )


def is_a_ranking(order: exp.Order) -> bool:
    """Whether an order decides which rows are kept, or their ranks, and not just how they are listed."""
    if isinstance(owner := order.parent, exp.Window):
        users = [each for each in order.root().find_all(exp.Window) if each.alias and each.alias == owner.name]
        return any(isinstance(each.this, _RANKINGS) for each in (owner, *users))
    distinct = owner.args.get("distinct") if owner else None
    return isinstance(owner, exp.Query) and bool(owner.args.get("limit") or (distinct and distinct.args.get("on")))


def put_nulls_last(subject: Subject, key: exp.Ordered) -> None:
    """Changes one key of an ORDER BY in place."""
    if not key.args.get("nulls_first") or key.parent is None:
        return
    if Dialect.get_or_raise(subject.dialect).generator_class.NULL_ORDERING_SUPPORTED:
        key.set("nulls_first", False)
        return
    value = selected(subject.schema, key.this) or key.this
    if not isinstance(key.find_ancestor(exp.Query), exp.Select):  # A UNION is ordered by its own names.
        value = exp.column(value.parent.args["alias"] if isinstance(value.parent, exp.Alias) else value.this)
    keys = list(key.parent.expressions)
    keys.insert(key.index or 0, exp.Ordered(this=_is_null(value), nulls_first=True))
    key.parent.set("expressions", keys)


def _may_rank_null(schema: Schema, key: exp.Ordered) -> bool:
    earlier = key.parent.expressions[: key.index] if key.parent else []
    if earlier and isinstance(earlier[-1].this, exp.Is):
        return False
    return not isinstance(key.find_ancestor(exp.Query), exp.Select) or may_be_null(schema, key.this)


def _keeps_no_null(subject: Subject, key: exp.Ordered) -> bool:
    """Told by the query that looks for ties, where that is run anyway."""
    schema = subject.schema
    cut = next((each for each in cuts(subject) if each.order is key.parent and not each.numbering), None)
    if not cut or cannot_tie(schema, cut) or is_correlated(schema, cut.query):
        return False
    ranking = ranking_of(schema, cut)
    return ranking is not None and all(row[key.index or 0] is not None for row in first_keys(subject, cut, ranking))


def _is_null(value: exp.Expr) -> exp.Expr:
    return exp.Is(this=exp.paren(value) if isinstance(value, exp.Binary) else value.copy(), expression=exp.null())


def _as_test_for_null(test: exp.Expr) -> exp.Expr:
    asked = _is_null(test.expression if isinstance(bare(test.this), exp.Null) else test.this)
    return asked if isinstance(test, exp.EQ) else exp.paren(exp.Not(this=asked))


def _negation(test: exp.Expr) -> exp.Not | None:
    around = outermost(test).parent
    return around if isinstance(around, exp.Not) else None


def _list_to_avoid(test: exp.Expr) -> exp.Expr | None:
    """The subquery, or the node with the values, of a test that every entry must pass."""
    if isinstance(test, exp.In):
        return (test.args.get("query") or test).unnest() if _negation(test) else None
    right = test.expression
    if isinstance(right, exp.All) or (isinstance(right, exp.Any) and _negation(test)):
        return bare(right.this).unnest()
    return right.expressions[0] if isinstance(right, exp.Anonymous) and right.name.upper() == "ALL" else None


def _without_nulls(schema: Schema, listed: exp.Expr) -> None:
    if not isinstance(listed, exp.Query):
        listed.set("expressions", [each for each in listed.expressions if not isinstance(each, exp.Null)])
    for select in branches(listed):
        select.set("expressions", outputs_of(schema, select) or select.expressions)
        for value in map(bare, select.expressions):
            has_value = exp.Not(this=_is_null(value))
            (select.having if aggregates(value) else select.where)(has_value, copy=False)


def _excluded_by(schema: Schema, test: exp.Expr) -> exp.Column | None:
    """The column of which a test rules out some values. To rule out '' or 0 is to ask for rows that have a value."""
    if not isinstance(test, exp.EQ | exp.NEQ | exp.In | exp.Like | exp.ILike):
        return None
    negation = _negation(test)
    is_negative = isinstance(test, exp.NEQ) or bool(test.args.get("negate"))
    if is_negative == bool(negation) or isinstance((negation or test).find_ancestor(exp.Not, exp.Select), exp.Not):
        return None
    column, others = _sides(test)
    for other in others:
        is_a_row_value = any(
            c.parent_select is test.parent_select and schema.owners(c) for c in other.find_all(exp.Column)
        )
        is_blank = isinstance(other, exp.Literal | exp.Column) and other.name.strip().lower() in (*MISSING, "0", "0.0")
        if is_a_row_value or is_blank or isinstance(other, exp.Null):
            return None
    return column


def _sides(test: exp.Expr) -> tuple[exp.Column | None, list[exp.Expr]]:
    tested, *others = (bare(each) for each in (test.this, *(e for e in test.iter_expressions() if e is not test.this)))
    if isinstance(tested, exp.Literal) and len(others) == 1:
        tested, others = others[0], [tested]
    while isinstance(tested, exp.Lower | exp.Upper | exp.Trim):
        tested = bare(tested.this)
    return tested if isinstance(tested, exp.Column) else None, others


def _is_provided_for(select: exp.Select, column: exp.Column) -> bool:
    """Whether the query says itself what becomes of the column's NULLs, or would only gain a blank row by them."""
    is_tested = any(is_same(bare(test.this), column) for test in own(select, exp.Is))
    return is_tested or all(is_same(bare(each), column) for each in select.expressions)


def _or_missing(test: exp.Expr) -> exp.Expr:
    column = _sides(bare(test.this) if isinstance(test, exp.Not) else test)[0]
    return exp.paren(exp.Or(this=test.copy(), expression=_is_null(column or test)), copy=False)
