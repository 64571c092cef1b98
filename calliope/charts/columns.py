"""What a column of a query's result holds, as far as a chart cares."""

import re

import pandas as pd

NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal"}
TEMPORAL = {"datetime64", "datetime", "date"}
ISO_TIME = r"\d{4}-(?:0[1-9]|1[0-2])(?:-\d\d(?:[T ]\d\d:\d\d.*)?)?"
PERIODS = {"year", "yr", "quarter", "month", "week", "day", "hour"}
IDENTIFIERS = {"id", "key", "code", "zip", "sku"}


def held(column: pd.Series) -> str:
    """pandas' name for the type of the values, which sees through the object columns of Decimals and dates."""
    return pd.api.types.infer_dtype(column.dropna())


def is_drawable(column: pd.Series) -> bool:
    """Binary values have no label, and a column with no name cannot be asked for."""
    return bool(column.name) and not (column.dtype == object and bytes in set(map(type, column)))


def is_numeric(column: pd.Series) -> bool:
    return held(column) in NUMERIC and bool(column.notna().any())


def is_time(column: pd.Series) -> bool:
    values = column.dropna()
    if values.empty or held(values) != "string":
        return held(values) in TEMPORAL and not values.empty
    return bool(values.str.fullmatch(ISO_TIME).all())


def is_period(column: pd.Series) -> bool:
    """Years, months and the like that are written as whole numbers: `order_year`, but not `orders_per_year`."""
    words = _words(column)
    if not PERIODS.intersection(words[-1:]) or {"per", "this", "last"}.intersection(words):
        return False
    return bool(column.notna().any() and column.dropna().astype(str).str.fullmatch(r"\d{1,6}(?:\.0)?").all())


def is_identifier(column: pd.Series) -> bool:
    return bool(IDENTIFIERS.intersection(_words(column)[-1:]))


def _words(column: pd.Series) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", str(column.name))]
