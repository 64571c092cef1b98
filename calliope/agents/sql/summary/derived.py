"""The figures that a summary may work out from a result's rows.

Differences and ratios are taken only between rows that it speaks of. Between all rows, they would bear out any number.
"""

from dataclasses import dataclass, field
from itertools import permutations

import numpy as np

from calliope.agents.sql.result import Result, Values

MOST_GROUPS = 12
MOST_MEASURES = 12
LEADING_ROWS = 10


@dataclass
class Derived:
    amounts: dict[str, list[float]] = field(default_factory=dict)  # each in the unit of that column
    plain: list[float] = field(default_factory=list)  # counts and ratios
    shares: list[float] = field(default_factory=list)  # fractions, to be told as percents


def between(result: Result, groups: list[frozenset[int]]) -> Derived:
    """What follows from these groups of rows alone: their sums and means, and how they compare."""
    rows = [sorted(group) for group in list(dict.fromkeys(groups))[:MOST_GROUPS] if group]
    together = sorted({row for group in rows for row in group})
    derived = Derived(plain=[len(group) for group in rows if group[1:]])
    columns = list(result.measures.items())[:MOST_MEASURES]
    for name, values in columns:
        sums = [np.nansum(values[group]) for group in rows]
        amounts = derived.amounts[name] = []
        for group in (group for group in (*rows, together) if group[1:]):
            amounts += [np.nansum(values[group]), _mean(values[group])]
        for one, other in permutations(sums, 2):
            _compare(derived, name, one, other)
    for (name, values), (_, others) in permutations(columns, 2):
        for group in rows:
            one, other = np.nansum(values[group]), np.nansum(others[group])
            _compare(derived, name, one, other)
            derived.amounts[name].append(one + other)
            derived.shares.append(_ratio(one, one + other))
    return derived


def overall(result: Result, groups: list[frozenset[int]]) -> Derived:
    """What follows from all rows: totals, means, counts, and how these groups compare with the rest."""
    count = len(result.frame)
    if count < 2:
        return Derived()
    named = frozenset().union(*groups)
    rows = [sorted(group) for group in (*list(dict.fromkeys(groups))[:MOST_GROUPS], named) if group]
    sizes = [*map(len, rows), *(count - len(group) for group in rows)]
    distinct = [column.nunique() for column in result.labels.values()]
    derived = Derived(plain=[count, *sizes, *distinct], shares=[size / count for size in sizes])
    columns = list(result.measures.items())[:MOST_MEASURES]
    for name, column in columns:
        values = column[np.isfinite(column)]
        if not len(values):
            continue
        total, mean, falling = values.sum(), values.mean(), np.sort(values)[::-1]
        amounts = derived.amounts[name] = [total, mean, float(np.median(values))]
        leading = np.cumsum(falling[:LEADING_ROWS])
        amounts += list(leading[1:])
        derived.shares += [_ratio(part, total) for part in (*leading, *falling[:LEADING_ROWS])]
        derived.plain += [int((values == each).sum()) for each in (falling[0], falling[-1], 0)]
        for one, other in ((falling[0], falling[-1]), (falling[0], falling[:2][-1]), (values[-1], values[0])):
            _compare(derived, name, one, other)
        for group in rows:
            part = np.nansum(column[group])
            amounts.append(total - part)
            derived.shares += [_ratio(part, total), _ratio(total - part, total)]
            _compare(derived, name, part, mean)
    for (name, values), (_, others) in permutations(columns, 2):
        _compare(derived, name, np.nansum(values), np.nansum(others))
    return derived


def _compare(derived: Derived, name: str, one: float, other: float) -> None:
    derived.amounts[name].append(one - other)
    derived.plain.append(_ratio(one, other))
    derived.shares += [_ratio(one, other), _ratio(one - other, other)]


def _mean(values: Values) -> float:
    return _ratio(np.nansum(values), int(np.isfinite(values).sum()))


def _ratio(one: float, other: float) -> float:
    return float(one) / float(other) if other else np.nan
