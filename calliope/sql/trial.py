"""A query's result, reduced to what it takes to compare it with another."""

import math
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from typing import Any, Self

from calliope.core.table import Column
from calliope.sql.engines.base import Batches

KEPT_ROWS = 1000
KEPT_CHARACTERS = 1_000_000
MOST_ROWS = 1_000_000
# Sums of floats differ in their last digits with the order in which they were added.
SIGNIFICANT_DIGITS = 11


@dataclass(frozen=True)
class Trial:
    columns: list[Column]
    rows: list[Sequence[Any]] | None  # of a small result, so that it need not be run again
    count: int
    in_any_order: int
    in_order: int

    @classmethod
    def of(cls, columns: list[Column], batches: Batches, most_rows: int = MOST_ROWS) -> Self:
        """Reads the rows once, in constant memory, and stops after `most_rows`."""
        rows: list[Sequence[Any]] = []
        count = size = in_any_order = in_order = 0
        with closing(batches):
            for count, row in enumerate(chain.from_iterable(batches), 1):
                text = "\0".join(map(_comparable, row))
                size, in_any_order, in_order = size + len(text), in_any_order + hash(text), hash((in_order, text))
                if count <= KEPT_ROWS and size <= KEPT_CHARACTERS:
                    rows.append(row)
                elif count > most_rows:
                    break
        return cls(columns, rows if len(rows) == count else None, count, in_any_order, in_order)

    def differs_from(self, other: Self, *, minds_order: bool = False) -> bool | None:
        """None if both were too long to read to the end."""
        if min(self.count, other.count) > MOST_ROWS:
            return None
        return self.in_any_order != other.in_any_order or (minds_order and self.in_order != other.in_order)

    def batches(self) -> Batches:
        yield from [self.rows] if self.rows else []


def _comparable(value: object) -> str:
    """The same for 2, 2.0 and Decimal("2.00")."""
    if not isinstance(value, int | float | Decimal):
        return repr(value)
    is_whole = math.isfinite(value) and value == int(value)
    return str(int(value)) if is_whole else f"{float(value):.{SIGNIFICANT_DIGITS}g}"
