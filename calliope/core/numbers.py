"""Reads the numbers in a text, in whatever way its language writes them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

_NUMBER = re.compile(
    r"(?:\d{1,3}(?:[ \u00a0\u202f\u2009'’٬]\d{3})+(?!\d)|\d+)(?:[.,٫]\d+)*"
    r"(?:(?:[eE]|\s?[×x]\s?10\^)(?P<power>[+−-]?\d{1,2})\b)?"
)
# Thousands are marked every three digits, or in India every two but for the last three.
_GROUPED = r"\d+|[1-9]\d{0,2}(?:MARK\d{2,3})*MARK\d{3}"
# How a word or a sign after a number starts, and what it multiplies by. Some differ between languages.
_SCALES = {
    1e-4: r"bps?\b|basis|‱",
    1e-2: r"[%％٪]|pp\b|p\.\s?p|п\.\s?п|pct|pts?\b|p[oe]u?r.?cent|por.?cien|pro[czs]ent|процент|poi?nt|pun[kt]",
    1e3: r"k(?:eur|usd)?\b|thousand|tsd|t€|teur|tausend|mil(?:le|a)?\b|t[iy]s|тыс|тис|tusen|duizend|bin\b|ribu|[千천]",
    1e4: r"[万萬만]",
    1e5: r"lakh",
    1e6: r"m[mn]?\b|mio|mln|mil[a-z]?\b|mil[lhijy]*[oóõu]|млн|миллион|juta|百万",
    1e7: r"crore|千万",
    1e8: r"[亿億억]",
    1e9: r"bn?\b|bil|mr?ds?\b|mld|mil[lijy]*ar|mil mil|млрд|миллиард",
    1e12: r"tn?\b|tril|bil|兆",
}
# The first number of a range has the unit of the second.
_UNITS = {
    scale: re.compile(rf"(?:\s?(?:[-–—→]|\w{{1,3}} )\s?\d[\d.,]*)?[\s*$€£-]{{0,3}}(?:{starts})", re.IGNORECASE)
    for scale, starts in _SCALES.items()
}
# The words and signs that can be nothing but a scale. "12 m" may be metres, and "3 points" a score.
_SURE_SCALES = {
    1e-2: r"[%％٪]|p[oe]u?r.?cent(?!il)|por.?cien|pro[cz]ent|процент",
    1e3: r"(?<=\d)k\b|thousand|tsd|tausend|тыс",
    1e4: r"[万萬]",
    1e5: r"lakh",
    1e6: r"(?<=\d)(?-i:M)\b|mio\b|mln|mil+[hij]+[oóõã]|млн|миллион|百万",
    1e7: r"crore|千万",
    1e8: r"[亿億]",
    1e9: r"(?<=\d)(?-i:B)\b|bn\b|billion|mrd|mld|mil+[ij]+ard|млрд|миллиард",
    1e12: r"trillion|兆",
}
_SURE_UNITS = {scale: re.compile(rf"[\s*]{{0,3}}(?:{starts})", re.IGNORECASE) for scale, starts in _SURE_SCALES.items()}
# How the name of a column shortens them.
_SHORT_SCALES = {1e-2: "pct", 1e3: r"[_(](?:k|000s?)\b", 1e6: r"[_(](?:m[mn]?|mil)\b", 1e9: r"[_(]bn?\b"}


@dataclass(frozen=True)
class Reading:
    """A value that a written number may stand for."""

    value: float
    step: float  # the worth of its last digit
    scale: float  # what the word or sign beside it was taken to multiply by


@dataclass(frozen=True)
class Number:
    text: str
    start: int
    readings: list[Reading]  # "1,234" has two
    has_unit: bool
    sure_scale: float | None  # set where the unit can mean nothing else

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def numbers_in(text: str) -> Iterator[Number]:
    """Signs are left out: a fall of 5 is often told as 5."""
    for match in _NUMBER.finditer(text):
        scales = [scale for scale, unit in _UNITS.items() if unit.match(text, match.end())]
        scales += [1e-2] * text.endswith("%", 0, match.start())
        power = 10.0 ** int((match["power"] or "0").replace("−", "-"))
        readings = [
            Reading(value * power * scale, step * power * scale, scale)
            for value, step in _readings(re.split(r"[eE×x]", match[0])[0])
            for scale in (1, *scales)
        ]
        sure = next((scale for scale, unit in _SURE_UNITS.items() if unit.match(text, match.end())), None)
        yield Number(match[0], match.start(), readings, has_unit=bool(scales), sure_scale=sure)


def names_scale(text: str, scale: float) -> bool:
    """Whether a note or a column's name speaks of that scale, as "in millions" and `revenue_m` do."""
    return bool(re.search(f"{_SURE_SCALES[scale]}|{_SHORT_SCALES.get(scale, '(?!)')}", text, re.IGNORECASE))


def _readings(written: str) -> Iterator[tuple[float, float]]:
    digits = re.sub(r"[^\d.,]", "", written.replace("٫", "."))
    for point, mark in (".,", ",."):
        whole, _, fraction = digits.partition(point)
        if fraction == "000" and whole not in ("0", "1"):  # Nobody writes three as 3,000.
            continue
        if re.fullmatch(_GROUPED.replace("MARK", f"[{mark}]"), whole) and (fraction or "0").isdecimal():
            yield float(f"{whole.replace(mark, '')}.{fraction}"), 10.0 ** -len(fraction)
