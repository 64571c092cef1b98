"""Tells when two texts cannot both hold. It goes by their words alone, so it misses what is put very differently."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from calliope.core.currencies import currencies_in
from calliope.sql.words import search_terms, stems, words

SHORTEST_RULE_WORDS = 2
_SENTENCE_END = re.compile(r"(?<=[.!?;])\s+(?=\D)|(?<=[。；])|\n\s*(?:\n|[-*#|]+ )")
_TOKEN = re.compile(r"(?<!\w)(?:'[^']*'|\"[^\"]*\"|`[^`]*`)(?!\w)|\d+(?:[.,:-]\d+)*|[^\W\d]\w*|[$€£¥]")
_NUMBER = re.compile(r"(?<![\w.])\d+(?:[.,]\d+)*")
_NEGATIONS = set(
    words("not no never without nicht nie kein keine ohne pas jamais sans nunca sin não sem non niet geen не 不")
)
_OPPOSITES = {"exclud": "includ", "ausges": "einges"}
_DEFINING = re.compile(
    r"\*\*(?P<bold>[^*]{2,40})\*\*[^.]{0,20}?(?::|=| (?:is|are|means?) )"
    r"|^(?P<plain>[^:=.*]{2,40}?)(?: =| means| is defined as| refers to| is (?:the|an?|one)) "
)


@dataclass(frozen=True)
class Sentence:
    text: str
    terms: tuple[str, ...]  # without its negations
    values: tuple[int, ...]  # the places of the terms that are numbers, codes, names or currencies
    is_negated: bool

    @classmethod
    def of(cls, text: str) -> Self:
        terms, values, negations = list[str](), list[int](), 0
        for place, token in enumerate(_TOKEN.findall(re.sub(r"(?i)n['’]t\b", " not", text))):
            if not token[0].isalpha() or (place and token[0].isupper()) or currencies_in(token):
                values.append(len(terms))
                terms.append(min(currencies_in(token), default=token.strip("'\"`").replace(",", "").casefold()))
                continue
            for word in search_terms(token) if words(token)[0] not in _NEGATIONS else [""]:
                negations += not word or word[:6] in _OPPOSITES
                terms += [_OPPOSITES.get(word[:6], word[:6])] if word and word != "always" else []
        return cls(" ".join(text.split()), tuple(terms), tuple(values), negations % 2 == 1)

    def claims(self) -> Iterator[tuple[object, object]]:
        """Each open point, with what this says of it. Two sentences that settle one point differently clash."""
        if len(self.terms) >= SHORTEST_RULE_WORDS:
            yield self.terms, self.is_negated
            # A value at the start, as in "Store 12 is shut", only tells which thing is meant.
            for place in (each for each in self.values if each >= SHORTEST_RULE_WORDS or each == len(self.terms) - 1):
                if not self.is_negated:
                    yield (self.terms[:place], self.terms[place + 1 :]), self.terms[place]


def sentences(text: str) -> list[Sentence]:
    return [Sentence.of(each) for each in _SENTENCE_END.split(text) if each.strip()]


def defined_term(sentence: str) -> tuple[tuple[str, ...], str] | None:
    """The term that a sentence defines, and its definition."""
    if not (found := _DEFINING.search(sentence)):
        return None
    return tuple(search_terms(found["bold"] or found["plain"])), sentence[found.end() :]


def differ_in_a_fact(one: str, other: str) -> bool:
    """Whether each gives a number or a currency that the other does not, or one denies what the other says."""
    facts = [(set(_NUMBER.findall(text.replace(",", ""))), currencies_in(text)) for text in (one, other)]
    if any(mine - theirs and theirs - mine for mine, theirs in zip(*facts, strict=True)):
        return True
    claimed = dict(claim for each in sentences(one) for claim in each.claims())
    return any(claimed.get(point, said) != said for each in sentences(other) for point, said in each.claims())


def say_different_things(one: str, other: str) -> bool:
    """Whether two texts on one subject differ in a fact, or each has words of its own and they share few."""
    mine, theirs = stems(one), stems(other)
    return differ_in_a_fact(one, other) or 2 * len(mine & theirs) <= min(len(mine), len(theirs))
