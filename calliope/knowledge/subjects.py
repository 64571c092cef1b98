"""Tells which training items speak of the same thing, so that only one of them can be in use."""

import re

import sqlglot
from sqlglot import exp

from calliope.core.training import TrainingItem, phrase

DESCRIPTIONS = ("table", "column")

_NAME_PART = r'(?:"[^"]+"|`[^`]+`|\[[^]]+]|[\w$]+)'
_DDL_TARGET = re.compile(
    r"(?:\s|--[^\n]*|/\*.*?\*/)*+(CREATE|COMMENT)\s+(?:(?!INDEX\b)\w+\s+){0,3}?(?:TABLE|VIEW|COLUMN)\s+"
    rf"(?:IF\s+NOT\s+EXISTS\s+)?({_NAME_PART}(?:\.{_NAME_PART})*)",
    re.IGNORECASE | re.DOTALL,
)


def subject_of(item: TrainingItem) -> tuple[str, ...]:
    """What an item is about: its question, its name or its table. Any other is only about what it says."""
    if item.question:
        return item.kind, phrase(item.question), phrase(item.hint or "")
    if item.name:
        return item.kind, _unquoted(item.name)
    if item.kind == "ddl" and (target := _DDL_TARGET.match(item.content)):
        return item.kind, target[1].upper(), _unquoted(target[2])
    return item.kind, item.content


def are_rivals(one: TrainingItem, other: TrainingItem) -> bool:
    """Whether two items with one subject and datasource exclude each other.

    DDL may describe a part of its table, or more than that table, and then it adds to the rest.
    """
    if one.kind != "ddl":
        return True
    ours, theirs = _columns_in(one.content), _columns_in(other.content)
    if ours is None or theirs is None:
        return False
    return not ours or not theirs or not ours.isdisjoint(theirs)


def _columns_in(ddl: str) -> set[str] | None:
    """The columns that one statement lists, if they can be read. None for several statements."""
    try:
        # SQLite's dialect reads every way of quoting a name.
        statements = sqlglot.parse(ddl, "sqlite", error_level=sqlglot.ErrorLevel.IGNORE)
    except sqlglot.errors.SqlglotError:
        return None
    match [each for each in statements if each and not isinstance(each, exp.Semicolon)]:
        case [exp.Create(this=exp.Schema(expressions=parts))]:
            return {part.name.casefold() for part in parts if isinstance(part, exp.ColumnDef | exp.Identifier)}
        case [_]:
            return set()
    return None


def _unquoted(name: str) -> str:
    return ".".join(part.strip(' \t\n"`[]') for part in name.casefold().split("."))
