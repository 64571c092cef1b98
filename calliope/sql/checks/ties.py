"""Doubts a ranking that is cut between rows that tie, since which of them is kept is then chance."""

from collections.abc import Iterator
from functools import partial

from sqlglot import exp

from calliope.sql.checks.cut_uses import alters_a_group, is_merged, takes_many, used_columns
from calliope.sql.checks.cuts import (
    LAST_PLACE,
    PLACE,
    Cut,
    Ranking,
    cannot_tie,
    cuts,
    is_correlated,
    ranking_of,
    spelt_out,
    tied_rows,
)
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.expressions import aggregates, bare, label, outermost
from calliope.sql.checks.subject import Subject
from calliope.sql.dialects import traits_of

MOST_TIED_ROWS = 25
_ARBITRARY = "Only some of them are used, in no particular order."


def cut_ties(subject: Subject) -> Iterator[Doubt]:
    schema = subject.schema
    for cut in cuts(subject):
        if cannot_tie(schema, cut) or isinstance(outermost(cut.query).parent, exp.Exists):
            continue
        keys = [key.this for key in cut.order.expressions]
        same = _the_same(subject, next((key for key in keys if not isinstance(key, exp.Is)), keys[0]))
        risk = f"Several entries may have {same}, and then only some of them are given."
        if is_correlated(schema, cut.query):
            if cut.last == 1 and not cut.numbering and takes_many(cut.query) and not is_merged(subject, cut):
                counter = subject.rewritten(cut.query, partial(_with_equals_of_the_first, subject))
                yield Doubt("tie_cut", risk, counter, f"Where entries have {same}, all of them are included.")
        elif ranking := ranking_of(schema, cut):
            shown = used_columns(subject, cut, ranking)
            sizes = [
                size
                for size, rows in tied_rows(subject, cut, ranking)
                if len({repr([row[at] for at in shown]) for row in rows}) > 1
            ]
            if sizes:
                yield _doubt(subject, cut, ranking, risk, f"{sum(sizes):,} entries have {same}", max(sizes))


def tie_beside_an_extreme(subject: Subject) -> Iterator[Doubt]:
    """`SELECT name, MAX(total)` gives the name from one row that has the highest total, on an engine that runs it."""
    select = subject.tree
    if not (traits_of(subject.dialect).selects_ungrouped_columns and isinstance(select, exp.Select)):
        return
    found, outputs = aggregates(select), list(map(bare, select.expressions))
    if len(found) != 1 or not isinstance(extreme := found[0], exp.Min | exp.Max) or extreme not in outputs:
        return
    if len(outputs) == 1 or any(select.args.get(clause) for clause in ("group", "having", "order", "limit")):
        return
    highest = select.select(extreme.copy(), append=False)
    highest.set("with_", None)
    counter = select.copy()
    shown = counter.expressions[outputs.index(extreme)]
    shown.replace(extreme.this.as_(shown.alias or shown.sql(), quoted=True))
    counter = counter.where(exp.paren(extreme.this).eq(highest.subquery()))
    if len(set(map(repr, rows := subject.probes.rows(counter)))) > 1:
        tie = f"{len(rows):,} entries have {_the_same(subject, extreme)}"
        if len(rows) > MOST_TIED_ROWS:
            yield Doubt("tie_cut", f"{tie}.", change=f"{tie}. {_ARBITRARY}")
        else:
            yield Doubt("tie_cut", f"{tie}, and only one is given.", counter, f"{tie}, so all of them are included.")


def _doubt(subject: Subject, cut: Cut, ranking: Ranking, risk: str, tie: str, largest: int) -> Doubt:
    tie += " as another in their group" if ranking.partition else "" if cut.last == 1 else " and share the last place"
    untouched = Doubt("tie_cut", risk, change=f"{tie}. {_ARBITRARY}")
    if largest > MOST_TIED_ROWS or is_merged(subject, cut) or not (cut.numbering or takes_many(cut.query)):
        return untouched
    if cut.numbering:
        counter = subject.rewritten(cut.numbering.this, lambda _: exp.Rank())
    else:
        counter = subject.rewritten(cut.query, partial(_with_ties, subject, cut, ranking))
    if alters_a_group(subject, cut, counter):
        return untouched
    # Numbering is also how a query asks for exactly one row of each group.
    as_written = f"{tie}, but no extra ones are included: the choice among them is arbitrary." if cut.numbering else ""
    return Doubt("tie_cut", risk, counter, f"{tie}, so all of them are included.", as_written)


def _the_same(subject: Subject, key: exp.Expr) -> str:
    name = label(subject.schema, key)
    return "the same count" if name == "count" else f'the same "{name}"'


def _with_ties(subject: Subject, cut: Cut, ranking: Ranking, query: exp.Expr) -> exp.Expr:
    place = _made_a_list(query)
    if traits_of(subject.dialect).fetches_with_ties and not cut.skipped:
        options = exp.LimitOptions(rows=True, with_ties=True)
        query.set("limit", exp.Fetch(direction="FIRST", count=exp.convert(cut.last), limit_options=options))
        return query
    named = zip(ranking.columns(), ranking.names, strict=True)
    kept = exp.select(*(column if column.name == name.name else column.as_(name.copy()) for column, name in named))
    kept = kept.from_(ranking.placed(with_last=bool(cut.skipped))).where(f"{PLACE} <= {cut.last}")
    kept = kept.where(f"{LAST_PLACE} > {cut.skipped}") if cut.skipped else kept
    kept.set("with_", query.args.get("with_"))
    return kept if isinstance(place, exp.In) or cut.last == 1 else kept.order_by(PLACE)


def _with_equals_of_the_first(subject: Subject, query: exp.Select) -> None:
    """For a subquery that is run for each outer row, which MariaDB cannot rank in a subquery of its own."""
    values = [spelt_out(subject.schema, key.this) for key in query.args["order"].expressions]
    first, is_grouped = query.copy(), bool(query.args.get("group"))
    for key, value in zip(first.args["order"].expressions, values, strict=True):
        key.set("this", value.copy())
    for value in (value for value in values if not isinstance(value, exp.Is)):
        equal = exp.paren(value).eq(first.select(value.copy(), append=False).subquery())
        (query.having if is_grouped else query.where)(equal, copy=False)
    query.set("order", None)
    query.set("limit", None)
    _made_a_list(query)


def _made_a_list(query: exp.Expr) -> exp.Expr | None:
    """Turns `= (subquery)` into IN, and returns what then holds the subquery."""
    subquery = outermost(query)
    if isinstance(test := subquery.parent, exp.EQ):
        other = test.this if subquery is test.expression else test.expression
        return test.replace(exp.In(this=other, query=subquery))
    return test
