"""Small things to ask of a SELECT's clauses, or to do to them."""

from collections.abc import Iterable
from itertools import count

from sqlglot import exp

from calliope.sql.scopes import own


def set_where(select: exp.Select, conditions: Iterable[exp.Expr]) -> None:
    select.set("where", exp.Where(this=exp.and_(*listed)) if (listed := list(conditions)) else None)


def own_aggregates(select: exp.Select) -> list[exp.AggFunc]:
    """Those that make one row of many, and so not those of windows."""
    return [each for each in own(select, exp.AggFunc) if window_of(each) is None]


def window_of(function: exp.Expr) -> exp.Window | None:
    while isinstance(function.parent, exp.Filter | exp.IgnoreNulls) and function.arg_key == "this":
        function = function.parent
    return function.parent if isinstance(function.parent, exp.Window) and function.arg_key == "this" else None


def unused_name(wanted: str, taken: Iterable[str]) -> str:
    folded = {name.casefold() for name in taken}
    names = (f"{wanted}_{number}" if number > 1 else wanted for number in count(1))
    return next(name for name in names if name.casefold() not in folded)
