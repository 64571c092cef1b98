"""A value that the question names and the query leaves out, and a filter that nothing asked for."""

import re
from collections.abc import Iterator
from functools import partial

from sqlglot import exp

from calliope.sql.advice import how_to_join
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.question.terms import (
    column_of,
    columns_used,
    is_all_explained,
    is_among,
    literals,
    speaks_of_the_query,
    tables_near,
    tables_used,
    terms_of,
    unmet_terms,
)
from calliope.sql.checks.subject import Subject
from calliope.sql.schema import TableSchema
from calliope.sql.scopes import Source
from calliope.sql.values import CellValue
from calliope.sql.words import plain, stems, words

# A column with more values holds names or free text, where any common word turns up.
MOST_IN_A_CATEGORY = 30


def values_left_out(subject: Subject) -> Iterator[Doubt]:
    if not (subject.values and subject.shows_values):
        return
    near, here = {table.name: table for table in tables_near(subject)}, {table.name for table in tables_used(subject)}
    names, unmet = terms_of(*near.values()), unmet_terms(subject)
    places: dict[str, list[CellValue]] = {}
    for found in subject.values.mentioned_in(subject.question):
        terms = {term for term in stems(found.value) if not is_among(term, names)}
        if found.table in near and terms and terms <= unmet and _is_meant(found, subject):
            places.setdefault(" ".join(words(found.value)), []).append(found)
    used = {(table.name, column) for table, column in columns_used(subject)}
    for key, holders in places.items():
        # A query that uses the column may tell the value from the others in its own way.
        if not any(key != other and key in other for other in places) and used.isdisjoint(
            (each.table, each.column) for each in holders
        ):
            holders = [each for each in holders if each.table in here] or holders
            yield _value_left_out(
                subject, holders[0], is_the_only_place=len({(h.table, h.column) for h in holders}) == 1
            )


def _is_meant(found: CellValue, subject: Subject) -> bool:
    """Whether the question has the value as a name or a category, and not as a word that happens to be stored."""
    written = re.search(rf"(?<!\w){re.escape(found.value.strip())}s?(?!\w)", subject.question, re.IGNORECASE)
    sample = subject.values.samples.get((found.table, found.column)) if subject.values else None
    if written is None or sample is None:
        return not found.value.isascii()  # Some scripts leave no space around a word.
    before = subject.question[: written.start()].rstrip()
    is_set_apart = before[-1:] not in ("", ".", "?", "!") and (written[0][0].isupper() or before[-1] in "'\"‘“«")
    is_as_stored = written[0].startswith(found.value.strip())
    return (
        is_set_apart
        or (is_as_stored and bool(before) and len(sample.values) <= MOST_IN_A_CATEGORY)
        or (len(words(found.value)) > 1)
    )


def _value_left_out(subject: Subject, found: CellValue, *, is_the_only_place: bool) -> Doubt:
    here, table = [each.name for each in tables_used(subject)], subject.schema.tables[found.table]
    value = exp.Literal.string(found.value)
    way = "" if found.table in here else how_to_join(subject.schema, here, [found.table])
    advice = f"Compare {found.table}.{found.column} with {value.sql(subject.dialect)}. {way or ''}".strip()
    what = f"{plain(table.bare_name)} whose {plain(found.column)} is '{found.value}'"
    doubt = partial(
        Doubt, "value_left_out", f"The question speaks of {what}, and the answer is not limited to that.", advice=advice
    )
    ways = [
        (select, test)
        for select in subject.tree.find_all(exp.Select)
        for source in subject.schema.sources(select)
        if (test := _having_the_value(subject, source, table, found))
    ]
    direct = [way for way in ways if isinstance(way[1], exp.EQ)] or ways
    if len(direct) != 1 or not is_the_only_place:
        return doubt()
    select, test = direct[0]
    guesses = [each for each, _, _ in _unasked_filters(subject, select)]

    def filtered(copy: exp.Select) -> None:
        _drop(guesses, copy)
        copy.where(test, copy=False)

    return doubt(
        subject.rewritten(select, filtered),
        f"The answer is limited to {what}.",
        f"The answer is not limited to {what}.",
    )


