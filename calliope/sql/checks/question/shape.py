"""One figure was asked for, and a GROUP BY gives many. Or a list says the same few things over and over."""

from collections.abc import Iterator
from functools import partial

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.question.terms import is_all_explained, is_among, speaks_of_the_query
from calliope.sql.checks.subject import Subject
from calliope.sql.values import holds_text
from calliope.sql.words import plain, stems

# A list is taken for one of kinds when it has this many rows, and each comes this often.
LONG_LIST, MANY_REPEATS = 20, 3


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


def repeated_rows(subject: Subject) -> Iterator[Doubt]:
    select, profiles = subject.tree, subject.values.profiles if subject.values else {}
    if not isinstance(select, exp.Select) or any(map(select.args.get, ("distinct", "group", "limit", "order"))):
        return
    outputs = [each.unalias() for each in select.expressions]
    shown = [traced for each in outputs if isinstance(each, exp.Column) and (traced := subject.schema.trace(each))]
    known = [profiles[table.name].columns.get(name) for table, name in shown if table.name in profiles]
    are_kinds = all(each and each.is_complete and not each.holds_dates for each in known)
    if len(known) < len(outputs) or not are_kinds or not all(holds_text(*each) for each in shown):
        return
    most = max(profiles[table.name].rows or 0 for table, _ in shown)
    if not select.args.get("joins") and (most < LONG_LIST or any(each and each.distinct == most for each in known)):
        return
    count = subject.probes.trial(subject.probes.written(select)).count
    once = select.distinct()
    if count >= LONG_LIST and count >= MANY_REPEATS * subject.probes.trial(subject.probes.written(once)).count:
        what = " and ".join(plain(name) for _, name in shown)
        readings = f"Each {what} is listed once.", f"Each {what} is listed as often as it occurs."
        yield Doubt("repeated_rows", f"The list has the same {what} many times.", once, *readings)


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
