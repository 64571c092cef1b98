"""Turns the words for a period into its exact days."""

import re
from calendar import monthrange
from dataclasses import dataclass, replace
from datetime import date, timedelta

from calliope.core.errors import InvalidInput
from calliope.knowledge.metrics.fiscal import Fiscal, month_number, no_fiscal_calendar, plain

DAY = timedelta(days=1)
_EXAMPLES = (
    "2025, 2025-Q1, 2025-H1, 2025-03, 2025-03-14, FY2026, FY2026-Q1, two of those with .. between them, "
    "this month, last quarter, last fiscal year, last 30 days, yesterday or year to date"
)
_UNIT = r"(fiscal )?(day|week|month|quarter|year)s?"
_SHORT = {"ytd": "year to date", "qtd": "quarter to date", "mtd": "month to date", "fytd": "fiscal year to date"}
_SHORT |= {"today": "this day", "yesterday": "last day"}


@dataclass(frozen=True)
class Step:
    """A length of time, in one of the two units."""

    months: int = 0
    days: int = 0

    def after(self, day: date, times: int = 1) -> date:
        year, month = divmod(day.year * 12 + day.month - 1 + self.months * times, 12)
        return date(year, month + 1, min(day.day, monthrange(year, month + 1)[1])) + self.days * times * DAY


STEPS = {"day": Step(days=1), "week": Step(days=7), "month": Step(1), "quarter": Step(3), "year": Step(12)}


@dataclass(frozen=True)
class Period:
    start: date
    end_exclusive: date
    description: str  # such as "FY2026 (2025-02-01 to 2026-01-31)"
    is_fiscal: bool = False
    whole: Step | None = None  # for a period "to date": the unit of which it is the beginning

    @property
    def length(self) -> Step:
        start, end = self.start, self.end_exclusive
        if start.day == end.day == 1:
            return self.whole or Step((end.year - start.year) * 12 + end.month - start.month)
        return self.whole or Step(days=(end - start).days)


def days(start: date, end_exclusive: date) -> str:
    return str(start) if start + DAY == end_exclusive else f"{start} to {end_exclusive - DAY}"


def read_period(text: str, today: date, fiscal: Fiscal | None) -> Period:
    said = " ".join(plain(text).replace("_", " ").replace("financial", "fiscal").split())
    ends: list[Period | None]
    try:
        whole = _one(said, today, fiscal)
        ends = (
            [whole] if whole else [_one(each, today, fiscal) for each in re.split(r" ?\.\. ?| to ", said, maxsplit=1)]
        )
    except (ValueError, OverflowError):
        whole, ends = None, [None]
    first, last = ends[0], ends[-1]
    if first is None or last is None or first.start.year < 1000:
        raise InvalidInput("period_invalid", f"period: {text!r} is not understood. Write it like {_EXAMPLES}.")
    if last.end_exclusive <= first.start:
        raise InvalidInput("period_invalid", f"period: {text!r} ends before it starts.")
    exact = days(first.start, last.end_exclusive)
    description = exact if text.replace("..", " to ") == exact else f"{text} ({exact})"
    is_fiscal = first.is_fiscal or last.is_fiscal
    return Period(first.start, last.end_exclusive, description, is_fiscal, whole.whole if whole else None)


def _one(said: str, today: date, fiscal: Fiscal | None) -> Period | None:
    said = _SHORT.get(said, said)
    if re.fullmatch(r"\d{4}-\d\d-\d\d", said):
        return _lasting(date.fromisoformat(said), STEPS["day"])
    if found := re.fullmatch(r"(\d{4})[-/](\d\d?)", said):
        return _lasting(date(int(found[1]), int(found[2]), 1), STEPS["month"])
    if (found := re.fullmatch(r"([a-z]+)[ -](\d{4})", said)) and (month := month_number(found[1])):
        return _lasting(date(int(found[2]), month, 1), STEPS["month"])
    said = re.sub(r"^([qh]\d)[ -](.+)", r"\2-\1", said)
    if found := re.fullmatch(r"(?:(fy|fiscal year|fiscal)[ -]?(\d\d|\d{4})|(\d{4}))(?:[ -]?(q[1-4]|h[12]))?", said):
        year, part = int(found[2] or found[3]), found[4] or "y1"
        start = _known(fiscal).start(year + 2000 * (year < 100)) if found[1] else date(year, 1, 1)
        step = Step({"y": 12, "h": 6, "q": 3}[part[0]])
        return _lasting(step.after(start, int(part[1]) - 1), step, bool(found[1]))
    if found := re.fullmatch(rf"(?:(this|current|last|previous|past|next) )?(?:(\d+) )?{_UNIT}( to date)?", said):
        which, count, is_fiscal, unit, to_date = found.groups()
        step, start = STEPS[unit], _start_of(unit, today, _known(fiscal).first_month if is_fiscal else 1)
        if which in (None, "this", "current"):
            period = _lasting(start, step, bool(is_fiscal))
            return None if count else replace(period, end_exclusive=today + DAY, whole=step) if to_date else period
        if which == "next":
            return Period(step.after(start), step.after(start, 1 + int(count or 1)), "", bool(is_fiscal))
        # The last 30 days end today. The last 3 months are whole ones, as last month is.
        end = today + DAY if count and unit == "day" else start
        return None if to_date else Period(step.after(end, -int(count or 1)), end, "", bool(is_fiscal))
    return None


def _lasting(start: date, step: Step, is_fiscal: bool = False) -> Period:
    return Period(start, step.after(start), "", is_fiscal)


def _start_of(unit: str, day: date, first_month: int) -> date:
    if months := STEPS[unit].months:
        return Step(1).after(day.replace(day=1), -((day.month - first_month) % months))
    return day - day.weekday() * DAY if unit == "week" else day


def _known(fiscal: Fiscal | None) -> Fiscal:
    if fiscal is None:
        raise no_fiscal_calendar()
    return fiscal
