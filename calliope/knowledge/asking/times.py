"""Finds the period that a question names, and what it is compared with."""

import re
from calendar import month_abbr
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from calliope.knowledge.asking.wording import NUMBERS, Wording
from calliope.knowledge.metrics.fiscal import month_number
from calliope.knowledge.metrics.periods import STEPS, Period, Step

# The patterns are matched with words in the singular, so "this", "previous" and "versus" have lost their "s".
_ORDINALS = {"first": 1, "second": 2, "third": 3, "fourth": 4, "1st": 1, "2nd": 2, "3rd": 3, "4th": 4}
_FISCAL = "(?:fy|fiscal|financial|business(?= (?:year|quarter|half)))"
_YEAR = (
    rf"(?:the )?(?:(?P<fiscal>{_FISCAL})(?: year)? ?|(?:calendar )?(?:year )?)(?P<year>(?:19|20)\d\d|(?<=fy)\d\d)"
    rf"(?: (?:(?P<fiscal_after>{_FISCAL})|calendar) year)?"
)
_PART = rf"(?P<part>[qh][1-4]|(?:{'|'.join(_ORDINALS)}) (?:(?:{_FISCAL}|calendar) )?(?:quarter|half))"
_MONTH, _DAY = rf"(?P<month>(?:{'|'.join(month_abbr[1:]).lower()})[a-z]*)", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
UNIT_OF_TIME = r"(?:(?:fiscal|financial) )?(?:day|week|month|quarter|year)"
_RELATIVE = (
    rf"(?P<relative>(?:thi|current|last|past) (?:(?:\d+|{'|'.join(NUMBERS)}) )?{UNIT_OF_TIME}|{UNIT_OF_TIME} to date"
    "|[ymq]td|today|yesterday)"
)
# Longest first. The last two have no year, and take that of the next.
_POINTS = [
    r"(?P<year>(?:19|20)\d\d) (?P<month>[01]\d)(?: (?P<day>[0-3]\d))?",
    *(f"{form} (?:of )?{_YEAR}" for form in (f"{_DAY} (?:of )?{_MONTH}", f"{_MONTH} {_DAY}", _MONTH, _PART)),
    f"{_YEAR} {_PART}",
    _YEAR,
    _RELATIVE,
    f"{_DAY} {_MONTH}",
    f"(?:{_MONTH}|{_PART})",
]
_YEAR_BEFORE = (
    r"(?:same (?:period|month|quarter|time) (?:of |in )?(?:the )?(?:last year)?)? ?"
    r"(?:(?:previous?|prior|preceding) year|(?:a )?year (?:before|earlier|ago)|(?<=year ))|year o(?:ver|n) year|yoy"
)
_PERIOD_BEFORE = r"(?:previous?|prior|preceding) (?P<unit>month|quarter|week)|(?P<before>month|quarter|week) before"
_CHANGES = (
    r"gr[oe]w(?:th|n)?|changed?|(?:in|de)creased?|r[io]se|fell|(?<!in )(?<!for )(?<!the )fall"  # not the season
    "|compared?|comparison|versu|vs|against"
)


@dataclass(frozen=True)
class Times:
    period: str | None = None
    compare: Literal["year_before", "period_before"] | None = None
    step: Step | None = None  # how far back `period_before` is to look


