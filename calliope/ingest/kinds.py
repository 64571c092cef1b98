"""Tells words from values, which is what all judgements of a table's layout rest on."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import zip_longest

from calliope.ingest.numbers import FLAG, MISSING, NUMBER_LIKE

Row = list[str]
KINDS = {
    "blank": re.compile("|".join(map(re.escape, MISSING))),
    "year": re.compile(rf"(19|20)\d\d(?:{FLAG})?"),
    "date": re.compile(
        r"(\d{1,4}[-/. ](\d\d?(?! )|[A-Za-z]{3})[-/. ]|[A-Z][a-z]+ \d\d?, )\d{2,4}([T ].*)?|\d{4}(-\d\d|年\d+月\d+日)"
    ),
    "number": re.compile(f"{NUMBER_LIKE}(?:{FLAG})?"),
}


@lru_cache(maxsize=1 << 14)
def _kind_of(cell: str) -> str:
    return next((kind for kind, pattern in KINDS.items() if pattern.fullmatch(cell)), "label")


def kind_of(cell: str) -> str:
    return _kind_of(cell.strip()[:60])


def filled(row: Sequence[str]) -> Row:
    return [cell for cell in row if cell]


def value_columns(rows: Sequence[Row]) -> dict[int, str]:
    """The usual kind of each column that holds more numbers and dates than words."""
    kinds = {}
    for position, column in enumerate(zip_longest(*rows, fillvalue="")):
        counts = Counter(map(kind_of, filled(column)))
        usual = max(("number", "date", "year"), key=counts.__getitem__)
        if counts["number"] + counts["date"] + counts["year"] > counts["label"]:
            kinds[position] = usual
    return kinds


def is_record(row: Row, kinds: dict[int, str]) -> bool:
    """Whether the row has values where the table has them."""
    pairs = [(kind_of(row[i]), usual) for i, usual in kinds.items() if i < len(row)]
    return all(kind != "label" for kind, _ in pairs) and any(kind == usual for kind, usual in pairs)


def names_values(row: Row, below: Sequence[Row]) -> set[int]:
    """The columns that hold only numbers or dates, and in which this row has something else."""
    kinds = value_columns(below)
    return {
        i
        for i in (() if is_record(row, kinds) else kinds)
        if i < len(row)
        and kind_of(row[i]) not in ("blank", kinds[i])
        and all(kind_of(cell) != "label" for each in below for cell in each[i : i + 1])
    }
