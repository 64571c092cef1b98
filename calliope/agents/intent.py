"""What can be told from a message's words, with no model call."""

import re

_CHART = re.compile(
    r"\b(plot(s|ted)?|chart(s|ed)?|graphs?|histograms?|visuali[sz](e|ation)|scatterplot|diagram)\b", re.I
)
_NO_CHART = re.compile(rf"\b(no|not|without|don['’]t)\s+(\w+\s+){{0,2}}{_CHART.pattern}", re.I)


def asks_for_chart(message: str) -> bool:
    return bool(_CHART.search(message)) and not _NO_CHART.search(message)
