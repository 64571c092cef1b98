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


@dataclass(frozen=True)
class Number:
    text: str
    start: int
    # Each value that it may stand for, with the worth of its last digit. "1,234" has two.
    readings: list[tuple[float, float]]
    has_unit: bool


def numbers_in(text: str) -> Iterator[Number]:
    """Signs are left out: a fall of 5 is often told as 5."""
    for match in _NUMBER.finditer(text):
        scales = [scale for scale, unit in _UNITS.items() if unit.match(text, match.end())]
        scales += [1e-2] * text.endswith("%", 0, match.start())
        power = 10.0 ** int((match["power"] or "0").replace("−", "-"))
        readings = [
            (value * power * scale, step * power * scale)
            for value, step in _readings(re.split(r"[eE×x]", match[0])[0])
            for scale in (1, *scales)
        ]
        yield Number(match[0], match.start(), readings, has_unit=bool(scales))


def _readings(written: str) -> Iterator[tuple[float, float]]:
    digits = re.sub(r"[^\d.,]", "", written.replace("٫", "."))
    for point, mark in (".,", ",."):
        whole, _, fraction = digits.partition(point)
        if fraction == "000" and whole not in ("0", "1"):  # Nobody writes three as 3,000.
            continue
        if re.fullmatch(_GROUPED.replace("MARK", f"[{mark}]"), whole) and (fraction or "0").isdecimal():
            yield float(f"{whole.replace(mark, '')}.{fraction}"), 10.0 ** -len(fraction)
