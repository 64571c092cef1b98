"""Finds where a text names rows of a result, by their stored labels."""

import re
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from calliope.agents.sql.result import Result
from calliope.runs.figures import BLANK

# A letter of a script that puts spaces around a name. Thai, kana, Han and Hangul do not.
_LETTER = r"[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
# A name this long may be inflected. A shorter one must also keep its case, or "IT" would be found in "it".
INFLECTED_FROM = 4
SENTENCE_END = re.compile(r"[.!?](?=\s|$)|[;\n。；！？]")


@dataclass(frozen=True)
class Mention:
    label: str
    start: int
    end: int
    column: str
    rows: frozenset[int]


def mentions_in(text: str, result: Result) -> list[Mention]:
    """In the text's order. Of two labels at one place, such as "York" and "New York", the longer counts."""
    lower = text.lower()
    # A small number, such as a month's or an id, cannot be told from a figure.
    present = [
        (label, name)
        for name, column in result.labels.items()
        for label in column.unique()
        if label.lower() in lower and re.search(r"[^\W\d]|\d{4}", label)
    ]
    found: list[Mention] = []
    for label, name in sorted(present, key=lambda each: -len(each[0])):
        rows = frozenset(np.flatnonzero(result.labels[name] == label).tolist())
        for match in re.finditer(_pattern(label), text):
            found.append(Mention(label, *match.span(), name, rows))
            text = blanked(text, found[-1:])
    return sorted(found, key=lambda mention: mention.start)


def blanked(text: str, mentions: list[Mention]) -> str:
    """The text without these labels, whose digits and full stops are not the text's own."""
    for mention in mentions:
        text = text[: mention.start] + BLANK * (mention.end - mention.start) + text[mention.end :]
    return text


def sentences(text: str) -> list[range]:
    """The places of each sentence."""
    ends = [0, *(found.end() for found in SENTENCE_END.finditer(text)), len(text)]
    return [range(start, end) for start, end in pairwise(ends)]


def rows_named(mentions: list[Mention]) -> frozenset[int]:
    """Labels of one column name the rows of either, and labels of two columns the rows that have both."""
    by_column: dict[str, frozenset[int]] = {}
    for mention in mentions:
        by_column[mention.column] = by_column.get(mention.column, frozenset()) | mention.rows
    either = frozenset().union(*by_column.values())
    return either.intersection(*by_column.values()) or either


def _pattern(label: str) -> str:
    name = re.escape(label)
    if len(label) >= INFLECTED_FROM or (len(label) > 2 and not label.isupper()):
        name = f"(?i:{name})"
    if len(label) >= INFLECTED_FROM and label[-1].isalpha():
        name += f"(?:(?![A-Z\\d]){_LETTER}){{0,2}}"
    before = rf"(?<!{_LETTER})(?<!\d[.,])" if re.match(_LETTER, label[0]) else ""
    after = rf"(?!{_LETTER}|(?<=\d)[.,]\d)" if re.match(_LETTER, label[-1]) else ""
    return before + name + after
