"""Checks that the numbers in an answer come from something that was run or shown."""

import re
from bisect import bisect_left

from calliope.core.fences import fenced_blocks
from calliope.core.numbers import Number, Reading, numbers_in
from calliope.runs.report import Report

_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)(?:r?uary|ch|il|e|y|ust|t|t?ember|ober)?\b"
_YEAR = r"(?:19|20)\d\d"
_NOT_FIGURES = re.compile(
    "|".join(
        [
            r"\]\([^)\s]*\)",  # a link's address
            r"^[ \t>#*-]*\(?\d{1,2}[.)]\**[ \t]|^\| *\d{1,2} *\||^[ \t]*>+",  # a list's or a row's number; a quotation
            rf"\b{_YEAR}[-/.]\d\d?[-/.]\d\d?\b|\b{_YEAR}-\d\d\b|\b\d\d?[-/.]\d\d?[-/.]{_YEAR}\b|\b\d\d?(?::\d\d)+\b",
            rf"\b(?:\d\d?\.?[-–])?\d\d?(?:\.? (?:de )?[^\W\d]{{4,}}(?= (?:de )?{_YEAR})|\.? {_MONTH})",
            r"(?<!\d)\d\d?(?:st\b|nd\b|rd\b|th\b|[月日])",
            rf"\b{_MONTH}\.? \d\d?(?:[-–]\d\d?)?(?![.,]?\d|\s?%)",
            r"(?<![A-Za-z])[HQW]\d\d?\b",  # a half, a quarter or a week
        ]
    ),
    re.MULTILINE,
)
_PLAIN_NUMBER = re.compile(r"\d+(?:\.\d+)?(?:e[+-]?\d{1,2})?")
_STATISTICS = re.compile(r"scipy|statsmodels|p.?val", re.IGNORECASE)
SIGNIFICANCE_LEVELS = (0.001, 0.01, 0.05, 0.95, 0.99)
# "About 120,000" may be this far off, as a share, but only where its zeros allow.
ROUGHLY = 0.025
BLANK = "~"


def unverified_figures(answer: str, evidence: str) -> list[str]:
    """The numbers in `answer` that no number in `evidence` rounds to. Dates, list numbers and SQL are not figures."""
    known, answer = values_in(evidence), only_figures(answer)
    unverified = (number for number in numbers_in(answer) if not is_verified(number, answer, known))
    return list(dict.fromkeys(number.text for number in unverified))


def values_in(evidence: str) -> list[float]:
    """Every value that a text vouches for, in rising order."""
    # "12,345" may be one number or two fields.
    values = {float(text) for text in _PLAIN_NUMBER.findall(evidence)}
    values |= {reading.value for number in numbers_in(evidence) for reading in number.readings}
    return sorted(values.union(SIGNIFICANCE_LEVELS) if _STATISTICS.search(evidence) else values)


def only_figures(answer: str) -> str:
    """The answer with its dates, list numbers and SQL blanked out. All else stays where it was."""
    for query in (body for language, body in fenced_blocks(answer) if language == "sql"):
        answer = answer.replace(query, BLANK * len(query))
    return _NOT_FIGURES.sub(lambda found: BLANK * len(found[0]), answer)


def warn_of_unverified(report: Report, answer: str, evidence: str) -> None:
    if figures := unverified_figures(answer, evidence):
        message = f"No query or cell gave these figures in the answer, so check them: {'; '.join(figures)}."
        report.warning("unverified_figure", message, about=figures)


def is_verified(number: Number, text: str, known: list[float]) -> bool:
    if may_be_a_year(number, text):
        # Before a word it may be a count, unless a year near it was shown.
        is_near_a_year = bisect_left(known, int(number.text) - 2) < bisect_left(known, int(number.text) + 3)
        if is_near_a_year or not re.match(r" [^\W\d]{3}", text[number.end : number.end + 4]):
            return True
    if any(rounds_to(number, reading, text, known) for reading in number.readings):
        return True
    # It may be several numbers: "in week 12 345 orders", or "1,2,3".
    parts = re.split(" " if number.readings else "[ ,.]", number.text)
    return len(parts) > 1 and all(is_verified(each, "", known) for part in parts for each in numbers_in(part))


def may_be_a_year(number: Number, text: str) -> bool:
    return bool(re.fullmatch(_YEAR, number.text)) and not (number.has_unit or _before(number, text) in ("$", "€", "£"))


def rounds_to(number: Number, reading: Reading, text: str, known: list[float]) -> bool:
    """Whether any of the sorted values could be written as this number."""
    low, high = bounds(number, reading, text)
    return (at := bisect_left(known, low)) < len(known) and known[at] <= high


def bounds(number: Number, reading: Reading, text: str) -> tuple[float, float]:
    """The least and the greatest value that could be written as this number."""
    value, step, before = reading.value, reading.step, _before(number, text)
    digits = re.sub(r"\D", "", number.text)
    zeros = min(len(digits) - len(digits.rstrip("0")), 15)
    slack = max(step * 0.500001, min(step * 10**zeros / 2, value * ROUGHLY) if step >= 1 else 0)
    low, high = value - slack, value + slack
    if float(f"{value:.1g}") == float(f"{value:.12g}"):  # A round bound holds if some number is beyond it.
        return (0 if before in ("<", "≤") else low), (float("inf") if before in (">", "≥") else high)
    return low, high


def _before(number: Number, text: str) -> str:
    return text[max(number.start - 4, 0) : number.start].rstrip(" =")[-1:]
