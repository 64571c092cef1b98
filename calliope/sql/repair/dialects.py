"""Reads a query that was written for another engine."""

import re
from collections.abc import Iterator

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError, UnsupportedError
from sqlglot.tokenizer_core import TokenType

from calliope.sql.dialects import traits_of
from calliope.sql.repair.change import Change

_DIALECTS = {"postgres": "PostgreSQL", "mysql": "MySQL", "sqlite": "SQLite", "tsql": "SQL Server"}
_SQLITE_PARTS = {"MONTH": "%m", "DAY": "%d", "HOUR": "%H", "MINUTE": "%M", "DOW": "%w"}
_SQLITE_UNITS = {"week": (7, "days"), "quarter": (3, "months")}
_SQLITE_STARTS = {
    "YEAR": ["start of year"],
    "MONTH": ["start of month"],
    "WEEK": ["-6 days", "weekday 1"],
    "DAY": [],
}


def readings(sql: str, dialect: str) -> Iterator[tuple[exp.Expr, Change | None]]:
    """Its own dialect's first."""
    for other in dict.fromkeys([dialect, *_DIALECTS]):
        try:
            tree = sqlglot.parse_one(sql, other)
            if _count_values(tree.sql(other), other) < _count_values(sql, other):
                continue  # the parser dropped an argument that it did not expect
        except (SqlglotError, RecursionError):
            continue
        # MySQL reads "tier" as text, so a misspelt column would run, and come back as its own name.
        quoted_as_names = (sql[each.meta.get("start", 0)] == '"' for each in tree.find_all(exp.Literal))
        if other == dialect:
            yield tree, None
        elif not any(quoted_as_names):
            yield tree, Change("dialect", f"Translated it from {_DIALECTS[other]}'s dialect.")


def _count_values(sql: str, dialect: str) -> int:
    return sum(token.token_type in (TokenType.STRING, TokenType.NUMBER) for token in sqlglot.tokenize(sql, dialect))


def with_native_functions(tree: exp.Expr, dialect: str) -> Iterator[Change]:
    """The date functions that sqlglot does not translate."""
    replaced = []
    for node in reversed(list(tree.find_all(exp.Func, exp.Add, exp.Sub))):  # inner ones first
        if native := (_for_sqlite(node) if traits_of(dialect).dates_are_text else _from_sqlite(node)):
            replaced.append(node.sql().partition("(")[0] if isinstance(node, exp.Func) else "INTERVAL")
            node.replace(native)
    if replaced:
        yield Change("dialect", f"Wrote {', '.join(dict.fromkeys(replaced))} in the database's dialect.")


def _for_sqlite(node: exp.Expr) -> exp.Expr | None:
    def call(name: str, *arguments: object) -> exp.Expr:
        return exp.Anonymous(this=name, expressions=[exp.convert(each, copy=True) for each in arguments])

    def part(unit: str, moment: exp.Expr) -> exp.Expr | None:
        if unit == "YEAR":  # STRFTIME would read a bare 2009 as a Julian day
            return exp.cast(call("SUBSTR", moment, 1, 4), "INT")
        return exp.cast(call("STRFTIME", _SQLITE_PARTS[unit], moment), "INT") if unit in _SQLITE_PARTS else None

    def shifted(sign: int, interval: exp.Expr) -> exp.Expr:
        """sqlglot's own translation gives NULL before SQLite 3.46."""
        amount, unit = interval.this if interval is not node else node.expression, interval.text("unit").lower()
        size, unit = _SQLITE_UNITS.get(unit.rstrip("s"), (1, unit))
        if not re.fullmatch(r"-?\d+", amount.name):
            raise UnsupportedError("an interval that is not a whole number")
        is_date = isinstance(node.this, exp.CurrentDate) or node.this.name == "DATE"
        if not is_date and node.this.find(exp.Column):
            raise UnsupportedError("a column may hold dates or times, and SQLite compares the two as text")
        has_time = not is_date or unit.startswith(("hour", "minute", "second"))
        return call("DATETIME" if has_time else "DATE", node.this, f"{sign * size * int(amount.name):+d} {unit}")

    match node:
        case exp.Add() | exp.Sub() | exp.DateAdd() | exp.DateSub():
            interval = node.expression if isinstance(node.expression, exp.Interval) else node
            sign = 1 if isinstance(node, exp.Add | exp.DateAdd) else -1
            if interval.text("unit"):
                return shifted(sign, interval)
            if any(_is_a_moment(side) for side in (node.this, node.expression)):
                raise UnsupportedError("SQLite would add or subtract only the years")
        case exp.Year() | exp.Month() | exp.Day():
            return part(node.key.upper(), node.this)
        case exp.Extract():
            return part(node.name.upper(), node.expression)
        case exp.DateTrunc() | exp.TimestampTrunc() if node.text("unit").upper() in _SQLITE_STARTS:
            return call("DATE", node.this, *_SQLITE_STARTS[node.text("unit").upper()])
        case exp.Anonymous() if node.name.upper() in ("NOW", "GETDATE"):
            return exp.CurrentTimestamp()
        case exp.Anonymous() if node.name.upper() == "CURDATE":
            return exp.CurrentDate()
    return None


def _is_a_moment(node: exp.Expr) -> bool:
    is_cast = isinstance(node, exp.Cast) and node.is_type(*exp.DataType.TEMPORAL_TYPES)
    is_call = isinstance(node, exp.Anonymous) and node.name in ("DATE", "DATETIME")
    return is_cast or is_call or isinstance(node, exp.CurrentDate | exp.CurrentTimestamp | exp.Date)


def _from_sqlite(node: exp.Expr) -> exp.Expr | None:
    """`DATE('now', '-7 days')`, which small models write whatever the engine."""
    if not isinstance(node, exp.Date) or node.name.lower() != "now":
        return None
    moment: exp.Expr = exp.CurrentDate()
    for modifier in filter(None, [node.args.get("zone"), *node.expressions]):
        match modifier.name.lower().split():
            case ["start", "of", unit]:
                moment = exp.TimestampTrunc(this=moment, unit=exp.var(unit.upper()))
            case [amount, unit] if amount.lstrip("+-").isdigit():
                interval = exp.Interval(this=exp.Literal.string(amount.lstrip("+")), unit=exp.var(unit.rstrip("s")))
                moment = exp.Add(this=moment, expression=interval)
            case _:
                return None
    return exp.cast(moment, "DATE")
