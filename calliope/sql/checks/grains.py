"""Whether an expression is a whole day, or a moment in one."""

import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import date
from typing import Literal

from sqlglot import exp

from calliope.sql.checks.expressions import bare, beneath, declared, descent, made_of
from calliope.sql.checks.subject import Subject
from calliope.sql.checks.text_dates import ISO_DATE
from calliope.sql.values import holds_text

Grain = Literal["day", "moment"]

DAY_LENGTH = len("2026-03-31")
_DAYS = (exp.CurrentDate, exp.Date, exp.TsOrDsToDate, exp.LastDay, exp.StrToDate, exp.DateFromParts)
_MOMENTS = (exp.CurrentTimestamp, exp.CurrentDatetime, exp.Localtimestamp, exp.StrToTime, exp.UnixToTime)
_BY_NAME: dict[str, Grain] = {"date": "day", "datetime": "moment", "now": "moment"}
_SHIFTS = (exp.Add, exp.Sub, exp.DateAdd, exp.DateSub)


def grain_of(subject: Subject, node: exp.Expr) -> Grain | None:
    """What a column is made of tells best. Failing that, the type that a view gives it does."""
    return next(filter(None, (_grain_of(subject, each) for each in reversed(descent(subject.schema, node)))), None)


def _grain_of(subject: Subject, node: exp.Expr) -> Grain | None:
    if node.is_string:
        return _grain_of_texts([node.name])
    if isinstance(node, exp.Cast) and node.to.is_type(*exp.DataType.TEMPORAL_TYPES):
        return "day" if node.to.is_type("date") else None if node.this.is_string else "moment"
    if isinstance(node, _DAYS + _MOMENTS):
        return "day" if isinstance(node, _DAYS) else "moment"
    if isinstance(node, exp.Anonymous):
        return _BY_NAME.get(node.name.lower())
    if isinstance(node, _SHIFTS):
        return _grain_of_shifted(subject, node)
    if isinstance(node, exp.Min | exp.Max | exp.Coalesce | exp.Window | exp.AtTimeZone):
        return grain_of(subject, node.this)
    if not ((origin := subject.schema.origin(node)) and (column := declared(subject.schema, node))):
        return None
    by_type: Grain | None = "moment" if re.match("TIMESTAMP|DATETIME", column.type, re.IGNORECASE) else None
    if not holds_text(origin[1], column.name):
        return "day" if column.type.upper() == "DATE" else by_type
    if beneath(subject.schema, node):  # A view can be slow to sample.
        return by_type
    found = _grain_of_texts(stored_dates(subject, node))
    # Times of day may begin only after the rows that were sampled.
    is_unsure = found == "day" and not subject.probes.sample(origin[1], column.name).is_complete
    return (by_type or found) if is_unsure else found


def stored_dates(subject: Subject, node: exp.Expr) -> list[str]:
    """A sample of a column that keeps dates as text that sorts. Empty for anything else."""
    origin = subject.schema.origin(made_of(subject.schema, node))
    if not (origin and holds_text(*origin[1:])):
        return []
    texts = [str(value) for value in subject.probes.sample(*origin[1:]).values if re.search(r"\d", str(value))]
    return texts if all(map(ISO_DATE.fullmatch, texts)) else []


def written_day(node: exp.Expr) -> date | None:
    """The day that a literal gives, if it gives no time."""
    node = bare(node)
    if isinstance(node, exp.Date | exp.TsOrDsToDate) or (isinstance(node, exp.Cast) and node.to.is_type("date")):
        node = node.this or node
    with suppress(ValueError):
        return date.fromisoformat(node.name) if node.is_string and ISO_DATE.fullmatch(node.name) else None
    return None


def _grain_of_shifted(subject: Subject, shift: exp.Expr) -> Grain | None:
    unit = (shift.text("unit") or shift.expression.text("unit")).upper()
    if isinstance(shift, exp.Sub) and unit.startswith("DAY") and shift.find(exp.TimestampTrunc, exp.DateTrunc):
        return "day"  # the last of a month, say
    is_in_days = unit.startswith(("DAY", "WEEK", "MONTH", "QUARTER", "YEAR")) if unit else shift.expression.is_int
    return grain_of(subject, shift.this) if is_in_days else None


def _grain_of_texts(texts: Sequence[str]) -> Grain | None:
    if not texts or not all(map(ISO_DATE.fullmatch, texts)):
        return None
    return "moment" if any(len(text) > DAY_LENGTH for text in texts) else "day"
