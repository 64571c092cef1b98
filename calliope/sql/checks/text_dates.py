"""Recognises dates that are kept as text in a form that does not sort, and writes the SQL that reads them."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from sqlglot import exp, parse_one

from calliope.sql.dialects import traits_of

ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
_DAYS = [
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y", "%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d"),
    *("%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y", "%d %b %Y", "%d %B %Y", "%d-%b-%Y", "%d/%b/%Y"),
    *("%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d-%b-%y", "%b %Y", "%B %Y", "%b-%Y", "%m/%Y"),
]
_TIMES = ["", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"]
_MONTHS = "..janfebmaraprmayjunjulaugsepoctnovdec"


@dataclass(frozen=True)
class DateForm:
    pattern: str  # as strptime reads it
    dialect: str

    def parse(self, text: str) -> datetime | None:
        with suppress(ValueError):
            return datetime.strptime(text, self.pattern)  # noqa: DTZ007 - it was stored with no zone
        return None

    @property
    def has_time(self) -> bool:
        return "%M" in self.pattern

    def read(self, text: exp.Expr) -> exp.Expr:
        pattern = self.pattern
        if "%d" not in pattern.lower():
            text, pattern = exp.DPipe(this=exp.Literal.string("1 "), expression=text), f"%d {pattern}"
        if traits_of(self.dialect).dates_are_text:
            return parse_one(_cut_up(text.sql(self.dialect), pattern), self.dialect)
        form = exp.Literal.string(pattern.replace("%p", traits_of(self.dialect).half_day_pattern))
        if self.has_time:
            return exp.cast(exp.StrToTime(this=text, format=form), "DATETIME")
        return exp.StrToDate(this=text, format=form)

    def literal(self, text: str) -> exp.Expr | None:
        if moment := self.parse(text):
            return exp.Literal.string(moment if self.has_time else moment.date())
        return exp.Literal.string(text) if ISO_DATE.fullmatch(text) else None


def date_forms(texts: Sequence[str], dialect: str) -> list[DateForm]:
    """The form of these dates. Several if they are mixed, or day and month could be swapped. None if any is no date."""
    if not texts or all(map(ISO_DATE.fullmatch, texts)) or not all(re.search(r"\d\d", text) for text in texts):
        return []
    forms = [DateForm(day + time, dialect) for day in _DAYS for time in _TIMES]
    used: list[DateForm] = []
    for text in texts:
        if not any(form.parse(text) for form in used):
            if not (more := [form for form in forms if form.parse(text)]):
                return []
            used += more
    fitting = [form for form in used if all(map(form.parse, texts))]
    if all(".%y" in form.pattern for form in used) and not all(len(text) == 8 for text in texts):  # version 1.2.10
        return []
    # Two forms that read every value alike, as "May" is both short and long, are one.
    return list({tuple(map(form.parse, texts)): form for form in fitting}.values()) or used


def _cut_up(text: str, pattern: str) -> str:
    """SQL for an ISO date, on an engine with no function that reads a date by a pattern."""
    fields, rest = {"H": "0", "M": "0", "S": "0"}, text
    for field, gap in re.findall(r"%(\w)([^%]*)", pattern):
        if field in "bB":
            fields["m"] = f"INSTR('{_MONTHS}', LOWER(SUBSTR({rest}, 1, 3))) / 3"
            rest = f"SUBSTR({rest}, INSTR({rest}, '{gap[0]}') + 1)"
        else:
            fields[field] = f"CAST({rest} AS INTEGER)"
            rest = f"LTRIM(LTRIM({rest}, '0123456789'), '{gap}')"
    if "y" in fields:
        fields["Y"] = f"({fields['y']} + 31) % 100 + 1969"
    if "I" in fields:
        fields["H"] = f"{fields['I']} % 12 + 12 * (INSTR(UPPER({text}), 'PM') > 0)"
    if "%M" in pattern:
        return f"DATETIME(PRINTF('%04d-%02d-%02d %02d:%02d:%02d', {', '.join(fields[each] for each in 'YmdHMS')}))"
    return f"DATE(PRINTF('%04d-%02d-%02d', {', '.join(fields[each] for each in 'Ymd')}))"
