"""Finds the stored values that a question names, even with a slip of the keys."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice, zip_longest

from pydantic import BaseModel, Field

from calliope.sql.profiles.profile import TableProfile
from calliope.sql.profiles.typed import Word, key_of, slips_of, words_in
from calliope.sql.words import search_terms

LONGEST_PHRASE = 8
MOST_MATCHES = 8
MOST_BEGUN = 2
LONGEST_CODE = 3

Key = tuple[str, ...]


class CellValue(BaseModel):
    table: str
    column: str
    value: str
    words: str = Field("", description="The question's words that matched, as they were typed.")
    is_mistyped: bool = Field(False, description="Whether they match only but for one letter.")


class TableValues:
    """One table's texts, by their words."""

    def __init__(self, name: str, profile: TableProfile) -> None:
        self.name, self.profile = name, profile
        self.by_key: dict[Key, list[tuple[str, str]]] = {}  # to column and value
        self.by_first_word: dict[str, list[tuple[str, str]]] = {}
        for column, found in profile.columns.items():
            # A question that has a word of the column's own name means the column.
            own = set(key_of(column)) | set(search_terms(column))
            for value in () if found.json_keys or (found.holds_dates and found.minimum) else found.values:
                key = key_of(value) if isinstance(value, str) else ()
                if any((len(word) > 1 or not word.isascii()) and not word.isdigit() for word in set(key) - own):
                    self.by_key.setdefault(key, []).append((column, str(value)))
                    if len(key) > 1 and len(begun := self.by_first_word.setdefault(key[0], [])) < MOST_BEGUN:
                        begun.append((column, str(value)))
        self.vocabulary = set(chain.from_iterable(self.by_key))


@dataclass(frozen=True)
class _Phrase:
    words: Sequence[Word]
    text: str  # as it was typed
    is_mistyped: bool = False

    def found(self, table: TableValues, column: str, value: str) -> CellValue:
        return CellValue(table=table.name, column=column, value=value, words=self.text, is_mistyped=self.is_mistyped)


def mentioned(question: str, tables: Sequence[TableValues], schema_words: Collection[str]) -> list[CellValue]:
    """Longest first, and for each value the first of `tables` first. Each value gets one place before any gets two."""
    asked = words_in(question)
    groups = _matches(_phrases(question), tables)
    covered = {word.start for phrase, _ in groups for word in phrase.words}
    mistyped = _matches(_mended_phrases(question, tables, schema_words), tables)
    # Words that are one letter from two values mean neither.
    groups += [each for each in mistyped if sum(other.words == each[0].words for other, _ in mistyped) == 1]
    found = [places for _, places in sorted(groups, key=lambda group: -len(group[0].words))]
    for word in {word.key: word for word in asked if word.is_name and word.start not in covered}.values():
        begun = ((table, *place) for table in tables for place in table.by_first_word.get(word.key, ()))
        if len(word.text) >= LONGEST_CODE:
            found.append([_Phrase([word], word.text).found(*each) for each in islice(begun, MOST_BEGUN)])
    kept = set(islice((id(each) for turn in zip_longest(*found) for each in turn if each), MOST_MATCHES))
    return [each for places in found for each in places if id(each) in kept]


def _matches(phrases: dict[Key, list[_Phrase]], tables: Sequence[TableValues]) -> list[tuple[_Phrase, list[CellValue]]]:
    found: dict[Key, tuple[_Phrase, list[CellValue]]] = {}
    for table in tables:
        for key in table.by_key.keys() & phrases.keys():
            for column, value in table.by_key[key]:
                if phrase := next((each for each in phrases[key] if _may_mean(each, value)), None):
                    found.setdefault(key, (phrase, []))[1].append(phrase.found(table, column, value))
    return [found[key] for key in phrases if key in found]


def _may_mean(phrase: _Phrase, value: str) -> bool:
    """Most short codes are a word in some language, so one counts only where the question sets it apart."""
    code = value.strip()
    is_short = re.fullmatch(r"[^\W\d_]+", code) and len(code) <= (LONGEST_CODE if code.isupper() else 2)
    if search_terms(value) and not (is_short and code.lower() != code.upper()):
        return True
    first = phrase.words[0]
    return all(word.is_set_apart for word in phrase.words) or (first.is_name and phrase.text == code)


@lru_cache(maxsize=16)
def _phrases(question: str) -> dict[Key, list[_Phrase]]:
    """A question's runs of words. Cached, as every datasource needs them."""
    phrases: dict[Key, list[_Phrase]] = {}
    for run in _runs(words_in(question)):
        start, end = run[0].start, run[-1].end
        if "_" not in (question[start - 1 : start], question[end : end + 1]):  # A part of A_1_2 is not the code A_1.
            phrases.setdefault(tuple(word.key for word in run), []).append(_Phrase(run, question[start:end]))
    return phrases


def _mended_phrases(
    question: str, tables: Sequence[TableValues], schema_words: Collection[str]
) -> dict[Key, list[_Phrase]]:
    """The runs of words with one of them mended. A word that the data or the schema has is no slip."""
    asked = words_in(question)
    unknown = [w for w in asked if w.key not in schema_words and not any(w.key in t.vocabulary for t in tables)]
    mended = {word: {each for table in tables for each in table.vocabulary & slips_of(word.key)} for word in unknown}
    phrases: dict[Key, list[_Phrase]] = {}
    for run in _runs(asked) if any(mended.values()) else ():
        for word in run:
            has_company = any(len(other.key) > LONGEST_CODE for other in run if other is not word)
            for meant in sorted(mended.get(word, ())):
                if word.may_be_slip_for(meant, has_company=has_company):
                    phrase = _Phrase(run, question[run[0].start : run[-1].end], is_mistyped=True)
                    phrases.setdefault(tuple(meant if each is word else each.key for each in run), []).append(phrase)
    return phrases


def _runs(asked: Sequence[Word]) -> Iterator[Sequence[Word]]:
    for length in range(LONGEST_PHRASE, 0, -1):
        yield from (asked[start : start + length] for start in range(len(asked) - length + 1))
