"""How a chart writes its numbers."""

import re
from dataclasses import dataclass

import pandas as pd

from calliope.charts.text import literal
from calliope.core.currencies import currencies_in

# Plotly's own formats round to as few as three digits.
EVERY_DIGIT = ",.15~r"
MOST_DECIMALS = 10


@dataclass(frozen=True)
class Format:
    percent: bool = False
    currency: str = ""
    decimals: int | None = None

    @classmethod
    def read(cls, text: str) -> "Format | None":
        """From "percent", "thousands", a currency's sign or code, "2 decimals", or a pattern such as "$,.2f"."""
        places = re.search(r"\.(\d)[f%]|(\d) ?decimal|[0#]\.(0+)", text)
        decimals = places and (int(places[1] or places[2]) if not places[3] else min(len(places[3]), MOST_DECIMALS))
        code = re.search(r"\b[A-Z]{3}\b", text)
        currency = code[0] if code else min(currencies_in(text), default="")
        found = cls(bool(re.search(r"(?i)%|percent", text)), currency, decimals)
        return found if found != cls() or re.search(r"(?i)thousand|comma|number|,", text) else None


@dataclass(frozen=True)
class Written:
    """A format as Plotly takes it."""

    prefix: str = ""
    ticks: str = ""
    digits: str = EVERY_DIGIT
    suffix: str = ""

    @classmethod
    def of(cls, text: str | None, values: pd.DataFrame, *, in_percent: bool) -> "Written":
        """A percent is of a fraction, unless the values are `in_percent` already, or too large to be fractions."""
        if not (form := text and Format.read(text)):
            return cls()
        prefix = literal(form.currency) + " " * form.currency.isalpha()
        is_fraction = form.percent and not in_percent and not values.astype(float).abs().median().gt(1).any()
        kind, suffix = ("%", "") if is_fraction else ("f", "%" * form.percent)
        if form.decimals is not None:
            return cls(prefix, f",.{form.decimals}{kind}", f",.{form.decimals}{kind}", suffix)
        return cls(prefix, ",.4~%", ",.10~%") if is_fraction else cls(prefix, ",.12~r", EVERY_DIGIT, suffix)

    def text(self, value: float) -> str:
        """For a label, where Plotly formats nothing."""
        value, suffix = (value * 100, "%") if self.digits.endswith("%") else (value, self.suffix)
        return f"{self.prefix}{round(value, 2) if abs(value) >= 1 else float(f'{value:.3g}'):,.15g}{suffix}"
