"""A few words on each column, from a table's first page, so that the model need not spend a cell on looking."""

from typing import Any

from calliope.core.table import Table

MOST_LISTED = 6
LONGEST_VALUE = 30


def column_profiles(table: Table) -> list[str]:
    """Each follows the column's type in the prompt."""
    return [
        _profile([row[index] for row in table.rows], column.type, is_whole=not table.truncated)
        for index, column in enumerate(table.columns)
    ]


def _profile(values: list[Any], kind: str, *, is_whole: bool) -> str:
    shown = list(dict.fromkeys(_short(value) for value in values if value is not None))
    gaps = ", some missing" if None in values else ""
    # A number that is shown could pass for a result.
    if kind in ("integer", "float", "decimal", "boolean") or not shown:
        return gaps
    if kind == "text" and len(shown) <= MOST_LISTED:
        return f"{gaps}, {'one of' if is_whole else 'such as'} {', '.join(shown)}"
    return f"{gaps}, such as {shown[0]}"


def _short(value: object) -> str:
    text = str(value)
    return repr(text[:LONGEST_VALUE] + "..." * (len(text) > LONGEST_VALUE))
