"""DuckDB: opened read-only, with no access to other files, and its settings locked."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import sqlalchemy as sa

from calliope.core.cancel import CancelToken
from calliope.core.errors import CalliopeError
from calliope.core.settings import DatasourceSettings
from calliope.core.table import Column, ColumnType
from calliope.datasources.base import Batches, Datasource, in_batches
from calliope.datasources.guard import Query, UnknownName, invalid_sql, not_read_only
from calliope.datasources.rewriting import bind
from calliope.datasources.schema import ColumnSchema, ForeignKey, TableSchema

_CONFIG: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "python_enable_replacements": False,  # or `FROM x` could read the server's own variable x
    "enable_external_access": False,
    "allowed_configs": ["TimeZone"],
    "lock_configuration": True,
}
_TYPES: dict[ColumnType, str] = {
    "json": r"JSON|.*\]|(STRUCT|MAP).*",
    "integer": r"U?(TINY|SMALL|BIG|HUGE)?INT(EGER)?",
    "float": "FLOAT|DOUBLE",
    "decimal": "DECIMAL.*",
    "boolean": "BOOLEAN",
    "text": "VARCHAR|UUID|ENUM.*",
    "date": "DATE",
    "time": "TIME",
    "datetime": "TIMESTAMP.*",
    "binary": "BLOB",
}
_ABOUT_A_NAME = re.compile(r"Table with name|Referenced (column|table)|does not have a column|Ambiguous reference")
_OWN = "database_name = current_database()"


class DuckDatasource(Datasource):
    engine = dialect = "duckdb"

    def __init__(self, settings: DatasourceSettings, url: sa.URL, timeout_seconds: float) -> None:
        super().__init__(settings, timeout_seconds)
        self._path = Path(url.database or "").expanduser().resolve()

    def _schema_version(self) -> object:
        if not self._path.is_file():
            raise self._unavailable(self._path, "there is no such file")
        files = [path.stat() for path in (self._path, Path(f"{self._path}.wal")) if path.exists()]
        return [(file.st_mtime_ns, file.st_size) for file in files]

    def _read_schema(self) -> list[TableSchema]:
        with self._connected() as connection:
            relations = connection.execute(
                f"SELECT schema_name, table_name, 'table', comment FROM duckdb_tables() WHERE {_OWN} UNION ALL "
                f"SELECT schema_name, view_name, 'view', comment FROM duckdb_views() WHERE {_OWN} AND NOT internal"
            ).fetchall()
            columns = connection.execute(
                "SELECT schema_name, table_name, column_name, data_type, comment FROM duckdb_columns() "
                f"WHERE {_OWN} AND NOT internal ORDER BY column_index"
            ).fetchall()
            keys = connection.execute(
                "SELECT schema_name, table_name, constraint_column_names, referenced_table, referenced_column_names "
                f"FROM duckdb_constraints() WHERE {_OWN} AND constraint_type IN ('PRIMARY KEY', 'FOREIGN KEY')"
            ).fetchall()

        def full_name(schema: str, name: str) -> str:
            return name if schema == self.default_namespace else f"{schema}.{name}"

        tables: dict[tuple[str, str], dict[str, Any]] = {
            (schema, name): {"kind": kind, "comment": comment, "columns": [], "foreign_keys": []}
            for schema, name, kind, comment in relations
        }
        for schema, table, name, kind, comment in columns:
            # An enum's labels are cell values.
            column = ColumnSchema(name=name, type=re.sub(r"ENUM\(.*\)", "ENUM", kind, flags=re.DOTALL), comment=comment)
            tables[schema, table]["columns"].append(column)
        for schema, table, own, target, references in keys:
            if target:
                key = ForeignKey(columns=own, table=full_name(schema, target), references=references)
                tables[schema, table]["foreign_keys"].append(key)
            else:
                tables[schema, table]["primary_key"] = own
        return [
            TableSchema(
                name=full_name(schema, name),
                namespace=None if schema == self.default_namespace else schema,
                dialect=self.dialect,
                **fields,
            )
            for (schema, name), fields in tables.items()
            if schema in (self.settings.schemas or [schema])
        ]

    def _read(self, query: Query, params: Mapping[str, Any], cancel: CancelToken) -> Batches:
        with self._connected() as connection, self._watched(cancel, connection.interrupt) as raise_if_stopped:
            sql, values = bind(query, params, "qmark")
            types = [str(column[1]) for column in connection.execute(_one_query(connection, sql), values).description]
            names = [column[0] for column in connection.description]
            yield [[Column(name=name, type=_type_of(kind)) for name, kind in zip(names, types, strict=True)]]

            def fetch(count: int) -> Sequence[Sequence[Any]]:
                rows = connection.fetchmany(count)
                if "JSON" not in types:
                    return rows
                return [
                    [json.loads(v) if t == "JSON" and v else v for t, v in zip(types, r, strict=True)] for r in rows
                ]

            yield from in_batches(fetch, raise_if_stopped)

    def _plan(self, query: Query) -> None:
        with self._connected() as connection:
            connection.execute(f"EXPLAIN {_one_query(connection, query.sql)}")

    @contextmanager
    def _connected(self) -> Iterator[duckdb.DuckDBPyConnection]:
        """Only for the length of a query: while any process has the file open, no other can write to it."""
        try:
            connection = duckdb.connect(self._path, read_only=True, config=_CONFIG)
        except duckdb.Error as error:
            raise self._unavailable(self._path, str(error).partition("\n")[0]) from None
        with closing(connection):
            try:
                if self.settings.timezone:
                    connection.execute("SET SESSION TimeZone = ?", [self.settings.timezone.key])
                yield connection
            except duckdb.Error as error:
                raise _explain(error) from None


def _one_query(connection: duckdb.DuckDBPyConnection, sql: str) -> str:
    """DuckDB runs as many statements as it is given."""
    if [statement.type for statement in connection.extract_statements(sql)] != [duckdb.StatementType.SELECT]:
        raise not_read_only("DuckDB would need more than one SELECT, as it does for a PIVOT with no IN list")
    return sql


def _type_of(declared: str) -> ColumnType:
    return next((kind for kind, pattern in _TYPES.items() if re.fullmatch(pattern, declared, re.DOTALL)), "unknown")


def _explain(error: duckdb.Error) -> CalliopeError:
    cause = " ".join(str(error).partition("\n\nLINE")[0].split()).rstrip(".!")
    if isinstance(error, duckdb.PermissionException) or "read-only mode" in cause:
        return not_read_only(f"The database refused it ({cause})")
    is_about_a_name = isinstance(error, duckdb.CatalogException | duckdb.BinderException) and _ABOUT_A_NAME.search(
        cause
    )
    return UnknownName(cause) if is_about_a_name else invalid_sql(cause)
