"""A table that the question names and the query leaves out, and one that the question does not need."""

from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.advice import how_to_join
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.question.terms import (
    is_among,
    is_phrase_of,
    tables_near,
    tables_used,
    terms_of,
    unmet_terms,
)
from calliope.sql.checks.subject import Subject
from calliope.sql.words import plain, stems


def tables_left_out(subject: Subject) -> Iterator[Doubt]:
    used = tables_used(subject)
    # A table is often spoken of through a key to it: "orders by customer".
    unmet = unmet_terms(subject) - stems(" ".join(key.table for table in used for key in table.foreign_keys))
    for table in tables_near(subject):
        if stems(table.bare_name) & unmet - terms_of(*used) and is_phrase_of(table.bare_name, subject.question):
            way = how_to_join(subject.schema, [each.name for each in used], [table.name])
            risk = f"The question speaks of {plain(table.bare_name)}, and the answer does not use that table."
            yield Doubt("table_left_out", risk, advice=f"Use the table {table.name}. {way}", is_slight=True)
            return


def tables_not_asked_for(subject: Subject) -> Iterator[Doubt]:
    """A query that goes beyond the one table that has all that the question names, and all that is shown."""
    asked, used = stems(subject.question), tables_used(subject)
    picked = [
        traced[0]
        for column in subject.tree.find_all(exp.Column)
        if _is_shown_or_filtered(column, subject.tree) and (traced := subject.schema.trace(column))
    ]
    if len(used) < 2 or not picked or any(table is not picked[0] for table in picked):
        return
    # A table that is joined and no more is settled by the checks of joins, with no second try.
    beyond_joins = (each for each in subject.tree.find_all(exp.Column) if not each.find_ancestor(exp.Join))
    if all(traced[0] is picked[0] for each in beyond_joins if (traced := subject.schema.trace(each))):
        return
    main, others = picked[0], [table for table in used if table is not picked[0]]
    theirs = terms_of(*others) | stems(" ".join(key.table for table in others for key in table.foreign_keys))
    theirs = theirs - terms_of(main) | stems(" ".join(table.bare_name for table in others)) - stems(main.bare_name)
    if stems(main.bare_name) & asked and not any(is_among(term, asked) for term in theirs):
        risk = f"The answer depends on {plain(others[0].bare_name)}, which the question does not speak of."
        advice = f"The table {main.name} has all the columns, so use no other table."
        yield Doubt("table_not_asked_for", risk, advice=advice, is_slight=True)


def _is_shown_or_filtered(column: exp.Column, tree: exp.Expr) -> bool:
    test = column.find_ancestor(exp.Predicate, exp.Select)
    is_shown = any(each is column for selected in getattr(tree, "selects", ()) for each in selected.walk())
    is_matched = isinstance(test, exp.Predicate) and any(
        isinstance(each, exp.Literal) for each in test.iter_expressions()
    )
    return (is_shown and not column.find_ancestor(exp.Count)) or (is_matched and not column.find_ancestor(exp.Having))
