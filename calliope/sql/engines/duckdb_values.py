"""Has DuckDB convert the values that its Python driver would change."""

from collections.abc import Sequence

_MONTHS = "(datepart('year', {0}) * 12 + datepart('month', {0}))"
_SECONDS = "(datepart('hour', {0}) * 3600 + datepart('minute', {0}) * 60 + datepart('microsecond', {0}) * 0.000001)"
_ISO_INTERVAL = f"'P' || {_MONTHS} || 'M' || datepart('day', {{0}}) || 'DT' || {_SECONDS} || 'S'"
_AS_TEXT = "{0}::VARCHAR"
# By type: when the driver gives a value as it is, and its text where it does not.
_EXACT_OR_TEXT = {
    "INTERVAL": (f"{_MONTHS} = 0", _ISO_INTERVAL),  # A month would be 30 days.
    "TIMESTAMP_NS": ("isfinite({0}) AND {0} = {0}::TIMESTAMP::TIMESTAMP_NS", "replace({0}::VARCHAR, ' ', 'T')"),
    "TIME_NS": ("{0} = {0}::TIME::TIME_NS", _AS_TEXT),
    # Infinity would be a day in the year 9999.
    **dict.fromkeys(
        ["DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP WITH TIME ZONE"], ("isfinite({0})", _AS_TEXT)
    ),
}


def with_exact_values(sql: str, types: Sequence[str]) -> str:
    """A query that gives the same rows in the same order. Its columns may have other names."""
    names = [f"c{position}" for position in range(len(types))]
    exact = list(map(_exact, names, types))
    return sql if exact == names else f"SELECT {', '.join(exact)} FROM ({sql}\n) AS result({', '.join(names)})"


def _exact(column: str, kind: str) -> str:
    if kind == "FLOAT":  # 0.1 would be 0.10000000149011612.
        return f"{column}::VARCHAR::DOUBLE"
    if kind.endswith("[]") and (item := _exact(f"{column}_item", kind[:-2])) != f"{column}_item":
        return f"list_transform({column}, lambda {column}_item: {item})"
    if kind not in _EXACT_OR_TEXT:
        return column
    is_exact, as_text = (each.format(column) for each in _EXACT_OR_TEXT[kind])
    either = f"UNION(exact {kind}, written VARCHAR)"
    return f"if({is_exact}, union_value(exact := {column})::{either}, union_value(written := {as_text})::{either})"
