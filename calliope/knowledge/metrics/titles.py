"""Names and describes a measure by the title of the saved query that it is from."""

import re

from calliope.knowledge.metrics.fiscal import MONTHS
from calliope.sql.words import plain, search_terms, words

MOST_WORDS_IN_A_NAME = 4
LONGEST_NAME = 63
_GROUPING = re.compile(r"\b(by|per|for each|nach|je|pro|par|por)\b(?!.*\bby\b)[^,:(]*", re.IGNORECASE)
_MONTH = "|".join(MONTHS).translate(str.maketrans({"a": "[aä]", "c": "[cç]", "e": "[eé]", "u": "[uû]"}))
_PERIOD = re.compile(
    rf"\b((in|for|during|of|since|from|to|im|en|calendar|fiscal|year|[QH][1-4]|{_MONTH}) )*"
    r"((FY ?)?(19|20)\d\d|FY ?\d\d|(last|this) (month|quarter|year))\b([-/ ]?[QH]?\d+\b)*"
    r"|^(dai|week|month|quarter|year)ly\b",
    re.IGNORECASE,
)
_AS_OF = re.compile(r"\b(as (of|at)|end of|rolling|trailing|overdue|(last|past) \d+)\b", re.IGNORECASE)


def is_as_of_a_day(title: str) -> bool:
    """Whether it says that the query's dates are part of its measure, though they look like a period."""
    return bool(_AS_OF.search(title))


def subject_of(title: str, *, is_grouped: bool) -> str:
    """A title without its grouping and its period."""
    parts = (_GROUPING.sub("", title, count=1) if is_grouped else title).rstrip("?.").split(",")
    undated = (" ".join(_PERIOD.sub("", part.strip()).replace("()", "").split()) for part in parts)
    subject = ", ".join(filter(None, undated))
    return subject[:1].upper() + subject[1:]


def names_for(alias: str, subject: str, *, is_alone: bool) -> list[str]:
    """The words that could name a measure, best first. A short title names a query's only one better than `n` does."""
    heading = re.split(r"[,(:]", subject)[0]
    terms = search_terms(heading)
    is_short = 0 < len(words(heading)) == len(terms) <= MOST_WORDS_IN_A_NAME
    further = [word for word in words(plain(alias)) if not set(search_terms(word)) <= set(terms)]
    return [*([heading] if is_alone and is_short else []), plain(alias), " ".join([heading, *further])]


def as_name(text: str) -> str:
    return re.sub(r"^(?=\d|$)", "_", "_".join(words(text)))[:LONGEST_NAME]
