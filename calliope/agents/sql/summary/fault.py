from dataclasses import dataclass
from typing import Literal

CHOICES = {"sign": ["positive", "negative"], "rank": ["highest", "lowest", "neither"]}


@dataclass(frozen=True)
class Fault:
    """What is wrong with a summary. Where that depends on its words, a model is asked what they say of `subject`."""

    told: str  # for the model that is to write it again
    depends_on: Literal["sign", "rank"] | None = None
    subject: str = ""
    unless: frozenset[str] = frozenset()  # the choices under which the summary is right
    measure: str = ""
