"""Signs that a question asks for something else than the metric that it names, though every word has its place."""

import re

from calliope.knowledge.asking.figures import Figure
from calliope.knowledge.asking.wording import HIGHEST, LOWEST, Wording, content_of
from calliope.knowledge.metrics.layer import MetricLayer
from calliope.sql.words import readable, words

_MONEY = re.compile(
    r"\b(amount|amt|price|revenue|sale|income|cost|fee|fare|spend|money|value|cent|usd|dollar|eur|euro|gbp)\b"
)
_BY_SIZE = ("largest", "biggest", "smallest")


def asks_to_count(wording: Wording) -> bool:
    return bool(wording.where(["many", "number", "count"]))


def asks_for_another_figure(wording: Wording, figure: Figure, layer: MetricLayer, *, is_compared: bool) -> bool:
    """`wording` is the question with only the figure's words taken."""
    is_an_amount = bool(wording.where(["value", "amount", *([] if is_compared else ["much"])]))
    is_a_share = "%" in wording.text and not (is_compared and not re.search(r"%\s*of\b", wording.text))
    return (
        (is_an_amount and all(map(layer.is_a_count, figure.metrics)))  # "the value of the orders"
        or (asks_to_count(wording) and all(_is_money(name, layer) for name in figure.metrics))  # "how many refunds"
        or (is_a_share and (bool(re.search(r"\d\s*%", wording.text)) or all(map(layer.is_a_total, figure.metrics))))
    )


def _is_money(name: str, layer: MetricLayer) -> bool:
    metric = layer.metrics[name]
    is_of_money = _MONEY.search(" ".join(content_of(readable(f"{name} {metric.expression}"))))
    return bool(is_of_money) and not layer.is_a_count(name)


def ranks_single_rows(wording: Wording, figure: Figure, layer: MetricLayer) -> bool:
    """ "The largest order" is one order, and not the most orders."""
    rank, last = wording.key(min(figure.words) - 1), max(figure.words)
    is_one_of_them = f"{wording.words[last].text.casefold()}s" in words(readable(figure.metrics[0]))
    is_of_rows = (rank in _BY_SIZE and layer.is_a_count(figure.metrics[0])) or (
        is_one_of_them and rank in HIGHEST | LOWEST
    )
    return is_of_rows and wording.key(last + 1) not in ("count", "number", "total")
