"""Finds the stored values that someone may have meant by one that is not stored."""

import re
from collections import Counter
from collections.abc import Iterable
from difflib import SequenceMatcher

from calliope.sql.words import search_terms, words

MOST_NEAREST = 5
LEAST_LIKENESS = 0.76  # of two texts, by difflib's ratio
WITHIN_OF_BEST = 0.15
LONGEST_ABBREVIATION = 4
# A word that more values than this have, such as "Street", says nothing of which one is meant.
MOST_WITH_A_TELLING_WORD = 10


def nearest(sought: str, stored: Iterable[str]) -> list[str]:
    """The best few, best first. Empty if nothing is near."""
    split = {value: words(value) for value in stored}
    wanted = words(sought)
    counts = Counter(word for each in split.values() for word in set(each))
    telling = {word for word in search_terms(sought) if len(word) > 2 and counts[word] <= MOST_WITH_A_TELLING_WORD}
    matcher = SequenceMatcher(b="".join(wanted), autojunk=False)

    def score(value: str) -> float:
        matcher.set_seq1("".join(split[value]))
        may_be_alike = matcher.real_quick_ratio() >= LEAST_LIKENESS and matcher.quick_ratio() >= LEAST_LIKENESS
        likeness = ratio if may_be_alike and (ratio := matcher.ratio()) >= LEAST_LIKENESS else 0
        shared = [word for word in telling if any(each.removesuffix("s") == word for each in split[value])]
        sharing = 0.5 + 0.3 * len(shared) / len(telling) if shared else 0
        return max(likeness, sharing, _shortening(wanted, split[value]), _shortening(split[value], wanted))

    scores = {value: score(value) for value in split if wanted and split[value]}
    least = max(max(scores.values(), default=0) - WITHIN_OF_BEST, 0.01)
    near = [value for value in scores if scores[value] >= least]
    return sorted(near, key=lambda value: (-scores[value], len(value), value))[:MOST_NEAREST]


def _shortening(short: list[str], long: list[str]) -> float:
    """How well the first words stand for the second: as a part, a beginning, initials or an abbreviation."""
    letters, whole = "".join(short), "".join(long)
    if set(short) <= set(long) and (len(letters) > 1 or not letters.isascii()):
        return 0.9
    if letters[0] != whole[0]:
        return 0.7 if len(letters) > LONGEST_ABBREVIATION and letters in whole else 0
    for initials in {"".join(word[0] for word in each) for each in (long, search_terms(" ".join(long)))}:
        if len(initials) > 1 and initials in (letters, letters[:-1]):
            return 0.85
    if whole.startswith(letters):
        return 0.8
    is_abbreviation = len(letters) <= LONGEST_ABBREVIATION and letters.isalpha()
    return 0.6 if is_abbreviation and re.match(".*?".join(letters), whole) else 0
