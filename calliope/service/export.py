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
from calliope.core.table import json_value
from calliope.store.results import ResultStore
from calliope.store.snapshot import read_rows

FileFormat = Literal["csv", "parquet", "xlsx"]

EXCEL_DIGITS = 15
_FORMULA = re.compile(r"[\t\r]|\s*[=@]|\s*[+-](?![\d.,]*\Z)")
_EXCEL_FORMATS = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss"}


class Export:
    def __init__(self, results: ResultStore) -> None:
        self._results = results

    def open(self, principal: Principal, table_id: str, file_format: FileFormat, *, allow_partial: bool) -> IO[bytes]:
        path = self._results.snapshot(principal, table_id, allow_partial=allow_partial)
        if file_format == "parquet":
            return path.open("rb")
        header = [column.name for column in self._results.get(principal, table_id, 0).columns]
        file = tempfile.TemporaryFile(dir=path.parent)  # noqa: SIM115 - the response closes it
        (_write_csv if file_format == "csv" else _write_xlsx)(header, read_rows(path), file)
        file.seek(0)
        return file


def _write_csv(header: list[str], rows: Iterator[list[Any]], file: IO[bytes]) -> None:
    text = io.TextIOWrapper(file, encoding="utf-8", newline="")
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
    """What Excel would round or misread is written as text. A negative result means that it did not fit."""
    if isinstance(value, bool):
        status = sheet.write_boolean(row, column, value)
    elif _is_exact_in_excel(value):
        status = sheet.write_number(row, column, value)
    elif type(value) in formats and value.year >= 1900 and getattr(value, "tzinfo", None) is None:
        status = sheet.write_datetime(row, column, value, formats[type(value)])
    else:
        status = sheet.write_string(row, column, str(_flat(value)))
    return int(status)


def _is_exact_in_excel(value: object) -> bool:
    if isinstance(value, int | Decimal):
        return Decimal(value).is_finite() and len(Decimal(value).as_tuple().digits) <= EXCEL_DIGITS
    return isinstance(value, float) and math.isfinite(value)


def _flat(value: object) -> object:
    plain = json_value(value)
    return json.dumps(plain, ensure_ascii=False) if isinstance(plain, list | dict) else plain
