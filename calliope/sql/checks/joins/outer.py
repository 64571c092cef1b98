"""An outer join keeps rows that have no match. A filter may drop them again, and a count may take each for a match."""

from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.joins.clauses import set_where
from calliope.sql.checks.joins.flat import source_of
from calliope.sql.checks.joins.joined import Joined, sources_in
from calliope.sql.checks.joins.mentions import named
from calliope.sql.checks.joins.merging import is_merged
from calliope.sql.checks.joins.once import value_of
from calliope.sql.checks.joins.repeats import measures
from calliope.sql.scopes import conjuncts


def doubt_undone(joined: Joined) -> Iterator[Doubt]:
    for alias, join in _outer_joins(joined):
        tests = [each for each in joined.filters if alias in sources_in(each) and not is_merged(each)]
        dropping = [each for each in tests if _needs_a_row(each, alias) and not _asks_for_a_row(each, joined, join)]
        later = list(joined.sources)[(join.index or 0) + 2 :]
        if not dropping or sources_in(*dropping) & set(later):
            continue
        wants_none = any(_asks_for_no_row(each, joined, join) for each in tests)
        if not wants_none and not _lists_its_matches(joined, alias):
            continue
        counter = joined.select.copy()
        counter.args["joins"][join.index].on(*dropping, copy=False)
        set_where(counter, [each for each in joined.filters if each not in dropping])
        kept, optional = joined.names(set(joined.sources) - joined.optional), joined.name(alias)
        if wants_none:
            change = f"It looks for rows of {kept} that have no row in {optional} which meets the condition."
        else:
            change = f"Rows of {kept} are kept even if they have no row in {optional} which meets the condition."
        yield Doubt(
            "outer_join_undone",
            f"The condition on {optional} drops the rows of {kept} that have no match there.",
            joined.counter(counter),
            change,
            "" if wants_none else f"Only rows of {kept} with a row in {optional} which meets the condition are kept.",
        )


def doubt_missing_rows(joined: Joined) -> Iterator[Doubt]:
    found = [(alias, join) for alias, join in _outer_joins(joined) if _may_be_missing(joined, alias, join)]
    counts = (
        [each for each in measures(joined) if not each.grain and _counts_every_row(each.call, joined)] if found else []
    )
    lists = [(alias, join) for alias, join in found if counts and _has_many(joined, alias)]
    if len(lists) > 1:
        lists = [each for each in lists if each[0] in named(joined)] or lists
        lists = [each for each in lists if {alias for alias, _ in lists} <= joined.fixed_by([each[0]])]
    if len(lists) != 1 or not (matched := _matched_columns(joined, lists[0][1], lists[0][0])):
        return
    counter = joined.select.copy()
    for each, twin in list(zip(joined.select.walk(), counter.walk(), strict=True)):
        if any(each is count.call for count in counts):
            twin.replace(exp.Count(this=matched[0].copy()))
    required, optional = set(joined.sources) - joined.optional, joined.name(lists[0][0])
    kept, is_for_each = joined.names(required), joined.fixes(required, values=counts[0].groups)
    yield Doubt(
        "missing_rows_counted",
        f"A row of {kept} with nothing in {optional} is counted as if it had one.",
        joined.counter(counter),
        f"The count is of rows in {optional}, so a row of {kept} that has none counts as 0.",
        "" if is_for_each else f"A row of {kept} that has nothing in {optional} counts as 1.",
    )


def _outer_joins(joined: Joined) -> Iterator[tuple[str, exp.Join]]:
    """Each with the source whose row it may leave missing."""
    for alias, join in joined.joins.items():
        if join.side == "LEFT":
            yield alias, join
        elif join.side == "RIGHT" and join.index == 0:
            yield next(iter(joined.sources)), join


def _needs_a_row(test: exp.Expr, alias: str) -> bool:
    """Whether it cannot be true where that source's row is missing."""
    if isinstance(test := test.unnest(), exp.Or):
        return all(_needs_a_row(each, alias) for each in test.flatten())
    if isinstance(test, exp.And):
        return any(_needs_a_row(each, alias) for each in test.flatten())
    if (tested := _tested_for_null(test, negated=True)) is not None:
        return source_of(tested) == alias
    if isinstance(test, exp.Is) and isinstance(test.expression, exp.Boolean) and not test.args.get("negate"):
        return _needs_a_row(test.this, alias)
    takes_null = test.find(exp.Is, exp.Coalesce, exp.Case, exp.If, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Exists)
    return alias in sources_in(test) and not takes_null


def _tested_for_null(test: exp.Expr, *, negated: bool) -> exp.Expr | None:
    if isinstance(test, exp.Not):
        return _tested_for_null(test.this.unnest(), negated=not negated)
    is_it = isinstance(test, exp.Is) and isinstance(test.expression, exp.Null)
    return test.this if is_it and bool(test.args.get("negate")) == negated else None


def _matched_columns(joined: Joined, join: exp.Join, alias: str) -> list[exp.Column]:
    """Columns of the optional source that are NULL only where its row is missing."""
    table = joined.sources[alias].table
    equal = [each for each in conjuncts(join.args.get("on")) if isinstance(each, exp.EQ)]
    sides = [side for test in equal for side in (test.this, test.expression) if source_of(side) == alias]
    return [*sides, *(joined.column(alias, name) for name in (table.primary_key if table else []))]


def _tests_the_match(tested: exp.Expr | None, joined: Joined, join: exp.Join) -> bool:
    alias = tested and source_of(tested)
    return bool(alias) and alias in joined.optional and tested in _matched_columns(joined, join, str(alias))


def _asks_for_a_row(test: exp.Expr, joined: Joined, join: exp.Join) -> bool:
    return _tests_the_match(_tested_for_null(test, negated=True), joined, join)


def _asks_for_no_row(test: exp.Expr, joined: Joined, join: exp.Join) -> bool:
    return _tests_the_match(_tested_for_null(test, negated=False), joined, join)


def _may_be_missing(joined: Joined, alias: str, join: exp.Join) -> bool:
    inner = [c for each in joined.joins.values() if not each.side for c in conjuncts(each.args.get("on"))]
    return not any(
        _needs_a_row(each, alias) or _asks_for_no_row(each, joined, join) for each in [*joined.filters, *inner]
    )


def _counts_every_row(call: exp.Expr, joined: Joined) -> bool:
    if not isinstance(call, exp.Count | exp.Sum) or isinstance(call.parent, exp.Filter):
        return False
    value = value_of(call)
    is_always_there = isinstance(call, exp.Count) and source_of(value) and source_of(value) not in joined.optional
    return bool(is_always_there) or value == exp.Literal.number(1)


def _lists_its_matches(joined: Joined, alias: str) -> bool:
    """Otherwise the filter is all that the join is there for, or it picks rows by what they refer to."""
    used, required = sources_in(*joined.results), set(joined.sources) - joined.optional
    counts_rows = any(not measure.grain for measure in measures(joined))
    hanging = {alias}
    for other, join in joined.joins.items():
        hanging |= {other} if join.side == "LEFT" and sources_in(join) & hanging else set()
    gives_something = bool(used & hanging) or (counts_rows and bool(joined.groups))
    return gives_something and used & joined.optional <= hanging and bool(used & required) and _has_many(joined, alias)


def _has_many(joined: Joined, alias: str) -> bool:
    """Whether it lists what belongs to a row, and is not a table in which that row looks something up."""
    required = set(joined.sources) - joined.optional
    if alias in joined.fixed_by(required):
        return False
    return bool(required & joined.fixed_by([alias])) or not joined.fixes({alias}, required)
