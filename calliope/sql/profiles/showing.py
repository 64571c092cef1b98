"""Writes what is known of a table into its comments, for a model to read."""

import re
from collections.abc import Iterable

from calliope.sql.profiles.profile import LONGEST_EXAMPLE, SHORT_LIST, ColumnProfile, TableProfile, Value
from calliope.sql.schema import ColumnSchema, TableSchema

# In short, a column with this many values or fewer is shown with all of them, and one of dates or codes with one.
FEW_VALUES = 5
NOTABLE_NULL_SHARE = 0.01
SHOWN_JSON_KEYS = 20


def illustrated(table: TableSchema, profile: TableProfile, text_columns: set[str], *, in_full: bool) -> TableSchema:
    def described(column: ColumnSchema) -> ColumnSchema:
        found = profile.columns.get(column.name)
        if not found or profile.rows == 0:
            return column
        if in_full:
            is_key = table.primary_key == [column.name] or any(column.name in k.columns for k in table.foreign_keys)
            facts = _in_full(found, profile, is_key=is_key)
        elif found.json_keys:
            facts = _json_keys(found)
        else:
            is_shown = column.name in text_columns and not (table.kind == "view" and found.holds_numbers)
            facts = _in_short(found, profile) if is_shown else ""
        return column.model_copy(update={"facts": facts})

    facts = "empty" if profile.rows == 0 else _size(table, profile) if in_full else ""
    return table.changed(columns=list(map(described, table.columns)), facts=facts)


def _in_short(column: ColumnProfile, table: TableProfile) -> str:
    texts = list(map(str, column.values[: FEW_VALUES + 2]))
    filled = [text for text in texts if text]
    if 0 < len(filled) <= FEW_VALUES and max(map(len, texts)) <= LONGEST_EXAMPLE and _repeats(column, table):
        listed = ", ".join(sorted(map(_literal, texts)))
        return listed if column.is_complete else f"e.g. {listed}"
    return _example(column)


def _in_full(column: ColumnProfile, table: TableProfile, *, is_key: bool) -> str:
    if column.null_share == 1:
        return "always NULL"
    if column.json_keys:
        facts = [_json_keys(column)]
    elif column.holds_dates:
        span = f"{column.minimum} to {column.maximum}" if column.minimum and column.maximum else ""
        is_written_so = span and (column.example or "0000-")[4:5] == "-"
        facts = [span, "" if is_written_so else _example(column)]
    elif column.holds_numbers and (is_key or not _repeats(column, table)):
        facts = []
    elif column.is_complete and len(column.values) <= SHORT_LIST:
        facts = [f"all values: {_listed(sorted(column.values, key=lambda value: (isinstance(value, str), value)))}"]
    elif column.values and len(column.values) <= SHORT_LIST and _repeats(column, table):
        facts = [f"e.g. {_listed(column.values)}"]
    else:
        facts = ["" if column.holds_numbers else _example(column)]
    if column.has_stray_text:
        facts.append("some values are text")
    if (column.null_share or 0) >= NOTABLE_NULL_SHARE:
        facts.append(f"{min(column.null_share or 0, 0.99):.0%} NULL")
    return "; ".join(filter(None, facts))


def _json_keys(column: ColumnProfile) -> str:
    return f"JSON with keys such as {', '.join(column.json_keys[:SHOWN_JSON_KEYS])}"


def _size(table: TableSchema, profile: TableProfile) -> str:
    """The count is rounded, so that a model does not answer with it, and a new row does not change the prompt."""
    if profile.rows is None:
        return ""
    size = f"about {round(profile.rows, 2 - len(str(profile.rows))):,} rows"
    is_news = profile.grain and profile.grain != table.primary_key
    return f"{size}, one for each {' and '.join(profile.grain)}" if is_news else size


def _repeats(column: ColumnProfile, table: TableProfile) -> bool:
    """Whether its values are categories, as far as is known, and not one for each row."""
    if table.rows is None:
        return True
    return column.distinct is not None and column.distinct < round(table.rows * (1 - (column.null_share or 0)))


def _example(column: ColumnProfile) -> str:
    """An example shows how dates and codes are written. A name would only be copied into the query as a filter."""
    example = column.example or next((each for each in column.values if isinstance(each, str)), "")
    return f"e.g. {_literal(example)}" if re.search(r"\d", example) and len(example) <= LONGEST_EXAMPLE else ""


def _listed(values: Iterable[Value]) -> str:
    return ", ".join(map(_literal, values))


def _literal(value: Value) -> str:
    return "'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value).upper()
