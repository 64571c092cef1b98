"""Learns from a result column's values what its type is, and how Parquet can hold it."""

import json
from collections.abc import Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pyarrow as pa

from calliope.core.table import Column, ColumnType, json_value

LARGEST_EXACT_FLOAT = 2**53
LARGEST_INT64 = 2**63 - 1
MOST_DECIMAL_DIGITS = 38

_PYTHON_TYPES: dict[type, ColumnType] = {
    bool: "boolean",
    int: "integer",
    float: "float",
    Decimal: "decimal",
    bytes: "binary",
    date: "date",
    time: "time",
    datetime: "datetime",
    list: "json",
    tuple: "json",
    dict: "json",
}
_ARROW_TYPES = {"boolean": pa.bool_(), "float": pa.float64(), "binary": pa.binary(), "date": pa.date32()}


class ColumnShape:
    def __init__(self, declared: Column) -> None:
        self.name = declared.name
        self._declared = declared.type
        self._seen: set[type] = set()
        self._largest_integer = 0
        self._digits_before, self._digits_after = 1, 0
        self._has_zone = False

    def see(self, values: Sequence[Any]) -> None:
        types = set(map(type, values)) - {type(None)}
        self._seen |= types
        if int in types:
            self._largest_integer = max(self._largest_integer, max([abs(v) for v in values if type(v) is int]))
        if Decimal in types:
            for value in (each for each in values if type(each) is Decimal):
                exponent = value.as_tuple().exponent
                # NaN and infinity, whose exponents are letters, fit no decimal type.
                self._digits_after = max(self._digits_after, -exponent if isinstance(exponent, int) else 99)
                self._digits_before = max(self._digits_before, value.adjusted() + 1)
        if datetime in types or time in types:
            self._has_zone |= any(getattr(value, "tzinfo", None) for value in values)

    @property
    def type(self) -> ColumnType:
        kinds = {_PYTHON_TYPES.get(seen, "text") for seen in self._seen}
        if not kinds or self._declared == "json":
            return self._declared
        if kinds == {"integer", "float"} and self._largest_integer <= LARGEST_EXACT_FLOAT:
            return "float"
        return kinds.pop() if len(kinds) == 1 else "unknown"

    @property
    def stored_as(self) -> pa.DataType | None:
        """None where it has to be text."""
        match self.type:
            case "integer" if self._largest_integer <= LARGEST_INT64:
                return pa.int64()
            case "integer" if self._largest_integer < 10**MOST_DECIMAL_DIGITS:
                return pa.decimal128(MOST_DECIMAL_DIGITS, 0)
            case "decimal" if self._digits_before + self._digits_after <= MOST_DECIMAL_DIGITS:
                return pa.decimal128(MOST_DECIMAL_DIGITS, self._digits_after)
            case "datetime":
                return pa.timestamp("us", "UTC" if self._has_zone else None)
            case "time" if not self._has_zone:
                return pa.time64("us")
            case kind:
                return _ARROW_TYPES.get(kind)

    @property
    def reads_back(self) -> bool:
        """Whether the stored values have the same JSON form as those that came."""
        is_long = self.type == "integer" and self._largest_integer > LARGEST_INT64
        return not self._seen or not (is_long or self.type in ("json", "unknown"))

    def to_store(self, values: Sequence[Any]) -> Sequence[Any]:
        if self.stored_as is None and (self.type == "json" or self._seen - {str}):
            return [None if value is None else self._as_text(json_value(value)) for value in values]
        if self.type == "integer" and not self.reads_back:
            return [None if value is None else Decimal(value) for value in values]
        return values

    def _as_text(self, plain: object) -> str:
        return plain if isinstance(plain, str) and self.type != "json" else json.dumps(plain, ensure_ascii=False)
