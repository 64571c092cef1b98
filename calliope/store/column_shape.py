"""Learns from a result column's values what its type is, and how Parquet can hold it."""

import json
from collections.abc import Sequence
from datetime import date, datetime, time, tzinfo
from decimal import Decimal
from typing import Any

import pyarrow as pa

from calliope.core.table import Column, ColumnType, json_value

LARGEST_EXACT_FLOAT = 2**53
LARGEST_INT64 = 2**63 - 1
MOST_DECIMAL_DIGITS = 38
MOST_WIDE_DECIMAL_DIGITS = 76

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
        self._digits_before = 1
        self._scales: set[int] = set()
        self._zones: set[tzinfo | None] = set()

    def see(self, values: Sequence[Any]) -> None:
        types = set(map(type, values)) - {type(None)}
        self._seen |= types
        if int in types:
            self._largest_integer = max(self._largest_integer, max([abs(v) for v in values if type(v) is int]))
        if Decimal in types:
            for value in (each for each in values if type(each) is Decimal):
                exponent = value.as_tuple().exponent
                # NaN and infinity, whose exponents are letters, fit no decimal type.
                self._scales.add(max(-exponent, 0) if isinstance(exponent, int) else 99)
                self._digits_before = max(self._digits_before, value.adjusted() + 1)
        if datetime in types or time in types:
            self._zones |= {value.tzinfo for value in values if isinstance(value, datetime | time)}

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
        scale = max(self._scales, default=0)
        match self.type:
            case "integer" if self._largest_integer <= LARGEST_INT64:
                return pa.int64()
            case "integer":
                return _decimal_type(len(str(self._largest_integer)), 0)
            case "decimal":
                return _decimal_type(self._digits_before + scale, scale)
            case "datetime" if self._zones <= {None}:
                return pa.timestamp("us")
            case "datetime" if None not in self._zones:
                # In the zone that they came in: midnight on 1 July in Berlin is still June in UTC.
                return pa.timestamp("us", next(iter(self._zones)) if len(self._zones) == 1 else "UTC")
            case "time" if self._zones <= {None}:
                return pa.time64("us")
            case kind:
                return _ARROW_TYPES.get(kind)

    @property
    def reads_back(self) -> bool:
        """Whether the stored values have the same JSON form as those that came."""
        is_long = self.type == "integer" and self._largest_integer > LARGEST_INT64
        varies = len(self._zones) > 1 or len(self._scales) > 1
        return not self._seen or not (is_long or varies or self.type in ("json", "unknown"))

    def to_store(self, values: Sequence[Any]) -> Sequence[Any]:
        if self.stored_as is None and (self.type == "json" or self._seen - {str}):
            return [None if value is None else self._as_text(json_value(value)) for value in values]
        if self.type == "integer" and not self.reads_back:
            return [None if value is None else Decimal(value) for value in values]
        return values

    def _as_text(self, plain: object) -> str:
        return plain if isinstance(plain, str) and self.type != "json" else json.dumps(plain, ensure_ascii=False)


def _decimal_type(digits: int, scale: int) -> pa.DataType | None:
    if digits <= MOST_DECIMAL_DIGITS:
        return pa.decimal128(MOST_DECIMAL_DIGITS, scale)
    return pa.decimal256(MOST_WIDE_DECIMAL_DIGITS, scale) if digits <= MOST_WIDE_DECIMAL_DIGITS else None
