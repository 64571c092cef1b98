"""Reads SQLite's tables and views from the statements that made them."""

import re
import sqlite3
from collections.abc import Iterator
from contextlib import suppress

from sqlglot import tokenize
from sqlglot.tokenizer_core import TokenType

from calliope.sql.access.objects import DatabaseObjects, Relation

# Those of SQLite's own modules. `PRAGMA table_list` names them only from version 3.37, and if the module is built in.
_SHADOWS = {
    "fts5": "content data idx docsize config",
    "fts[34]": "content segments segdir docsize stat",
    "rtree(_i32)?|geopoly": "node parent rowid",
}
_GENERATED = (2, 3)
_NOT_IN_STAR = 1


def shadow_tables(connection: sqlite3.Connection) -> set[str]:
    """The tables in which full-text and other virtual tables keep their data."""
    virtual = connection.execute("SELECT name, sql FROM sqlite_master WHERE sql LIKE 'CREATE VIRTUAL %'").fetchall()
    return {
        f"{name}_{suffix}"
        for name, sql in virtual
        for module, suffixes in _SHADOWS.items()
        if re.search(rf"\bUSING\W+({module})\b", sql, re.IGNORECASE)
        for suffix in suffixes.split()
    }


def read_objects(connection: sqlite3.Connection) -> DatabaseObjects:
    shadows, relations = shadow_tables(connection), []
    listed = connection.execute("SELECT name, type, sql FROM sqlite_master WHERE type IN ('table', 'view')").fetchall()
    for name, kind, sql in listed:
        relation = Relation("main", name, kind, definition=sql, search_path=["main"])
        if sql.startswith("CREATE VIRTUAL"):
            relation.kind = "virtual"
        if name in shadows or name.startswith("sqlite_"):
            relation.kind = "internal"
        relations.append(relation)
        with suppress(sqlite3.OperationalError):  # a view of a dropped table, or a module that is not loaded
            columns = connection.execute("SELECT name, hidden FROM pragma_table_xinfo(?)", [name]).fetchall()
            relation.columns = [column for column, hidden in columns if hidden != _NOT_IN_STAR]
            if any(hidden in _GENERATED for _, hidden in columns):
                written = zip(columns, _column_definitions(sql), strict=False)
                relation.formulas = {column: text for (column, hidden), text in written if hidden in _GENERATED}
    return DatabaseObjects("sqlite", relations, ["main"])


def _column_definitions(create_table: str) -> Iterator[str]:
    depth = 0
    words: list[str] = []
    for token in tokenize(create_table, "sqlite"):
        depth += (token.token_type == TokenType.L_PAREN) - (token.token_type == TokenType.R_PAREN)
        if (depth, token.token_type) in ((1, TokenType.COMMA), (0, TokenType.R_PAREN)):
            yield " ".join(words)
            words = []
        elif depth:
            words.append(token.text)
