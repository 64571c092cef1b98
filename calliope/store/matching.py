"""Looking into text and JSON, in SQL that gives the same answer on SQLite and PostgreSQL."""

import re
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import JSONB, JSONPATH

Expression = sa.ColumnElement[Any]


def contains(column: Expression, text: str) -> sa.ColumnElement[bool]:
    """Each letter's cases are spelt out: SQLite's LIKE folds only ASCII, and PostgreSQL's depends on its locale."""
    return column.regexp_match("".join(map(_in_any_case, text)))


def _in_any_case(character: str) -> str:
    upper = character.upper()
    forms = {character, character.lower(), upper, upper.lower(), *("ς" if upper == "Σ" else "")}
    single = sorted(re.escape(form) for form in forms if len(form) == 1)
    return single[0] if len(single) == 1 else f"(?:{'|'.join(single)})"


class Json:
    def __init__(self, engine: sa.Engine) -> None:
        self._is_postgres = engine.name == "postgresql"

    def field(self, column: Expression, name: str) -> sa.ColumnElement[str]:
        value: sa.ColumnElement[str] = self._readable(column)[name].as_string()
        return value

    def contains(self, column: Expression, fields: Sequence[str], text: str) -> sa.ColumnElement[bool]:
        """Whether a string at any depth in those fields holds the text. Keys and escapes are not searched."""
        document = self._readable(column)
        if self._is_postgres:
            parts = sa.func.jsonb_build_array(*(document[name] for name in fields))
            strings = sa.cast('strict $.** ? (@.type() == "string")', JSONPATH)
            found = sa.func.jsonb_path_query(parts, strings).table_valued("value").render_derived()
            string = found.c.value.op("#>>", return_type=sa.Text)(sa.literal_column("'{}'"))
            return sa.select(1).select_from(found).where(contains(string, text)).correlate_except(found).exists()
        parts = sa.func.json_array(*(sa.func.json_extract(document, f"$.{name}") for name in fields))
        nodes = sa.func.json_tree(parts).table_valued("type", "atom")
        matches = contains(sa.case((nodes.c.type == "text", nodes.c.atom)), text)
        return sa.select(1).select_from(nodes).where(matches).correlate_except(nodes).exists()

    def _readable(self, column: Expression) -> Expression:
        """A cell may print a NUL. PostgreSQL stores JSON that has one, but then refuses to look into it."""
        if not self._is_postgres:
            return column
        return sa.cast(sa.func.replace(sa.cast(column, sa.Text), r"\u0000", r"\ufffd"), JSONB)
