"""A filter that neither the question nor a rule asked for."""

import re
from collections.abc import Iterator
from functools import partial

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.joins.clauses import set_where
from calliope.sql.checks.question.terms import is_all_explained, is_among, literals, speaks_of_the_query
from calliope.sql.checks.subject import Subject
from calliope.sql.schema import TableSchema
from calliope.sql.scopes import conjuncts
from calliope.sql.words import plain, stems, words

_RELATIONS: dict[type, str] = {
    exp.NEQ: "is not",
    exp.GT: "is over",
    exp.GTE: "is at least",
    exp.LT: "is under",
    exp.LTE: "is at most",
}


def filters_not_asked_for(subject: Subject) -> Iterator[Doubt]:
    selects = subject.tree.find_all(exp.Select) if speaks_of_the_query(subject) else ()
    # To widen a list that rows are tested against can as well narrow the answer.
    for select in (each for each in selects if not each.find_ancestor(exp.Predicate)):
        for test, table, column in unasked_filters(subject, select):
            kept = [each for each in conjuncts(select.args["where"]) if each is not test]
            rows = f"{plain(table.bare_name)} whose {plain(column)} {_in_words(test, subject)}"
            is_slight = not is_all_explained(subject)
            yield Doubt(
                "filter_not_asked_for",
                f"The answer is limited to {rows}, which was not asked for.",
                subject.rewritten(select, partial(set_where, conditions=kept)),
                f"The answer covers {plain(table.bare_name)} whatever their {plain(column)}.",
                f"The answer is limited to {rows}.",
                is_slight=is_slight,
            )
            if is_slight:
                yield Doubt("filter_not_asked_for", said := f"The answer is limited to {rows}.", change=said)


def unasked_filters(subject: Subject, select: exp.Select) -> Iterator[tuple[exp.Expr, TableSchema, str]]:
    """Comparisons of one column with constants, where neither is in the question or in what the model was told."""
    for test in conjuncts(select.args.get("where")):
        values = [each.name for each in literals(test, subject)]
        column = test.this.this if isinstance(test, exp.Not) else test.this
        traced = subject.schema.trace(column) if isinstance(column, exp.Column) else None
        if not (traced and values) or test.find(exp.Query, exp.Func):
            continue
        # It may guard another use of the column, as `quantity > 0` does a division.
        uses = (each for each in subject.tree.find_all(exp.Column) if not each.find_ancestor(exp.Where))
        is_a_guard = not isinstance(test, exp.EQ) and column in uses
        if not (is_a_guard or _is_asked_for(*traced, values, subject)):
            yield test, *traced


def _is_asked_for(table: TableSchema, name: str, values: list[str], subject: Subject) -> bool:
    column = table.column(name)
    # A description may hold a rule.
    if (column and column.comment) or name.casefold() in (table.comment or "").casefold():
        return True
    if any(each.target == (table.name, name) for usual in subject.habits.values() for each in usual):
        return True
    # A date may have been worked out from any word.
    if any(re.match(r"\d{4}-\d", value) for value in values) and not is_all_explained(subject):
        return True
    text = f"{subject.question} {subject.told}"
    for other in (each.name for each in literals(subject.tree, subject) if each.name not in values):
        if len(words(other)) > 1:  # Its words are spoken for, as "York" is by 'New York'.
            text = re.sub(re.escape(other), " ", text, flags=re.IGNORECASE)
    about = stems(name) - stems(" ".join([table.bare_name, *(key.table for key in table.foreign_keys)]))
    said = stems(text)
    # By its start, as 'F' for "female".
    starts = [re.escape(start) for value in values if (start := value.strip("%"))]
    return any(is_among(term, said) for term in about | stems(" ".join(values))) or any(
        re.search(rf"(?<!\w){start}", text, re.IGNORECASE) for start in starts
    )


def _in_words(test: exp.Expr, subject: Subject) -> str:
    values = [each.name or each.sql().lower() for each in literals(test, subject)]
    is_negated = isinstance(test, exp.Not) or bool(test.args.get("negate"))
    if test.find(exp.Between):
        return f"is {'not ' * is_negated}between {' and '.join(values)}"
    return f"{'is not' if is_negated else _RELATIONS.get(type(test), 'is')} {' or '.join(values)}"
