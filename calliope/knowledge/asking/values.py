"""Which stored value some words stand for."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from calliope.knowledge.asking.columns import Column
from calliope.knowledge.asking.wording import IDLE, Wording, content_of
from calliope.sql.profiles.mentions import CellValue
from calliope.sql.profiles.names import is_drawn_from
from calliope.sql.profiles.profile import SHORT_LIST, Value
from calliope.sql.profiles.typed import key_of
from calliope.sql.words import spelling_key

LONGEST_CODE = 3
MOST_ABBREVIATED = 3000
# Of two embeddings: "German" and GERMANY reach it, and no two countries do.
SAME_MEANING = 0.88

Likeness = Callable[[str, Sequence[str]], list[float]]


@dataclass(frozen=True)
class Found:
    column: Column
    value: Value


class Values:
    def __init__(self, columns: Sequence[Column], slips: Sequence[CellValue], likeness: Likeness) -> None:
        self._columns, self._slips, self._likeness = columns, slips, likeness
        self._meanings = {column: meanings_of(column) for column in columns}

    def by_spelling(self, wording: Wording, span: range) -> list[Found]:
        """What the surest way finds that finds anything."""
        ways = (self._as_stored, self._by_meaning_of_code, self._shortened)
        return next(filter(None, (list(way(wording, span)) for way in ways)), [])

    def by_likeness(self, wording: Wording, span: range) -> list[Found]:
        is_plain = len(span) <= 2 and all(at in wording.left and not wording.number(at) for at in span)
        return list(self._alike(wording.said(span).lower())) if is_plain else []

    def _as_stored(self, wording: Wording, span: range) -> Iterator[Found]:
        said = wording.said(span)
        if said.isdigit() or (len(said) <= LONGEST_CODE and not wording.words[span[0]].is_set_apart):
            return
        for column in self._columns:
            alike = list[Value](column.index.alike(*column.group.origin, said) if column.index else ())
            alike += [v.value for v in self._slips if v.words == said and (v.table, v.column) == column.group.origin]
            alike += [value for value in _few(column) if spelling_key(str(value)) == spelling_key(said)]
            # The checks add a value's other spellings.
            yield from (Found(column, value) for value in alike[:1])

    def _by_meaning_of_code(self, wording: Wording, span: range) -> Iterator[Found]:
        said = wording.content(span)
        for column, meanings in self._meanings.items():
            for value, meaning in meanings.items():
                if said == (whole := content_of(meaning)) or (said == key_of(str(value)) and set(said) <= set(whole)):
                    yield Found(column, value)

    def _shortened(self, wording: Wording, span: range) -> Iterator[Found]:
        """A name that is stored in short, as 'ALPINE WP JKT' is, or one that is typed as its initials."""
        said = wording.content(span)
        for column in self._columns:
            for value in (each for each in column.profile.values[:MOST_ABBREVIATED] if isinstance(each, str)):
                if value[:1].casefold() == "".join(said)[:1] and len(stored := content_of(value)) > 1:
                    is_short = len(stored) == len(said) and any(map(str.__eq__, stored, said))
                    is_short = is_short and all(map(_is_short_for, stored, said))
                    if is_short or wording.said(span) == "".join(word[0] for word in stored).upper():
                        yield Found(column, value)

    def _alike(self, said: str) -> Iterator[Found]:
        for column, meanings in self._meanings.items():
            names = {value: meanings.get(value, str(value)).lower() for value in _few(column)}
            names = {value: name for value, name in names.items() if len(name) > LONGEST_CODE and name not in IDLE}
            scores = self._likeness(said, list(names.values()))
            if len(alike := [value for value, s in zip(names, scores, strict=True) if s >= SAME_MEANING]) == 1:
                yield Found(column, alike[0])


def meanings_of(column: Column) -> dict[Value, str]:
    """What its description says that each code stands for, as in "W web, S = shop" or "web (W)"."""
    found: dict[Value, str] = {}
    for value in _few(column):
        code = rf"['\"`]?{re.escape(str(value))}['\"`]?"
        before = rf"(?:^|[,;.:(|/\n])\s*{code}(?:\s*(?:[=:–-]|->|means|for|is)\s+|\s*[=:]|\s+)([^\W\d][^,;.()|/\n]*)"
        if said := re.search(before, column.description) or re.search(rf"([^,;.:()]+)\({code}\)", column.description):
            found[value] = said[1].strip()
    return found


def _few(column: Column) -> list[Value]:
    return column.profile.values if len(column.profile.values) <= SHORT_LIST else []


def _is_short_for(stored: str, said: str) -> bool:
    return stored == said or (stored.isalpha() and len(stored) > 1 and is_drawn_from(stored, said))
