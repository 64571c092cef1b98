"""The order of a chart's x axis, as the order of the rows gives it."""

import heapq
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

import pandas as pd

from calliope.charts.columns import is_numeric, is_period, is_time, is_whole

# Hours, weekdays, weeks, months and days of the year all start again before this.
LONGEST_CYCLE = 366


def is_sortable(column: pd.Series) -> bool:
    """Numbers and times. As text, "10" comes before "9", so periods count only when they are padded."""
    is_padded = is_period(column) and column.dropna().astype(str).str.len().nunique() == 1
    return is_numeric(column) or is_time(column) or is_padded


def may_start_again(column: pd.Series) -> bool:
    """Small whole numbers, whatever their name: 1 may come after 12, so sorting them could turn time around."""
    if not (is_numeric(column) or is_period(column)):
        return False
    values = column.dropna().astype(float)
    return bool(values.between(0, LONGEST_CYCLE).all() and is_whole(values))


def wraps_around(axis: pd.Series) -> bool:
    """Such as 11, 12, 1, 2."""
    if not may_start_again(axis):
        return False
    values = axis.dropna().astype(float)
    return bool(values.diff().lt(0).sum() == 1 and values.iloc[-1] < values.iloc[0])


def is_monotonic(column: pd.Series) -> bool:
    return column.is_monotonic_increasing or column.is_monotonic_decreasing


def comes_back(column: pd.Series) -> bool:
    """Whether a value turns up again after another. Then the rows were not ordered by this column first."""
    return not pd.Series(pd.factorize(column, use_na_sentinel=False)[0]).is_monotonic_increasing


def axis_order(x: pd.Series, series: pd.Series | None) -> pd.Series | None:
    """Each value of `x` once, in an order that agrees with every series. None if the series disagree."""
    values = x.drop_duplicates().reset_index(drop=True)
    if series is None or not comes_back(x):
        return values
    places = pd.Series(pd.factorize(x, use_na_sentinel=False)[0], x.index)
    steps = {step for _, each in places.groupby(series) for step in pairwise(each.unique().tolist())}
    if is_sortable(values):
        # Series with gaps allow several orders, and the natural one is then the one that was meant.
        rising = values.sort_values().index.tolist()
        start = rising.index(0) if may_start_again(values) else 0
        for order in (rising, rising[::-1], rising[start:] + rising[:start]):
            position = {place: at for at, place in enumerate(order)}
            if all(position[before] < position[after] for before, after in steps):
                return values.iloc[order]
    with suppress(CycleError):
        return values.iloc[_merged(len(values), steps)]
    return None


def _merged(count: int, steps: set[tuple[int, int]]) -> list[int]:
    """The places in an order that keeps every step. Where that leaves a choice, the one that came first goes first."""
    sorter: TopologicalSorter[int] = TopologicalSorter(dict.fromkeys(range(count), ()))
    for before, after in steps:
        sorter.add(after, before)
    sorter.prepare()
    order: list[int] = []
    ready: list[int] = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heapq.heappush(ready, place)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order