def take_times(wording: Wording, days_of: Callable[[str], Period]) -> Times | None:
    """None if its dates make no one period, or its comparison has nothing to go by."""
    times = Times()
    is_change = bool(_take(wording, _CHANGES) or _find(wording, "year o(?:ver|n) year|yoy"))
    if is_change:
        _take(wording, "by (?=what|how)|percent(?:age)?(?! of )|over(?! year)|difference")
        if _take(wording, _YEAR_BEFORE):
            times = Times(compare="year_before")
        elif before := _take(wording, _PERIOD_BEFORE):
            times = Times(compare="period_before", step=STEPS[before[0][1]["unit"] or before[0][1]["before"]])
    points = sorted((each for form in _POINTS for each in _take(wording, form, _is_real)), key=lambda each: each[0][0])
    named = [_written(found, points[-1][1]) for _, found in points]
    if None in named or len(named) > 2:
        return None
    if len(named) == 1 and not is_change and wording.key(since := wording.before(points[0][0].start)) == "since":
        wording.taken.add(since)
        return Times(f"{named[0]}..today")
    if len(named) == 1 and _is_open_ended(wording, points[0][0]):
        return None
    if len(named) < 2:
        return replace(times, period=named[0] if named else None) if bool(times.compare) == is_change else None
    if is_change and not times.compare:
        earlier, later = sorted(map(str, named), key=lambda each: days_of(each).start)
        return _compared(earlier, later, days_of)
    if is_change and days_of(str(named[0])).length == STEPS["year"]:
        return None  # "Year-on-year growth from 2024 to 2025" may be one change, or two.
    between = range(points[0][0].stop, points[1][0].start)
    link = [wording.key(at) for at in between]
    is_dashed = wording.between(points[0][0], points[1][0]).strip() in ("-", "–", "—", "..")
    if is_dashed or link in (["to"], ["through"], ["until"]) or (link == ["and"] and wording.take_all(["between"])):
        wording.taken.update(between)
        return replace(times, period=f"{named[0]}..{named[1]}")
    return None


def words_of_change(wording: Wording) -> list[int]:
    return [at for span, _ in _find(wording, _CHANGES) for at in span]


def _is_open_ended(wording: Wording, point: range) -> bool:
    """As "to March", "as of March" and "from March on" are."""
    before = [wording.key(at) for at in range(wording.before(point.start, {"of", "at", "the"}), point.start)]
    is_onward = wording.key(point.stop) == "on" and point.stop + 1 == len(wording.words)
    is_a_start = before[0] == "from" and len(point) > 1  # "Orders from 2024" are those of that year.
    return before[0] in ("to", "through", "as") or is_onward or is_a_start


def _compared(earlier: str, later: str, days_of: Callable[[str], Period]) -> Times | None:
    then, now = days_of(earlier), days_of(later)
    if then.length == now.length and STEPS["year"].after(then.start) == now.start:
        return Times(later, "year_before")
    is_next = then.length == now.length and then.end_exclusive == now.start
    return Times(later, "period_before", now.length) if is_next else None


def _find(wording: Wording, pattern: str) -> list[tuple[range, dict[str, str]]]:
    line = "".join(f"{wording.key(at) or '|'} " for at in range(len(wording.words)))
    return [
        (range(line.count(" ", 0, found.start()), line.count(" ", 0, found.end() - 1) + 1), found.groupdict(""))
        for found in re.finditer(rf"(?<!\S)(?:{pattern})(?:(?<= )|(?!\S))", line)
        if found[0]
    ]


def _take(
    wording: Wording, pattern: str, accepts: Callable[[dict[str, str]], bool] = lambda _: True
) -> list[tuple[range, dict[str, str]]]:
    found = [each for each in _find(wording, pattern) if accepts(each[1])]
    wording.taken.update(at for span, _ in found for at in span)
    return found


def _is_real(found: dict[str, str]) -> bool:
    """ "market" begins as March does."""
    return not (month := found.get("month")) or month.isdigit() or month_number(month) is not None


def _written(found: dict[str, str], last: dict[str, str]) -> str | None:
    """In the form that a request for metrics takes."""
    if relative := found.get("relative"):
        return " ".join(str(NUMBERS.get(word, word)) for word in relative.replace("thi ", "this ").split())
    dated = found if found.get("year") else last
    part, month, day = (found.get(name, "") for name in ("part", "month", "day"))
    is_fiscal = dated.get("fiscal") or dated.get("fiscal_after") or re.search(_FISCAL, part)
    if not dated.get("year") or (is_fiscal and month):
        return None
    first, *rest = part.split() or [""]
    part = f"{rest[-1][0]}{_ORDINALS[first]}" if rest else first
    month = month if month.isdigit() or not month else f"{month_number(month):02}"
    return "-".join(filter(None, ["FY" * bool(is_fiscal) + dated["year"], part.upper(), month, day and day.zfill(2)]))
