"""Makes the dates that stand for "last month" in a query or a cell move with the calendar.

Each date is matched with an edge of a period that the question names, as that period lay on the day it was asked. A
date that matches no edge, or two that later part, is never guessed at: it stays, and the card says so.
"""

import re
from calendar import month_abbr, month_name
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from itertools import product
from typing import Any, Literal, get_args

from pydantic import BaseModel

from calliope.core.errors import InvalidInput
from calliope.knowledge.asking.times import UNIT_OF_TIME
from calliope.knowledge.asking.wording import NUMBERS
from calliope.knowledge.metrics.fiscal import Fiscal
from calliope.knowledge.metrics.periods import DAY, STEPS, Period, read_period

Edge = Literal["start", "last", "end", "today", "tomorrow"]
Back = Literal["none", "length", "year"]

_RELATIVE = re.compile(
    rf"\b(?:(?:this|current|last|previous|past|next) (?:\d+ )?{UNIT_OF_TIME}s?(?: to date)?"
    rf"|{UNIT_OF_TIME} to date|f?[ymq]td|today|yesterday)\b"
)
_SAME_AS = {"prior": "previous", "trailing": "last", "calendar": "", "full": "", "complete": "", "twelve": "12"}
_MONTHS = "|".join(name for name in month_name[1:] if name != "May")
_ABSOLUTE = re.compile(rf"(?<!\d)(?:19|20)\d\d(?!\d)|\b(?:(?i:{_MONTHS}|q[1-4]|fy ?\d+)|May)\b")
_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d(?:-[01]\d(?:-[0-3]\d)?|[01]\d[0-3]\d)?(?!\d)")
# What makes a year part of a name, or of a date in a form that cannot be moved, such as `date(2026, 11, 1)`.
_JOINED_BEFORE = re.compile(r"(?:\w|\d[-/.])\Z")
_JOINED_AFTER = re.compile(r"(?!T\d)\w|-(?!%)|[/.]\d|, *\d\d?\b")
_CLOCK = re.compile(
    r"(?i)\b(?:current_(?:date|time)\w*|localtimestamp|curdate|sysdate|utc_date)\b"
    r"|\b(?:(?:utc)?now|today)\s*\(|['\"](?:now|today)['\"]"
)
_COMPARED = r"(?:(?!\b(?:and|or|where|having|when|on)\b)[^=<>&|\n]){0,40}[<>=]+\s*['\"]?0?"
_LATEST = re.compile(r"(?is)\(\s*select\b.*?\bmax\s*\(|\.max\(")
_FORMS = {10: "%Y-%m-%d", 8: "%Y%m%d", 7: "%Y-%m", 4: "%Y"}  # by length
RECENT_YEARS = 5  # An older date is taken for a constant.
LATER_DAYS = (1, 17, 45, 100, 400)  # on which two readings of a date are compared


class Anchor(BaseModel):
    """A date as a function of today's: an edge of a period, or of the one before it."""

    period: str
    edge: Edge
    back: Back

    def written(self, today: date, fiscal: Fiscal | None, like: str) -> str:
        period = read_period(self.period, today, fiscal)
        end = today + DAY if self.edge in ("today", "tomorrow") else period.end_exclusive
        day = period.start if self.edge == "start" else end
        if self.back != "none":
            step = period.length if self.back == "length" else STEPS["year"]
            day = step.after(day, -1) if day.day == 1 or self.edge == "start" else step.after(day - DAY, -1) + DAY
        return (day - DAY if self.edge in ("last", "today") else day).strftime(_FORMS[len(like)])


Anchors = dict[str, Anchor]  # by the date as it was written


@dataclass
class Dates:
    """What the dates of one query or cell are."""

    moving: Anchors = field(default_factory=dict)
    named: list[str] = field(default_factory=list)  # fixed, as the question meant them to be
    doubtful: list[str] = field(default_factory=list)  # fixed, though the question does not give them
    follows_the_clock: bool = False  # or the latest date in the data


def periods_in(words: str) -> list[str]:
    """The relative periods that a question names, in English."""
    plain = (_SAME_AS.get(word, str(NUMBERS.get(word, word))) for word in re.findall(r"[^\W_]+", words.casefold()))
    return list(dict.fromkeys(_RELATIVE.findall(" ".join(filter(None, plain)))))


def names_a_date(words: str) -> bool:
    return bool(_ABSOLUTE.search(words))


def has_a_period(sql: str) -> bool:
    return bool(_CLOCK.search(sql)) or any("-" in each for each in _DATE.findall(sql))


