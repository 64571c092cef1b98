"""The checks of how a query's tables are joined."""

from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.joins.idle import doubt_idle, is_as_without
from calliope.sql.checks.joins.joined import Joined
from calliope.sql.checks.joins.keys import doubt_keys, doubt_null_keys, doubt_subqueries
from calliope.sql.checks.joins.lists import doubt_has_none, doubt_two_values
from calliope.sql.checks.joins.merging import is_bracketed
from calliope.sql.checks.joins.outer import doubt_missing_rows, doubt_undone
from calliope.sql.checks.joins.repeats import doubt_repeats
from calliope.sql.checks.subject import Subject


def doubt_joins(subject: Subject) -> Iterator[Doubt]:
    """First which rows are matched, then which are kept, and last how often each counts."""
    selects = list(subject.tree.find_all(exp.Select))[::-1]
    as_written = [joined for select in selects if (joined := Joined.of(subject, select))]
    for select in selects:
        yield from doubt_subqueries(subject, select)
    for check in (doubt_keys, doubt_null_keys):
        for joined in as_written:
            yield from check(joined)
    in_full = [(joined.merged(), joined) for joined in as_written]
    # Only the check of repeats can write a join in brackets.
    merged = [plain if any(map(is_bracketed, full.joins.values())) else full for full, plain in in_full]
    for check, queries in [
        (doubt_two_values, merged),
        (doubt_has_none, merged),
        (doubt_undone, merged),
        (doubt_idle, as_written),
        (doubt_missing_rows, merged),
    ]:
        for joined in queries:
            yield from check(joined)
    for joined, plain in in_full:
        yield from (doubt for doubt in doubt_repeats(joined) if not is_as_without(plain))
