"""Whether a trained pair answers its question whenever it is asked, or is only an example."""

import re

from calliope.core.errors import InvalidInput
from calliope.core.training import TrainingItem
from calliope.sql.guard import check_query

_PERIOD = r"(minute|hour|day|night|week|weekend|fortnight|month|quarter|half|year|season|\w+day)s?"
_RELATIVE_TIME = re.compile(
    r"\b(today|yesterday|tomorrow|tonight|now|ago|current(ly)?|recent(ly)?|lately|latest|upcoming|overdue|so far"
    r"|[ymqw]td|to[- ]date|for the (day|week|month|quarter|year)"
    rf"|(last|this|past|previous|prior|next|coming|trailing|rolling)\s+([\w-]+\s+){{0,2}}{_PERIOD})\b",
    re.IGNORECASE,
)
_ENGLISH = re.compile(r"\b(the|by|how|what|which|who|our|since|with|and)\b", re.IGNORECASE)
_YEAR_OR_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)(?:[01]\d(?:[0-3]\d)?)?(?!\d)")


def answers_every_time(item: TrainingItem, dialect: str) -> bool:
    """Whether the pair can be rerun as it is: not with parameters, nor with "last month" written as a date.

    In another language the words for relative time are not known, so any year that the question lacks counts.
    """
    try:
        query = check_query(item.content, dialect)
    except InvalidInput:
        return False
    question = str(item.question)
    years = {
        year for token in query.tokens if not token.text.isidentifier() for year in _YEAR_OR_DATE.findall(token.text)
    }
    if _ENGLISH.search(question) or _RELATIVE_TIME.search(question):
        goes_stale = bool(years) and bool(_RELATIVE_TIME.search(question))
    else:
        goes_stale = any(year not in question for year in years)
    return not (query.parameters or goes_stale)
