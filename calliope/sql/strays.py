"""Finds the columns of numbers that hold text too, such as the empty cells of an imported file."""

from contextlib import suppress

from calliope.core.cancel import CancelToken
from calliope.core.errors import CalliopeError
from calliope.sql.engines.base import Datasource
from calliope.sql.schema import TableSchema, quote

SCANNED_ROWS = 100_000
SCAN_SECONDS = 2


def stray_text(source: Datasource, table: TableSchema, columns: list[str]) -> dict[tuple[str, str], bool]:
    """Whether each holds text, by table and column. One is left out if the table was too long to tell."""
    if columns and source.traits.columns_hold_any_type:
        names = [quote(column, source.dialect) for column in columns]
        tests = ", ".join(f"MAX(TYPEOF({name}) = 'text')" for name in names)
        sql = f"SELECT COUNT(*), {tests} FROM (SELECT {', '.join(names)} FROM {table.sql_name} LIMIT {SCANNED_ROWS})"
        with suppress(CalliopeError):
            ((count, *found),) = source.rows(sql, CancelToken(seconds=SCAN_SECONDS))
            told = zip(columns, found, strict=True)
            return {(table.name, column): bool(has) for column, has in told if has or count < SCANNED_ROWS}
    return {}
