"""What a database holds, as read from the database itself."""

import logging
from typing import Literal

import sqlalchemy as sa
from pydantic import BaseModel, Field

log = logging.getLogger(__name__)


class ColumnSchema(BaseModel):
    name: str
    type: str


class ForeignKey(BaseModel):
    columns: list[str]
    table: str
    references: list[str]


class TableSchema(BaseModel):
    name: str
    kind: Literal["table", "view"]
    columns: list[ColumnSchema]
    primary_key: list[str]
    foreign_keys: list[ForeignKey]
    ddl: str = Field(description="The one-line form that the model is shown.")


def read_schema(connection: sa.Connection) -> list[TableSchema]:
    inspector = sa.inspect(connection)
    kinds: dict[str, Literal["table", "view"]] = dict.fromkeys(inspector.get_table_names(), "table")
    kinds |= dict.fromkeys(inspector.get_view_names(), "view")
    tables = []
    for name, kind in sorted(kinds.items()):
        try:
            tables.append(_read_table(inspector, name, kind))
        except sa.exc.SQLAlchemyError as error:
            # One view over a dropped table must not hide the rest.
            log.warning("Leaving out the %s %r, which cannot be read: %s", kind, name, error.__cause__ or error)
    return tables


def _read_table(inspector: sa.Inspector, name: str, kind: Literal["table", "view"]) -> TableSchema:
    columns = [
        ColumnSchema(
            name=column["name"], type="" if isinstance(column["type"], sa.types.NullType) else str(column["type"])
        )
        for column in inspector.get_columns(name)
    ]
    primary_key = inspector.get_pk_constraint(name)["constrained_columns"]
    foreign_keys = [
        ForeignKey(columns=key["constrained_columns"], table=key["referred_table"], references=key["referred_columns"])
        for key in inspector.get_foreign_keys(name)
    ]
    quote = inspector.dialect.identifier_preparer.quote

    def listed(names: list[str]) -> str:
        return f"({', '.join(map(quote, names))})" if names else ""

    def reference(key: ForeignKey) -> str:
        return f"REFERENCES {quote(key.table)}{listed(key.references)}"

    parts = []
    for column in columns:
        words = [quote(column.name), column.type, "PRIMARY KEY" if primary_key == [column.name] else ""]
        words += [reference(key) for key in foreign_keys if key.columns == [column.name]]
        parts.append(" ".join(filter(None, words)))
    if len(primary_key) > 1:
        parts.append(f"PRIMARY KEY {listed(primary_key)}")
    parts += [f"FOREIGN KEY {listed(key.columns)} {reference(key)}" for key in foreign_keys if len(key.columns) > 1]
    ddl = f"CREATE {kind.upper()} {quote(name)} ({', '.join(parts)});"
    return TableSchema(
        name=name, kind=kind, columns=columns, primary_key=primary_key, foreign_keys=foreign_keys, ddl=ddl
    )
