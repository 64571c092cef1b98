"""What a column of a query's result holds, as far as a chart cares."""

import re

import pandas as pd

NUMERIC = {"integer", "floating", "mixed-integer-float", "decimal"}
TEMPORAL = {"datetime64", "datetime", "date"}
ISO_TIME = r"\d{4}-(?:0[1-9]|1[0-2])(?:-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[+-]\d\d(?::?\d\d)?)?)?)?"
# A browser's numbers hold 15 digits.
LONG_FROM = 1e15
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


def is_instant(column: pd.Series) -> bool:
    """Times that Plotly can place. It would drop 30 February, and take the fiscal year "2011-12" for December."""
    if held(column) != "string":
        return is_time(column)
    texts = column.dropna().drop_duplicates()
    if not is_time(texts) or texts.str.len().min() < len("2000-01-01"):
        return False
    return bool(pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True).notna().all())


def is_whole(column: pd.Series) -> bool:
    return bool(column.dropna().astype(float).mod(1).eq(0).all())


def is_long(column: pd.Series) -> bool:
    """Exact numbers whose last digits, or cents, a browser would change."""
    kind = held(column)
    if kind not in ("integer", "decimal"):
        return False
    return bool(column.dropna().astype(float).abs().max() >= LONG_FROM / (100 if kind == "decimal" else 1))


def is_period(column: pd.Series) -> bool:
    """Years, months and the like that are written as whole numbers: `order_year`, but not `orders_per_year`."""
    words = _words(column)
    if not PERIODS.intersection(words[-1:]) or {"per", "this", "last"}.intersection(words):
        return False
    return bool(column.notna().any() and column.dropna().astype(str).str.fullmatch(r"\d{1,6}(?:\.0)?").all())


def is_identifier(column: pd.Series) -> bool:
    return bool(IDENTIFIERS.intersection(_words(column)[-1:]))


def is_measure(column: pd.Series) -> bool:
    """Quantities, as against years and ids, which name a row."""
    return is_drawable(column) and is_numeric(column) and not (is_period(column) or is_identifier(column))


def _words(column: pd.Series) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+", str(column.name))]