def _having_the_value(subject: Subject, source: Source, table: TableSchema, found: CellValue) -> exp.Expr | None:
    """The condition that keeps a source's rows with that value: their own, or that of the row that they refer to."""
    value = exp.Literal.string(found.value)
    if source.table is table:
        return column_of(source, found.column).eq(value)
    keys = [key for key in source.table.foreign_keys if key.table == table.name] if source.table else []
    if len(keys) != 1 or len(keys[0].columns) != 1:
        return None
    holders = exp.select(exp.column(keys[0].references[0], quoted=True)).where(
        exp.column(found.column, quoted=True).eq(value)
    )
    holders = holders.from_(exp.table_(table.bare_name, table.namespace, quoted=True))
    return column_of(source, keys[0].columns[0]).isin(query=holders)


def filters_not_asked_for(subject: Subject) -> Iterator[Doubt]:
    for select in subject.tree.find_all(exp.Select) if speaks_of_the_query(subject) else ():
        for test, table, column in _unasked_filters(subject, select):
            values = " or ".join(each.name or each.sql().lower() for each in literals(test, subject))
            is_listed = isinstance(test, exp.EQ | exp.In)
            which = (
                f"whose {plain(column)} is {values}"
                if is_listed
                else f"whose {plain(column)} passes a test against {values}"
            )
            yield Doubt(
                "filter_not_asked_for",
                f"The answer is limited to {plain(table.bare_name)} {which}, which was not asked for.",
                subject.rewritten(select, partial(_drop, [test])),
                f"The answer covers {plain(table.bare_name)} whatever their {plain(column)}.",
                f"The answer is limited to {plain(table.bare_name)} {which}.",
                is_slight=not is_all_explained(subject),
            )


def _unasked_filters(subject: Subject, select: exp.Select) -> Iterator[tuple[exp.Expr, TableSchema, str]]:
    """Comparisons of one column with constants, where neither is in the question or in what the model was told."""
    text = f"{subject.question} {subject.told}"
    where = select.args.get("where")
    for test in _conjuncts(where.this) if where and subject.question else ():
        values, column = literals(test, subject), test.this.this if isinstance(test, exp.Not) else test.this
        traced = subject.schema.trace(column) if isinstance(column, exp.Column) else None
        if not (traced and values) or test.find(exp.Query, exp.Func) or _is_used_elsewhere(column, test, subject):
            continue
        # Words that are part of a longer value of the query, as "York" is of 'New York', are spoken for.
        own_values, unspent = [each.name for each in values], text
        for longer in (each.name for each in literals(subject.tree, subject) if each.name not in own_values):
            unspent = (
                re.sub(re.escape(longer), " ", unspent, flags=re.IGNORECASE) if len(words(longer)) > 1 else unspent
            )
        if not _is_asked_for(*traced, own_values, unspent):
            yield test, *traced


def _is_asked_for(table: TableSchema, name: str, values: list[str], text: str) -> bool:
    column = table.column(name)
    # A description may hold a rule.
    if (column and column.comment) or name.casefold() in (table.comment or "").casefold():
        return True
    about = stems(name) - stems(" ".join([table.bare_name, *(key.table for key in table.foreign_keys)]))
    said = stems(text)
    if any(is_among(term, said) for term in about | stems(" ".join(values))):
        return True
    # As 'F' for "female". A date may have been worked out from any words.
    starts = [re.escape(value.strip("%")) for value in values if value.strip("%")]
    return any(
        re.match(r"\d{4}\\?-\d", start) or re.search(rf"(?<!\w){start}", text, re.IGNORECASE) for start in starts
    )


def _is_used_elsewhere(column: exp.Expr, test: exp.Expr, subject: Subject) -> bool:
    """Then the filter may guard that use, as `quantity > 0` does a division."""
    return any(each == column and each is not column for each in subject.tree.find_all(exp.Column)) and not isinstance(
        test, exp.EQ
    )


def _conjuncts(condition: exp.Expr) -> list[exp.Expr]:
    return list(condition.flatten()) if isinstance(condition, exp.And) else [condition.unnest()]


def _drop(tests: list[exp.Expr], select: exp.Select) -> None:
    if where := select.args.get("where"):
        kept = [each for each in _conjuncts(where.this) if each not in tests]
        select.set("where", exp.Where(this=exp.and_(*kept)) if kept else None)
