"""Execution accuracy: whether a query's rows are the gold query's."""

import json
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from typing import Any, Literal

import sqlglot

DECIMAL_PLACES = 4
SPARE_COLUMNS = 2
_Z = 1.96  # for 95%

Rows = Sequence[Sequence[Any]]
_Rows = list[tuple[Any, ...]]
Verdict = Literal["exact", "right", "wrong"]


def judge(rows: Rows, gold: Rows, *, ordered: bool) -> Verdict:
    """Exact: the same rows, in any column order. Right: exact once up to two columns are left out."""
    if len(rows) != len(gold) or not gold:
        return "exact" if len(rows) == len(gold) else "wrong"
    gather, wanted = list if ordered else Counter, _comparable_rows(gold)

    def fits(given: _Rows) -> bool:
        return gather(given) == gather(row[: len(given[0])] for row in wanted)

    if not _has_columns(rows, len(gold[0]), fits):
        return "wrong"
    return "exact" if len(rows[0]) == len(gold[0]) else "right"


def adds_only_ties(rows: Rows, gold: Rows, ranks: Sequence[Rows]) -> bool:
    """Whether the rows are all of the gold's and others from `ranks`, rank by rank, in any order within a rank."""
    ranked = [(rank, row) for rank, tied in enumerate(ranks) for row in _comparable_rows(tied)]
    wanted = _comparable_rows(gold)

    def fits(given: _Rows) -> bool:
        width = len(given[0])
        placed = Counter((rank, row) for (rank, _), row in zip(ranked, given, strict=False))
        allowed = Counter((rank, row[:width]) for rank, row in ranked)
        return placed <= allowed and Counter(row[:width] for row in wanted) <= Counter(given)

    return len(gold) < len(rows) <= len(ranked) and _has_columns(rows, len(gold[0]), fits)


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


def _has_columns(rows: Rows, count: int, fits: Callable[[_Rows], bool]) -> bool:
    """Whether `count` of the columns fit, in some order. A choice is given up as soon as its first columns do not."""
    columns = list(zip(*_comparable_rows(rows), strict=True))

    def choices(chosen: list[int]) -> Iterator[bool]:
        if len(chosen) == count:
            yield True
            return
        # Of columns that are the same, one is enough to try.
        for index in {column: index for index, column in enumerate(columns) if index not in chosen}.values():
            if fits(list(zip(*(columns[each] for each in [*chosen, index]), strict=True))):
                yield from choices([*chosen, index])

    return 0 <= len(columns) - count <= SPARE_COLUMNS and any(choices([]))


def _comparable_rows(rows: Rows) -> _Rows:
    return [tuple(map(_comparable, row)) for row in rows]


def _comparable(value: object) -> object:
    if isinstance(value, float | Decimal):
        return round(float(value), DECIMAL_PLACES)
    return json.dumps(value, sort_keys=True) if isinstance(value, list | dict) else value
