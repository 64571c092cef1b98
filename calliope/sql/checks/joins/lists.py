"""Conditions about a row's whole list in another table, which were written as conditions on one row of that list."""

from collections.abc import Iterator
from itertools import combinations

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.joins.clauses import own_aggregates, set_where
from calliope.sql.checks.joins.flat import columns_in, source_of
from calliope.sql.checks.joins.joined import Joined, name_of, sources_in
from calliope.sql.checks.joins.merging import is_merged
from calliope.sql.checks.joins.repeats import measures
from calliope.sql.checks.joins.semi import Split
from calliope.sql.words import readable, spelling_key


def doubt_has_none(joined: Joined) -> Iterator[Doubt]:
    """Finds "has no X" written as "has one that is not X"."""
    by_column: dict[exp.Column, dict[exp.Expr, exp.Expr]] = {}
    for test in joined.conditions:
        if not is_merged(test) and (positive := _without_negation(test)):
            by_column.setdefault(columns_in(positive)[0], {})[test] = positive
    for column, positives in by_column.items():
        alias, tests, wanted = str(source_of(column)), list(positives), exp.or_(*positives.values())
        are_filters = all(each in joined.filters for each in tests)
        if (are_filters or alias not in joined.optional) and (split := _lists_apart(joined, alias)):
            has_one = split.exists([*(each for each in split.conditions if each not in tests), wanted])
            owner = joined.names(set(joined.sources) - split.taken)
            yield _none_or_some(owner, joined.name(alias), wanted, split.counter(has_one.not_()))
        elif are_filters and (
            found := _as_a_subquery(joined, alias, tests, wanted) or _by_its_owners_key(joined, alias, tests, wanted)
        ):
            yield _none_or_some(found[0], joined.name(alias), wanted, found[1])


def doubt_two_values(joined: Joined) -> Iterator[Doubt]:
    """`x = a AND x = b`, which no row meets."""
    tests = [each for each in joined.conditions if _compared(each)]
    for first, second in combinations(tests, 2):
        (column, one), (other_column, other) = _compared(first), _compared(second)
        if column != other_column or spelling_key(one.name) == spelling_key(other.name):
            continue
        alias, alike = str(source_of(column)), [each for each in tests if _compared(each)[0] == column]
        values = [_compared(each)[1] for each in alike]
        what, listed = readable(column.name), " and ".join(value.name for value in values)
        risk = f"No row of {joined.name(alias)} can have both {listed} as its {what}."
        if split := _lists_apart(joined, alias):
            rest = [each for each in split.conditions if each not in alike]
            counter = split.counter(*(split.exists([*rest, each]) for each in alike))
        elif not all(each in joined.filters for each in alike):
            return
        elif (both := _intersection(joined, alike)) is not None:
            counter = joined.counter(both)
        else:
            either = _filtered(joined, alike, column.isin(*values))
            yield Doubt("filter_never_true", risk, joined.counter(either), f"{risk} Rows with either one are taken.")
            return
        yield Doubt("filter_never_true", risk, counter, f"{risk} What has a row with each of them is taken.")
        return


def _none_or_some(owner: str, listed: str, wanted: exp.Expr, counter: exp.Expr) -> Doubt:
    values = " or ".join(each.name.strip("%") for each in wanted.find_all(exp.Literal, bfs=False))
    what, verb = readable(columns_in(wanted)[0].name), "matches" if wanted.find(exp.Like, exp.ILike) else "is"
    return Doubt(
        "none_read_as_some",
        f"A row of {owner} that has the {what} {values} in {listed} is kept, if it also has another {what} there.",
        counter,
        f"The answer covers {owner} that do not have any {listed} whose {what} {verb} {values}.",
        f"The answer covers {owner} that do have {listed} with another {what}, even if they also have {values}.",
    )


def _without_negation(test: exp.Expr) -> exp.Expr | None:
    """`x = a` for `x <> a`, and likewise for NOT IN and NOT LIKE, with or without `OR x IS NULL`."""
    if isinstance(test, exp.Or):
        others = [each for each in test.flatten() if not isinstance(each, exp.Is)]
        return _without_negation(others[0]) if len(others) == 1 else None
    if isinstance(test, exp.NEQ | exp.NullSafeNEQ):
        wanted: exp.Expr = exp.EQ(this=test.this.copy(), expression=test.expression.copy())
    elif isinstance(test, exp.Not):
        wanted = test.this.unnest().copy()
    elif test.args.get("negate"):
        (wanted := test.copy()).set("negate", None)
    else:
        return None
    if not isinstance(wanted, exp.EQ | exp.In | exp.Like | exp.ILike) or wanted.find(exp.Query):
        return None
    # To differ from '' is to be filled in.
    has_a_value = any(each.name for each in wanted.find_all(exp.Literal))
    return wanted if has_a_value and len(columns_in(wanted)) == 1 else None


