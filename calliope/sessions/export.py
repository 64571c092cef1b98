"""A whole result as a file. Text stays text: no cell becomes a formula."""

import csv
import datetime
import io
import itertools
import json
import math
import re
import tempfile
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any, Literal

import xlsxwriter

from calliope.core.errors import TooLarge
from calliope.core.principal import Principal
from calliope.core.table import Column, json_value
from calliope.store.results import ResultStore
from calliope.store.snapshot import read_rows

FileFormat = Literal["csv", "parquet", "xlsx"]

EXCEL_DIGITS = 15
LEAST_KEPT_DECIMALS = 4
_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[+-](?![\d.,]*\Z)")
_EXCEL_FORMATS = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss"}


def export_table(
    results: ResultStore, principal: Principal, table_id: str, file_format: FileFormat, *, allow_partial: bool
) -> IO[bytes]:
    path = results.snapshot(principal, table_id, allow_partial=allow_partial)
    if file_format == "parquet":
        return path.open("rb")
    columns = results.get(principal, table_id, 0).columns
    header, rows = [column.name for column in columns], _with_decimals(read_rows(path), columns)
    file = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115 - the response closes it
    (_write_csv if file_format == "csv" else _write_xlsx)(header, rows, file)
    file.seek(0)
    return file


def _with_decimals(rows: Iterator[list[Any]], columns: list[Column]) -> Iterator[list[Any]]:
    """Turns the values of decimal columns into decimals, since some are stored as text."""
    positions = [position for position, column in enumerate(columns) if column.type == "decimal"]
    for row in rows:
        for position in positions:
            row[position] = None if row[position] is None else Decimal(row[position])
        yield row


def _write_csv(header: list[str], rows: Iterator[list[Any]], file: IO[bytes]) -> None:
    text = io.TextIOWrapper(file, encoding="utf-8-sig", newline="")  # Without the mark, Excel misreads `Zürich`.
    writer = csv.writer(text)
    writer.writerow(map(_csv_cell, header))
    writer.writerows(map(_csv_cell, row) for row in rows)
    text.detach()


def _csv_cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else _flat(value)


def _write_xlsx(header: list[str], rows: Iterator[list[Any]], file: IO[bytes]) -> None:
    with xlsxwriter.Workbook(file, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        formats = {kind: workbook.add_format({"num_format": pattern}) for kind, pattern in _EXCEL_FORMATS.items()}
        for row_number, row in enumerate(itertools.chain([header], rows)):
            for column, value in enumerate(row):
                if value is not None and _write_cell(sheet, formats, row_number, column, value) < 0:
                    raise TooLarge(
                        "too_large_for_xlsx",
                        "A sheet holds 1,048,576 rows, and a cell 32,767 characters. Ask for csv or parquet.",
                    )


def _write_cell(sheet: Any, formats: dict[Any, Any], row: int, column: int, value: Any) -> int:
    """Writes a value, as text if Excel would round or misread it. A negative result means that it did not fit."""
    if isinstance(value, bool):
        status = sheet.write_boolean(row, column, value)
    elif _is_a_number_in_excel(value):
        status = sheet.write_number(row, column, value)
    elif type(value) in formats and _is_a_date_in_excel(value):
        status = sheet.write_datetime(row, column, value, formats[type(value)])
    else:
        status = sheet.write_string(row, column, str(_flat(value)))
    return int(status)


def _is_a_number_in_excel(value: object) -> bool:
    """Whether Excel keeps enough of a number's digits. A mean may lose its last ones, so that it still adds up."""
    if isinstance(value, Decimal) and value.is_finite():
        digits = "".join(map(str, value.as_tuple().digits)).rstrip("0")
        keeps_enough = len(digits) <= EXCEL_DIGITS or value.adjusted() < EXCEL_DIGITS - LEAST_KEPT_DECIMALS
        return keeps_enough and (not value or -300 < value.adjusted() < EXCEL_DIGITS)
    if isinstance(value, int):
        return len(str(abs(value))) <= EXCEL_DIGITS
    return isinstance(value, float) and math.isfinite(value)


def _is_a_date_in_excel(value: datetime.date) -> bool:
    """Whether Excel can hold a date. It has no zones or microseconds, and takes 1900 for a leap year."""
    is_plain: bool = not getattr(value, "tzinfo", None) and getattr(value, "microsecond", 0) % 1000 == 0
    return is_plain and (value.year, value.month) >= (1900, 3)


def _flat(value: object) -> object:
    plain = json_value(value)
    return json.dumps(plain, ensure_ascii=False) if isinstance(plain, list | dict) else plain
