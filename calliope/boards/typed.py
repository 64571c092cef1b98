"""Finds what a model typed into a query or a cell from results that it had seen. A refresh cannot renew that."""

import ast
import re
from typing import Any

from sqlglot import exp

from calliope.agents.codeact.cells import nodes_of
from calliope.core.numbers import numbers_in
from calliope.runs.figures import is_verified, may_be_a_year, only_figures, values_in

LEAST_DIGITS = 3  # A shorter number is too often in a result by chance.
LEAST_WORDS = 3
_CONSTANTS = {"1.96", "0.975", "97.5", "255", "256", "365", "365.25", "366", "1024", "1440", "86400"}


def typed_figures(text: str, seen: str, said: str, least_digits: int = LEAST_DIGITS) -> list[str]:
    """The numbers in the text that are in the results `seen`, and that the user never `said`."""
    text, known, given = only_figures(text), values_in(seen), values_in(said)
    numbers = (
        number
        for number in numbers_in(text)
        if len(re.sub(r"\D", "", number.text).strip("0")) >= least_digits and number.text not in _CONSTANTS
        if not may_be_a_year(number, text)
    )
    typed = (each for each in numbers if is_verified(each, text, known) and not is_verified(each, text, given))
    return list(dict.fromkeys(each.text for each in typed))


def reckoned_with(query: exp.Expr) -> set[str]:
    """The numbers of a query, less those that pick rows by an id or limit them. Such a one is as it should be."""
    picking = (exp.EQ, exp.NEQ, exp.In, exp.Limit, exp.Offset)
    return {
        each.name for each in query.find_all(exp.Literal) if each.is_number and not isinstance(each.parent, picking)
    }


class Remarks:
    """The sentences that a cell holds as they are, such as "South leads by far". They may no longer be true."""

    def __init__(self, code: str) -> None:
        texts = (
            node.value for node in nodes_of(code) if isinstance(node, ast.Constant) and isinstance(node.value, str)
        )
        lines = (line.strip() for text in texts for line in (text, *text.splitlines()))
        self._sentences = {line for line in lines if len(line.split()) >= LEAST_WORDS and not line.endswith(":")}

    def out_of_text(self, text: str) -> str:
        return "".join(line for line in text.splitlines(keepends=True) if line.strip() not in self._sentences)

    def out_of_figure(self, figure: dict[str, Any]) -> dict[str, Any]:
        layout = dict(figure.get("layout", {}))
        if self._holds(layout.get("title")):
            del layout["title"]
        if annotations := layout.get("annotations"):
            layout["annotations"] = [each for each in annotations if not self._holds(each)]
        return figure | {"layout": layout}

    def _holds(self, label: object) -> bool:
        return str(label.get("text") if isinstance(label, dict) else label).strip() in self._sentences
