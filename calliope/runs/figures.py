"""Checks that the numbers in an answer come from something that was run or shown."""

import re

from calliope.core.notice import Notice
from calliope.runs.report import Report

_NUMBER = re.compile(r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?(?:e[+-]?\d+)?")
_PLAIN_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_LIST_MARKER = re.compile(r"^[ \t]*\d+[.)]\s", re.MULTILINE)
# A share may be told as a percentage, and a large number in thousands or millions.
_SCALES = {"%": 100, "percent": 100, "thousand": 1e-3, "million": 1e-6, "billion": 1e-9}
_SCALE_WORD = re.compile(rf"\s?({'|'.join(_SCALES)})")


def unverified_figures(answer: str, evidence: str) -> list[str]:
    """The numbers in `answer` that no number in `evidence` rounds to."""
    # "12,345" may be one number or two fields.
    known = {float(text.replace(",", "")) for text in [*_NUMBER.findall(evidence), *_PLAIN_NUMBER.findall(evidence)]}
    answer = _LIST_MARKER.sub("", answer)
    unverified = []
    for match in _NUMBER.finditer(answer):
        stated = float(match[0].replace(",", ""))
        rounding = 0.500001 * 10 ** -len(match[0].partition(".")[2])
        unit = _SCALE_WORD.match(answer, match.end())
        scales = (1, _SCALES[unit[1]]) if unit else (1,)
        if not any(abs(number * scale - stated) <= rounding for number in known for scale in scales):
            unverified.append(match[0])
    return list(dict.fromkeys(unverified))


def unverified_notices(answer: str, evidence: str) -> list[Notice]:
    figures = "; ".join(unverified_figures(answer, evidence))
    message = f"No query or cell gave these figures in the answer, so check them: {figures}."
    return [Notice(code="unverified_figure", message=message)] if figures else []


def warn_of_unverified(report: Report, answer: str, evidence: str) -> None:
    for notice in unverified_notices(answer, evidence):
        report.warning(notice.code, notice.message, about=unverified_figures(answer, evidence))
