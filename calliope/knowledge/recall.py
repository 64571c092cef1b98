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


def why_only_an_example(item: TrainingItem, dialect: str) -> str | None:
    """Why the pair cannot be rerun as it is, as with parameters, or "last month" written as a date. None if it can.

    In another language the words for relative time are not known, so any year that the question lacks counts.
    """
    try:
        query = check_query(item.content, dialect)
    except InvalidInput:
        return "its SQL is not one query that only reads"
    question = str(item.question)
    years = {
        year for token in query.tokens if not token.text.isidentifier() for year in _YEAR_OR_DATE.findall(token.text)
    }
    if query.parameters:
        return "its SQL has parameters"
    if years and (moving := _RELATIVE_TIME.search(question)):
        return f'"{moving[0]}" moves with time, and the dates in the SQL are fixed'
    if (unnamed := sorted(year for year in years if year not in question)) and not _ENGLISH.search(question):
        return f"the SQL fixes the year {unnamed[0]}, which the question does not name"
    return None
