"""A join that gives the result nothing, and yet drops or repeats its rows."""

from collections.abc import Iterator
from contextlib import suppress

from sqlglot import exp

from calliope.core.errors import InvalidInput
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.joins.clauses import own_aggregates
from calliope.sql.checks.joins.joined import Joined, sources_in
from calliope.sql.checks.joins.mentions import is_spoken_of
from calliope.sql.checks.joins.repeats import measures
from calliope.sql.checks.joins.semi import Split, linked


def doubt_idle(joined: Joined) -> Iterator[Doubt]:
    """`joined` must not be merged, since a view may well join more than one query needs."""
    if (split := _apart(joined)) is None:
        return
    kept, idle = joined.names(set(joined.sources) - split.taken), joined.names(split.taken)
    if _drops_unasked(split):
        yield Doubt(
            "join_unused",
            f"The query uses nothing of {idle}, and yet leaves out the rows of {kept} that have no match there.",
            split.counter(),
            f"Every row of {kept} counts, whether or not it has a row in {idle}.",
            f"Only rows of {kept} that have a row in {idle} count.",
        )
    optional = split.taken & joined.optional
    if _repeats(split) and _shows_repeats(joined) and optional in (set(), split.taken) and not is_as_without(joined):
        yield Doubt(
            "join_unused",
            f"The query uses nothing of {idle}, and yet gives a row of {kept} again for each match there.",
            split.counter() if optional else split.counter(split.exists(split.conditions)),
            f"A row of {kept} is given once, however many rows it has in {idle}.",
            f"A row of {kept} is given once for each of its rows in {idle}.",
        )


def is_as_without(joined: Joined) -> bool:
    """Whether the result is already that without the idle join, as when it drops as many rows as it repeats."""
    if (split := _apart(joined)) and _drops_unasked(split):
        probes = joined.subject.probes
        with suppress(InvalidInput):
            before, after = (probes.trial(probes.written(each)) for each in (joined.subject.tree, split.counter()))
            return before.differs_from(after) is False
    return False


def _apart(joined: Joined) -> Split | None:
    if not joined.joins or joined.written.find_ancestor(exp.Predicate, exp.Exists, exp.Except, exp.Intersect):
        return None  # in those, a join is how one says "that have some"
    split = Split.of(joined, _idle(joined))
    return None if split and _repeats(split) and _counts_joined_rows(joined) else split


def _idle(joined: Joined) -> set[str]:
    """The tables that no clause uses, but to join them, and that join no two others."""
    names = [joined.name(alias) for alias in joined.sources]
    used = joined.used | {
        alias
        for alias, source in joined.sources.items()
        # A subquery or a view may filter, and a table that is there twice is compared with itself.
        if not source.table or source.table.kind != "table" or names.count(joined.name(alias)) > 1
    }
    if used != set(joined.sources):
        used = used.union(*(measure.grain for measure in measures(joined)))
    kept = set(joined.sources)
    for alias in sorted(kept - used) * len(kept) if used else ():
        ties = [each for each in joined.links if alias in (tied := sources_in(each)) and tied <= kept]
        is_a_leaf = len(sources_in(*ties) - {alias}) <= 1 and len(ties) <= _widest_key(joined, alias)
        if is_a_leaf and linked(joined.conditions, min(used), kept - {alias}) >= used:
            kept.discard(alias)
    return set(joined.sources) - kept


def _widest_key(joined: Joined, alias: str) -> int:
    """A join on more columns than that also filters."""
    table = joined.sources[alias].table
    return max(
        (len(link.columns) for link in joined.subject.schema.joins.links(table.name if table else "")), default=1
    )


def _repeats(split: Split) -> bool:
    return bool(split.taken - split.joined.fixed_by(set(split.joined.sources) - split.taken))


def _drops_unasked(split: Split) -> bool:
    joined = split.joined
    return bool(split.taken - joined.optional and joined.subject.question) and not is_spoken_of(joined, split.taken)


def _counts_joined_rows(joined: Joined) -> bool:
    """Then each repeat is one of the things that are counted, here or by a query that reads this one."""
    is_read_by_another = joined.written.find_ancestor(exp.CTE, exp.From, exp.Join) and not own_aggregates(joined.select)
    if is_read_by_another and joined.subject.tree.find(exp.Count, exp.Sum, exp.Avg):
        return True
    return any(not measure.grain for measure in measures(joined))


def _shows_repeats(joined: Joined) -> bool:
    """Repeats within an aggregate have a check of their own."""
    select = joined.select
    return not (select.args.get("distinct") or joined.groups or own_aggregates(select) or select.find(exp.Window))