def _lists_apart(joined: Joined, alias: str) -> Split | None:
    """Parts what the result is about from the lists that only pick it, if that source is among those."""
    found = list(measures(joined))
    shown = sources_in(*joined.results).union(*(each.grain for each in found))
    if not shown or alias in (kept := joined.fixed_by(shown)) or any(not each.grain for each in found):
        return None
    # A list that the filter narrows to one value is still a list, so the data is asked about the joins alone.
    split = Split.of(joined, set(joined.sources) - kept)
    return split if split and not joined.unfiltered().fixes({alias}, shown) else None


def _as_a_subquery(joined: Joined, alias: str, tests: list[exp.Expr], wanted: exp.Expr) -> tuple[str, exp.Expr] | None:
    """Where this query is the list, in `key IN (...)` or `EXISTS (...)`: the owner's name, and the counter."""
    schema, around = (
        joined.subject.schema,
        joined.written.find_ancestor(exp.In, exp.Exists, exp.Select, exp.SetOperation),
    )
    if not isinstance(around, exp.In | exp.Exists) or around.find_ancestor(exp.Not):
        return None
    if joined.groups or own_aggregates(joined.select) or joined.select.args.get("limit"):
        return None
    outer = around.parent_select
    keys = [each.unalias() for each in joined.select.expressions] if isinstance(around, exp.In) else []
    if outer is None or alias in joined.fixed_by(values=keys) or not (owners := schema.sources(outer)):
        return None
    inner = _filtered(joined, tests, wanted).where(*(key.is_(exp.null()).not_() for key in keys))

    def negate(twin: exp.In | exp.Exists) -> exp.Expr:
        next(each for each in twin.find_all(exp.Select)).replace(inner)
        return exp.Not(this=twin.copy())

    return name_of(owners[0], schema), joined.subject.rewritten(around, negate)


def _by_its_owners_key(
    joined: Joined, alias: str, tests: list[exp.Expr], wanted: exp.Expr
) -> tuple[str, exp.Expr] | None:
    """Where the list alone is read, to show or count each of its owners once: the owner's name, and the counter."""
    shown, select = set(columns_in(*joined.results)), joined.select
    if len(shown) != 1 or joined.written.parent or not select.find(exp.Distinct) or any(measures(joined)):
        return None
    table = joined.sources[str(source_of(key := shown.pop()))].table
    owner = next((each.table for each in table.foreign_keys if each.columns == [key.name]), None) if table else None
    if owner is None or key in columns_in(wanted) or joined.unfiltered().fixes({alias}, values=[key]):
        return None
    with_one = _filtered(joined, tests, wanted).select(key.copy(), append=False).where(key.is_(exp.null()).not_())
    for clause in ("distinct", "group", "having", "order", "limit", "offset", "with_"):
        with_one.set(clause, None)
    return readable(owner), joined.counter(_filtered(joined, tests, key.isin(query=with_one).not_()))


def _compared(test: exp.Expr) -> tuple[exp.Expr, ...]:
    """The column and the literal of an equality, or nothing."""
    sides = [(test.this, test.expression), (test.expression, test.this)] if isinstance(test, exp.EQ) else []
    return next((pair for pair in sides if source_of(pair[0]) and isinstance(pair[1], exp.Literal)), ())


def _filtered(joined: Joined, replaced: list[exp.Expr], test: exp.Expr) -> exp.Select:
    select = joined.select.copy()
    set_where(select, [*(each for each in joined.filters if each not in replaced), test])
    return select


def _intersection(joined: Joined, alike: list[exp.Expr]) -> exp.Query | None:
    """What is shown for every one of the values, if what is shown can be in several rows."""
    select, shown = joined.select, [each.unalias() for each in joined.select.expressions]
    if select.find(exp.AggFunc) or any(select.args.get(name) for name in ("group", "order", "limit", "with_")):
        return None
    if joined.unfiltered().fixes(sources_in(*alike), values=shown) or _compared(alike[0])[0] in shown:
        return None
    both = exp.intersect(*(_filtered(joined, alike, each) for each in alike))
    return exp.select("*").from_(both.subquery("in_each"))
