"""A figure made from two tables that are joined many to many, as when the month of a rate is forgotten."""

from collections.abc import Iterator
from functools import partial

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.joins.flat import columns_in, source_of
from calliope.sql.checks.joins.joined import Joined
from calliope.sql.checks.joins.merging import close_brackets
from calliope.sql.checks.joins.once import Measure, correlated, joined_rows, row_key

MOST_NAMED = 6


def doubt_pairings(joined: Joined, measure: Measure) -> Iterator[Doubt]:
    """No counter-query can tell which of its matches a row should have had."""
    grain = set(measure.grain)
    # A table that is there twice is paired with itself on purpose.
    if len(grain) < 2 or len(set(map(joined.name, grain))) < len(grain):
        return
    for probes in (False, True):
        if any(grain <= joined.fixed_by([alias], probes=probes) for alias in joined.sources):
            return
    looked_up = min(reversed([each for each in joined.sources if each in grain]), key=partial(_width, joined))
    apart = [*measure.groups, *columns_in(*correlated(joined.select))]
    # Grouped by the month of the rate, each row counts once in each group, and that may be what was asked.
    groups = {alias: [] if alias == looked_up else apart for alias in sorted(grain)}
    if not all(_has_several_matches(joined, grain, alias, within) for alias, within in groups.items()):
        return
    source, others = joined.sources[looked_up], joined.names(grain - {looked_up})
    table = source.table.name if source.table else joined.name(looked_up)
    columns = ", ".join(_unmatched_keys(joined, measure, looked_up)[:MOST_NAMED])
    yield Doubt(
        "join_incomplete",
        f"A row of {others} is matched with several rows of {joined.name(looked_up)} and counts once for each, "
        "so a figure may be far off.",
        advice=f"Each row matches several rows of {table}, and so counts several times. Keep the join to {table}, "
        f"and complete it so that just one row matches{f': also match on {columns}' if columns else ''}.",
    )


def _width(joined: Joined, alias: str) -> int:
    return len(joined.sources[alias].columns or ())


def _has_several_matches(joined: Joined, grain: set[str], alias: str, groups: list[exp.Expr]) -> bool:
    """Asked of the joined rows themselves, since a range of dates or a filter may leave just one."""
    pairs = joined_rows(joined.select.copy())
    keys = {each: row_key(joined, each, pairs) for each in sorted(grain)}
    own = [*keys.pop(alias), *groups]
    shown = [*own, *(key for each in keys.values() for key in each)]
    pairs.set("expressions", [exp.alias_(each, f"key_{at}") for at, each in enumerate(shown)])
    close_brackets(pairs)
    repeated = exp.select("1").from_(pairs.distinct().subquery("pairs"))
    repeated = repeated.group_by(*(f"key_{at}" for at in range(len(own)))).having("COUNT(*) > 1")
    return joined.subject.probes.any(repeated, at=joined.written)


def _unmatched_keys(joined: Joined, measure: Measure, alias: str) -> list[str]:
    """The columns that could tell its rows apart: the rest of its key, or else all that the query does not use."""
    source = joined.sources[alias]
    key = source.table.primary_key if source.table else []
    used = {each.name.casefold() for each in columns_in(measure.call, *joined.links) if source_of(each) == alias}
    names = key if len(key) > 1 else [name for name in source.columns or () if name not in key]
    return [name for name in names if name.casefold() not in used]
