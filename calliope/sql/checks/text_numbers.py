"""Recognises numbers that are kept as text, and writes the SQL that reads them."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal

from sqlglot import exp

# Longer runs of digits are account numbers and the like.
MOST_DIGITS = 15
# What groups the thousands, and what marks the fraction. The first that fits every value is taken.
_STYLES = [(",", "."), (".", ","), (" ", ","), (" ", "."), ("\N{NO-BREAK SPACE}", ","), ("'", ".")]


@dataclass(frozen=True)
class NumberForm:
    dropped: tuple[str, ...]  # signs that are no part of the number, such as $
    point: str
    places: int

    @property
    def is_plain(self) -> bool:
        """Whether an engine would read the number as it stands."""
        return not self.dropped and self.point == "."

    def parse(self, text: str) -> Decimal | None:
        for sign in self.dropped:
            text = text.replace(sign, "")
        text = text.strip().replace(self.point, ".")
        return Decimal(text) if re.fullmatch(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)", text) else None

    def read(self, text: exp.Expr) -> exp.Expr:
        swaps = [(sign, "") for sign in self.dropped] + ([(self.point, ".")] if self.point != "." else [])
        for old, new in swaps:
            text = exp.Replace(this=text, expression=exp.Literal.string(old), replacement=exp.Literal.string(new))
        return exp.cast(text, f"DECIMAL(38, {self.places})" if self.places else "BIGINT")

    def literal(self, text: str) -> exp.Expr | None:
        return None if (number := self.parse(text)) is None else exp.Literal.number(number)


def number_form(texts: Sequence[str]) -> NumberForm | None:
    """How all of these are written. None if any is not a number, or they look like codes or versions."""
    units = {sign for text in texts for sign in text if sign == "%" or unicodedata.category(sign) == "Sc"}
    if not texts or len(units) > 1:
        return None
    unit = re.escape("".join(units))
    figures = [re.sub(rf"^(-?){unit} ?| ?{unit}$", r"\1", text) if unit else text for text in texts]
    for thousands, point in _STYLES:
        whole = rf"0|[1-9][0-9]{{0,{MOST_DIGITS - 1}}}|[1-9][0-9]{{0,2}}(?:{re.escape(thousands)}[0-9]{{3}}){{1,5}}"
        pattern = re.compile(rf"-?(?:{whole}|(?=\.))(?:{re.escape(point)}([0-9]{{1,20}}))?")
        if all(matches := [pattern.fullmatch(figure) for figure in figures]):
            fractions = [match[1] or "" for match in matches if match]
            if "10" in fractions and all(fractions) and min(map(len, fractions)) == 1:  # 1.9, and then 1.10
                return None
            signs = [*units, *(sign for sign in dict.fromkeys([thousands, " "]) if any(sign in text for text in texts))]
            places = max(map(len, fractions))
            return NumberForm(tuple(signs), point if places else ".", places)
    return None
