"""Tells from a profile which columns make a good group, figure or period for a first question."""

import re
from datetime import date

from calliope.sql.profiles.names import is_named_as_key
from calliope.sql.profiles.profile import SHORT_LIST, ColumnProfile, TableProfile
from calliope.sql.words import plain

MOST_NULLS = 0.2
# Words for people: not codes, and nothing that would break a sentence.
_WORDS = re.compile(r"[^\W\d_][^\n\"{}@]{2,29}")


def label(name: str) -> str:
    return " ".join(plain(name).split())


def is_category(name: str, table: TableProfile) -> bool:
    """Whether the column has a few values in words, which repeat more than people's names do."""
    column = table.columns.get(name)
    if not column or not column.is_complete or column.holds_dates or column.json_keys or is_named_as_key(name):
        return False
    is_few = 2 <= len(column.values) <= min(SHORT_LIST, (table.rows or 0) // 2)
    return is_few and _is_filled(column) and all(isinstance(v, str) and _WORDS.fullmatch(v) for v in column.values[:2])


def is_quantity(name: str, table: TableProfile) -> bool:
    """Whether the column has fractions. A whole number may as well be a code, a year or an amount in cents."""
    column = table.columns.get(name)
    if not column or column.has_stray_text or not _is_filled(column) or is_named_as_key(name):
        return False
    return any(isinstance(end, float) and not end.is_integer() for end in (column.minimum, column.maximum))


def last_year(name: str, table: TableProfile, today: date) -> int | None:
    """The year of a column's last date. None if that is still to come, as where 9999 stands for no end."""
    column = table.columns.get(name)
    found = (
        re.match(r"\d{4}(?=-)", str(column.maximum)) if column and column.holds_dates and _is_filled(column) else None
    )
    return int(found[0]) if found and int(found[0]) <= today.year else None


def _is_filled(column: ColumnProfile) -> bool:
    return (column.null_share or 0) <= MOST_NULLS
