"""Execution accuracy: whether a query's rows are the gold query's."""

import json
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import Any, Literal

import sqlglot

DECIMAL_PLACES = 4
SPARE_COLUMNS = 2
_Z = 1.96  # for 95%

Rows = Sequence[Sequence[Any]]
Verdict = Literal["exact", "right", "wrong"]


def judge(rows: Rows, gold: Rows, *, ordered: bool) -> Verdict:
    """Exact: the same rows, in any column order. Right: exact once up to two columns are left out."""
    if len(rows) != len(gold) or not gold:
        return "exact" if len(rows) == len(gold) else "wrong"
    given, wanted = _columns(rows), _columns(gold)
    if not 0 <= len(given) - len(wanted) <= SPARE_COLUMNS or not any(_matchings(given, wanted, [], ordered)):
        return "wrong"
    return "exact" if len(given) == len(wanted) else "right"


def is_ordered(gold_sql: str) -> bool:
    """Whether the query itself has ORDER BY. One in a subquery or a window does not order the result."""
    for dialect in ("postgres", "mysql", "sqlite", "duckdb"):
        try:
            return sqlglot.parse_one(gold_sql, dialect).unnest().args.get("order") is not None
        except sqlglot.errors.SqlglotError:
            continue
    return "order by" in " ".join(gold_sql.lower().split())


def wilson_interval(successes: int, trials: int) -> tuple[float, float]:
    share = successes / trials
    middle = share + _Z**2 / (2 * trials)
    spread = _Z * math.sqrt(share * (1 - share) / trials + _Z**2 / (4 * trials**2))
    return max(0, middle - spread) / (1 + _Z**2 / trials), min(1, (middle + spread) / (1 + _Z**2 / trials))


def _matchings(given: Rows, wanted: Rows, chosen: list[int], ordered: bool) -> Iterator[bool]:
    """Picks a column for each gold column in turn, and gives up on a choice as soon as the rows so far differ."""
    if len(chosen) == len(wanted):
        yield True
        return
    gather = list if ordered else Counter
    so_far = gather(zip(*wanted[: len(chosen) + 1], strict=True))
    # Of columns that are the same, one is enough to try.
    for index in {column: index for index, column in enumerate(given) if index not in chosen}.values():
        if gather(zip(*(given[each] for each in [*chosen, index]), strict=True)) == so_far:
            yield from _matchings(given, wanted, [*chosen, index], ordered)


def _columns(rows: Rows) -> list[tuple[Any, ...]]:
    return [tuple(map(_comparable, column)) for column in zip(*rows, strict=True)]


def _comparable(value: object) -> object:
    if isinstance(value, float | Decimal):
        return round(float(value), DECIMAL_PLACES)
    return json.dumps(value, sort_keys=True) if isinstance(value, list | dict) else value
