"""Doubts a ranking that is cut between rows that tie, since which of them is kept is then chance."""

from collections.abc import Iterator
from functools import partial

from sqlglot import exp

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
from calliope.sql.checks.expressions import aggregates, bare, is_within, label, outermost
from calliope.sql.checks.subject import Subject
from calliope.sql.dialects import traits_of
from calliope.sql.scopes import Source, own

MOST_TIED_ROWS = 25
_ARBITRARY = "Only some of them are used, in no particular order."


def cut_ties(subject: Subject) -> Iterator[Doubt]:
    schema = subject.schema
    for cut in cuts(subject):
        if cannot_tie(schema, cut) or isinstance(outermost(cut.query).parent, exp.Exists):
            continue
        keys = [key.this for key in cut.order.expressions]
        name = label(schema, next((key for key in keys if not isinstance(key, exp.Is)), keys[0]))
        risk = f"Rows may tie on {name}, and then only some of them are given."
        if is_correlated(schema, cut.query):
            if cut.last == 1 and not cut.numbering and _takes_many(cut.query) and not _is_merged(subject, cut):
                counter = subject.rewritten(cut.query, partial(_with_equals_of_the_first, subject))
                yield Doubt("tie_cut", risk, counter, f"Where rows tie on {name}, all of them are included.")
        elif ranking := ranking_of(schema, cut):
            shown = _shown(subject, cut, ranking)
            sizes = [
                size
                for size, rows in tied_rows(subject, cut, ranking)
                if len({repr([row[at] for at in shown]) for row in rows}) > 1
            ]
            if sizes:
                yield _doubt(subject, cut, ranking, risk, f"{sum(sizes):,} rows tie on {name}", max(sizes))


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
        tie = f"{len(rows):,} rows tie on {label(subject.schema, extreme)}"
        if len(rows) > MOST_TIED_ROWS:
            yield Doubt("tie_cut", f"{tie}.", change=f"{tie}. {_ARBITRARY}")
        else:
            yield Doubt("tie_cut", f"{tie}, and only one is given.", counter, f"{tie}, so all of them are included.")


def _doubt(subject: Subject, cut: Cut, ranking: Ranking, risk: str, tie: str, largest: int) -> Doubt:
    tie += (
        " with others of their group" if ranking.partition else "" if cut.last == 1 else " at the edge of the ranking"
    )
    if largest > MOST_TIED_ROWS or _is_merged(subject, cut) or not (cut.numbering or _takes_many(cut.query)):
        return Doubt("tie_cut", risk, change=f"{tie}. {_ARBITRARY}")
    if cut.numbering:
        counter = subject.rewritten(cut.numbering.this, lambda _: exp.Rank())
    else:
        counter = subject.rewritten(cut.query, partial(_with_ties, subject, cut, ranking))
    return Doubt("tie_cut", risk, counter, f"{tie}, so all of them are included.")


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


def _takes_many(query: exp.Expr, *, after_equals: bool = True) -> bool:
    """Whether the query stands where it could give more rows, and not for a single value."""
    place = outermost(query)
    if isinstance(place.parent, exp.EQ):
        return after_equals
    takers = (exp.Any, exp.Exists, exp.From, exp.Join, exp.CTE, exp.SetOperation)
    return place.parent is None or place.arg_key == "query" or isinstance(place.parent, takers)


def _readers(subject: Subject, query: exp.Expr) -> Iterator[tuple[exp.Select, Source]]:
    for select in subject.tree.find_all(exp.Select):
        for source in subject.schema.sources(select):
            if not is_within(select, query) and subject.schema.body_of(source) is query:
                yield select, source


def _is_merged(subject: Subject, cut: Cut) -> bool:
    """Whether the kept rows go into one figure, such as the total of the top three, which more rows would falsify."""
    reached: list[exp.Expr] = [cut.query]
    for query in reached:
        users: list[exp.Expr | None] = [select for select, _ in _readers(subject, query)]
        holder = outermost(query).parent
        if holder and not isinstance(holder, exp.CTE | exp.From | exp.Join):
            if query is not cut.query and not _takes_many(query, after_equals=False):
                return True
            users.append(holder if isinstance(holder, exp.SetOperation) else holder.parent_select)
        for user in filter(None, users):
            if isinstance(user, exp.Select) and aggregates(user) and (cut.numbering or not user.args.get("group")):
                return True
            reached += [] if any(user is each for each in reached) else [user]
    return False


def _shown(subject: Subject, cut: Cut, ranking: Ranking) -> list[int]:
    """The positions of the columns that the rest of the query uses. Rows that agree in those look the same."""
    numbered = cut.numbering.parent.alias if cut.numbering and cut.numbering.parent else None
    everything = [at for at, name in enumerate(ranking.names) if name.name != numbered]
    readers = list(_readers(subject, cut.query))
    used: set[int] = set()
    for select, source in readers:
        if select.is_star or not source.columns or any(join.args.get("using") for join in own(select, exp.Join)):
            return everything
        names = {
            source.spelling(column.name)
            for column in select.find_all(exp.Column)
            if any(owner.node is source.node for owner in subject.schema.owners(column))
        }
        used |= {at for at, name in enumerate(source.columns) if name in names}
    return [at for at in everything if at in used or not readers]
