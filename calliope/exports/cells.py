"""Stored values as a spreadsheet's cells. Numbers and dates keep their type, and no text becomes a formula."""

import datetime
import json
import math
from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from calliope.core.table import Column, json_value

EXCEL_DIGITS = 15
LEAST_KEPT_DECIMALS = 4
_DATE_PATTERNS = {datetime.date: "yyyy-mm-dd", datetime.datetime: "yyyy-mm-dd hh:mm:ss"}


def with_decimals(rows: Iterable[list[Any]], columns: list[Column]) -> Iterator[list[Any]]:
    """Turns the values of decimal columns into decimals, since some are stored as text."""
    positions = [position for position, column in enumerate(columns) if column.type == "decimal"]
    for row in rows:
        for position in positions:
            row[position] = None if row[position] is None else Decimal(row[position])
        yield row


def date_formats(workbook: Any) -> dict[Any, Any]:
    return {kind: workbook.add_format({"num_format": pattern}) for kind, pattern in _DATE_PATTERNS.items()}


def write_cell(sheet: Any, formats: dict[Any, Any], row: int, column: int, value: Any) -> int:
    """Writes a value, as text if Excel would round or misread it. A negative result means that it did not fit."""
    if isinstance(value, bool):
        status = sheet.write_boolean(row, column, value)
    elif _is_a_number_in_excel(value):
        status = sheet.write_number(row, column, value)
    elif type(value) in formats and _is_a_date_in_excel(value):
        status = sheet.write_datetime(row, column, value, formats[type(value)])
    else:
        status = sheet.write_string(row, column, str(flat(value)))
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


def flat(value: object) -> object:
    plain = json_value(value)
    return json.dumps(plain, ensure_ascii=False) if isinstance(plain, list | dict) else plain