def read_dates(text: str, asked: Sequence[str], day: date, fiscal: Fiscal | None) -> Dates:
    """`asked` is the question and those before it. The first of them that speaks of time counts."""
    question = next((each for each in asked if periods_in(each) or names_a_date(each)), "")
    periods: dict[str, Period] = {}
    for words in periods_in(question):
        with suppress(InvalidInput):
            periods[words] = read_period(words, day, fiscal)
    found = list(_DATE.finditer(text))
    joined = {each[0] for each in found if _is_joined(each)}
    dates = Dates(follows_the_clock=bool(_CLOCK.search(text) or _LATEST.search(text)))
    for written in dict.fromkeys(each[0] for each in found):
        anchors = _anchors_for(written, periods, day, fiscal, may_compare=not names_a_date(question))
        is_named = _is_named(written, question)
        if anchors and not (is_named or written in joined) and _stay_together(anchors, written, day, fiscal):
            dates.moving[written] = anchors[0]
        elif anchors or (not is_named and day.year - RECENT_YEARS <= int(written[:4]) <= day.year + 1):
            dates.doubtful.append(written)
        elif is_named:
            dates.named.append(written)
    if dates.moving and not _bound_a_period(list(dates.moving.values())):
        dates.doubtful += dates.moving
    if dates.moving or dates.follows_the_clock:
        dates.doubtful += _labels(text, list(periods.values()))
    dates.doubtful += _numbered(text, list(periods.values()))
    return dates


def moved(value: Any, anchors: Anchors, today: date, fiscal: Fiscal | None) -> Any:
    """A text, or a value that holds texts, with today's dates in the place of those that move."""
    return _replaced(value, {old: each.written(today, fiscal, old) for old, each in anchors.items()})


def _replaced(value: Any, dates: Mapping[str, str]) -> Any:
    match value:
        case str():
            return _DATE.sub(lambda found: dates.get(found[0], found[0]), value)
        case int() if str(value) in dates:
            return int(dates[str(value)])
        case list():
            return [_replaced(each, dates) for each in value]
        case dict():
            return {key: _replaced(each, dates) for key, each in value.items()}
    return value


def _anchors_for(
    written: str, periods: Mapping[str, Period], day: date, fiscal: Fiscal | None, *, may_compare: bool
) -> list[Anchor]:
    """The plainest readings of it: an edge of a period comes before today, and both before an earlier time."""
    edges, backs = get_args(Edge), get_args(Back)
    for back, edges_now in product([backs[:1], backs[1:]] if may_compare else [backs[:1]], [edges[:3], edges[3:]]):
        every = (Anchor(period=p, edge=e, back=b) for p, e, b in product(periods, edges_now, back))
        fitting = (each for each in every if _can_be_written(each, periods[each.period], written))
        if found := [each for each in fitting if each.written(day, fiscal, written) == written]:
            return found
    return []


def _can_be_written(anchor: Anchor, period: Period, like: str) -> bool:
    """A month's label can only bound whole months, and a year's whole years."""
    if (months := {7: 1, 4: 12}.get(len(like))) is None:
        return True
    is_whole = all(each.day == 1 and (each.month - 1) % months == 0 for each in (period.start, period.end_exclusive))
    is_in_such_units = not period.whole and bool(
        re.search("year" if months > 1 else "month|quarter|year", anchor.period)
    )
    return is_whole and is_in_such_units and anchor.edge not in ("today", "tomorrow")


def _stay_together(anchors: Sequence[Anchor], written: str, day: date, fiscal: Fiscal | None) -> bool:
    later = (day + days * DAY for days in LATER_DAYS)
    return all(len({each.written(then, fiscal, written) for each in anchors}) == 1 for then in later)


def _bound_a_period(anchors: Sequence[Anchor]) -> bool:
    """If they do not, the query read the period in some other way, and its dates match by chance."""
    if all("day" in each.period for each in anchors):  # Every date is then simply so many days from today.
        return True
    edges = {each.edge for each in anchors if each.back == "none"}
    is_from_today = any(each.edge in ("today", "tomorrow") for each in anchors)
    return "start" in edges or is_from_today != bool(edges & {"last", "end"})


def _is_joined(found: re.Match[str]) -> bool:
    before = found.string[max(found.start() - 2, 0) : found.start()]
    return bool(_JOINED_BEFORE.search(before) or _JOINED_AFTER.match(found.string, found.end()))


def _is_named(written: str, question: str) -> bool:
    """2025 also names the first day after it."""
    return written[:4] in question or (written.endswith("-01-01") and str(int(written[:4]) - 1) in question)


def _labels(text: str, periods: Sequence[Period]) -> Iterator[str]:
    """A column or a chart that is called after November, or after Q4, would keep that name later."""
    for month in _months_at_the_edges(periods):
        names = f"{month_name[month]}|{month_abbr[month]}"
        names += f"|q{(month + 2) // 3}(?!\\d)" * any(each.length.months == 3 for each in periods)
        yield from re.findall(rf"(?i)(?<![a-z])(?:{names})(?![a-z=])", text)[:1]


def _numbered(text: str, periods: Sequence[Period]) -> Iterator[str]:
    """`month = 11` stays November, whatever year it is joined with."""
    for month in _months_at_the_edges(periods):
        for unit, spelled, number in (("month", "month|%m|'mm'", month), ("quarter", "quarter", (month + 2) // 3)):
            if re.search(rf"(?i)(?:{spelled}){_COMPARED}{number}(?![-.\w])", text):
                yield f"{unit} {number}"


def _months_at_the_edges(periods: Sequence[Period]) -> list[int]:
    days = (day for each in periods if each.length.months < 12 for day in (each.start, each.end_exclusive - DAY))
    return sorted({day.month for day in days})
