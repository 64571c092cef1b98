"""One figure was asked for, and a GROUP BY gives many."""

from collections.abc import Iterator
from functools import partial

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.question.terms import is_all_explained, is_among, speaks_of_the_query
from calliope.sql.checks.subject import Subject
from calliope.sql.words import plain, stems


def groups_not_asked_for(subject: Subject) -> Iterator[Doubt]:
    select = subject.tree
    if not isinstance(select, exp.Select) or select.args.get("limit") or select.is_star or select.find(exp.Window):
        return
    if not speaks_of_the_query(subject):
        return
    groups = select.args.get("group", exp.Group()).expressions
    figures = [each for each in select.expressions if _is_a_figure(each)]
    if not (groups and figures and all(isinstance(each, exp.Column) for each in groups)):
        return
    by = " and ".join(plain(each.name) for each in groups)
    risk = f"The answer has a figure for each {by}, where one figure may have been asked for."
    doubt = partial(Doubt, "groups_not_asked_for", risk, as_written=f"There is a figure for each {by}.")
    has_labels, is_named = len(figures) < len(select.expressions), any(_is_named(each, subject) for each in groups)
    only_counts = not has_labels and len(figures) == 1 and isinstance(figures[0].unalias(), exp.Count)
    if only_counts and (select.args.get("having") or is_named):
        counted = exp.select(exp.Count(this=exp.Star()).as_(figures[0].alias or "count"))
        change = f"The figure counts each {by} once."
        yield doubt(counted.from_(select.copy().subquery("matching")), change, is_slight=not select.args.get("having"))
    elif not (is_named or select.args.get("having")) and (not has_labels or is_all_explained(subject)):
        whole = select.select(*figures, append=False)
        whole.set("group", None)
        whole.set("order", None)
        yield doubt(whole, "There is one figure, over all the rows.")


def _is_a_figure(selected: exp.Expr) -> bool:
    return bool(selected.find(exp.AggFunc)) and all(
        each.find_ancestor(exp.AggFunc) for each in selected.find_all(exp.Column)
    )


def _is_named(group: exp.Column, subject: Subject) -> bool:
    """Whether the question, or a rule, has a word for the column, for what it refers to, or one of its values."""
    if (traced := subject.schema.trace(group)) is None:
        return True
    table, name = traced
    names = [name, *(key.table for key in table.foreign_keys if name in key.columns)]
    measured = {
        id(each[0])
        for total in subject.tree.find_all(exp.AggFunc)
        for column in total.find_all(exp.Column)
        if (each := subject.schema.trace(column))
    }
    # "For each client" names the clients' own columns. "The total of the invoices" does not name those of invoices.
    names += (
        [table.bare_name]
        if id(table) not in measured and (subject.tree.args.get("joins") or name in table.primary_key)
        else []
    )
    said = stems(f"{subject.question} {subject.told}")
    values = subject.values.mentioned_in(subject.question) if subject.values else []
    return any(is_among(term, said) for term in stems(" ".join(names))) or any(each.column == name for each in values)
