"""Finds, by arithmetic alone, the rows that sum up a group and bear only its name, as in a pivot table."""

from itertools import product

import numpy as np
import numpy.typing as npt

Amounts = npt.NDArray[np.float64]
Level = dict[int, range]  # For each row that heads a group, the rows of that group.


def find_outline(amounts: Amounts, totals: list[int]) -> list[Level]:
    """The levels of groups, from the outermost. Every row but the `totals` must be in one, or there are none."""
    for column, step, depth in product(amounts.T, (1, -1), (3, 2, 1)):
        rows = np.setdiff1d(np.flatnonzero(np.nan_to_num(column)), totals)[::step]
        if len(set(column[rows[:6]])) < 2:  # A constant, such as the year, would be split into groups in vain.
            continue
        levels: list[Level] = []
        while len(levels) < depth and (level := _groups(column, rows, depth - len(levels), step)):
            levels.append(level)
            rows = rows[np.isin(rows, list(level), invert=True)]
        # A few small or equal numbers add up by chance.
        if len(levels) == depth and len(rows) >= max(3, 1.5 * len(level)) and abs(column[list(level)]).max() >= 10:
            return levels
    return []


def _groups(column: Amounts, rows: npt.NDArray[np.int64], depth: int, step: int) -> Level:
    """The rows that follow a head hold its amount once for each level under it."""
    running, level, at = np.cumsum(column[rows]), Level(), 0
    while at < len(rows):
        misses = np.abs((running[at + 1 :] - running[at]) / column[rows[at]] - depth)
        if not misses.size or misses.min() > 1e-4:  # Room for rounding.
            return {}
        head, at = int(rows[at]), at + 2 + int(misses.argmin())
        level[head] = range(head, rows[at] if at < len(rows) else len(column) if step > 0 else -1, step)
    return level
