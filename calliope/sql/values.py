"""A sample of each table's short text values, so that the model can spell a filter as the database does."""

import logging
import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from pydantic import BaseModel
from sqlglot import exp

from calliope.core.cancel import CancelToken
from calliope.core.errors import CalliopeError
from calliope.sql.dialects import traits_of
from calliope.sql.engines.base import Datasource
from calliope.sql.schema import ColumnSchema, TableSchema
from calliope.sql.strays import stray_text
from calliope.sql.words import search_terms, singular, words

log = logging.getLogger(__name__)

SAMPLED_ROWS = 10_000
SAMPLE_SECONDS = 5
MOST_VALUES_IN_A_COLUMN = 3000
MOST_VALUES = 500_000
LONGEST_VALUE = 60
LONGEST_PHRASE = 8
LONGEST_QUESTION = 2000
MOST_MATCHES = 8
# A column with this many values or fewer is shown with all of them, and one of dates or codes with one.
FEW_VALUES = 5
LONGEST_EXAMPLE = 25

_NOT_TEXT = re.compile(r"int|real|floa|doub|\bnum|dec|bool|blob|binary|bytea|json|bit|\[|array|struct|map|uuid", re.I)
_TIME = re.compile(r"date|time|year", re.I)

Place = tuple[str, str, str]  # table, column, value


class CellValue(BaseModel):
    table: str
    column: str
    value: str


@dataclass(frozen=True)
class Sample:
    values: list[Any]  # each once
    is_complete: bool  # whether the column held no others, when it was read


class ValueIndex:
    def __init__(self, source: Datasource, tables: list[TableSchema], stopping: Callable[[], bool]) -> None:
        self.tables = tables
        self.made_at = time.monotonic()
        self.samples: dict[tuple[str, str], Sample] = {}  # of text columns, by table and column
        self.stray_text: dict[tuple[str, str], bool] = {}  # of the other columns
        self._by_phrase: dict[tuple[str, ...], list[Place]] = {}
        self._by_first_word: dict[str, list[Place]] = {}
        self._examples: dict[tuple[str, str], str] = {}
        self._illustrated: dict[str, TableSchema] = {}
        # A view can be slow to read, and its values are in the tables.
        sampled = [table for table in tables if table.kind == "table"]
        for table in sampled if source.privacy.shows_samples else ():
            if stopping():
                return
            others = [column.name for column in table.columns if not holds_text(table, column.name)]
            self.stray_text |= stray_text(source, table, others)
            columns, is_whole = _sample(source, table)
            for column, found in columns.items():
                counts = Counter({value: count for value, count in found.items() if 0 < len(value) <= LONGEST_VALUE})
                room = min(MOST_VALUES_IN_A_COLUMN, MOST_VALUES // (len(sampled) * len(columns)) + FEW_VALUES)
                is_complete = is_whole and len(found) <= room and max(map(len, found), default=0) <= LONGEST_VALUE
                self.samples[table.name, column] = Sample([each for each, _ in found.most_common(room)], is_complete)
                for value, _ in counts.most_common(room):
                    self._add((table.name, column, value))
                self._examples[table.name, column] = _examples(counts)

    def mentioned_in(self, question: str) -> list[CellValue]:
        """Finds the values that a question names, longest first. A capitalised word also finds those it begins."""
        phrases, names = _phrases(question)
        found = [place for phrase in phrases for place in self._by_phrase.get(phrase, ())]
        covered = {word for _, _, value in found for word in _key(value)}
        found += [place for name in names if name not in covered for place in self._by_first_word.get(name, ())]
        return [CellValue(table=table, column=column, value=value) for table, column, value in found[:MOST_MATCHES]]

    def alike(self, table: str, column: str, value: str) -> list[str]:
        """The sampled values of that column that have the same words."""
        return [place[2] for place in self._by_phrase.get(_key(value), ()) if place[:2] == (table, column)]

    def illustrate(self, table: TableSchema) -> TableSchema:
        """Returns the table with example values in the comments of its columns."""

        def illustrated(column: ColumnSchema) -> ColumnSchema:
            comment = " ".join(filter(None, [column.comment, self._examples.get((table.name, column.name))]))
            return column.model_copy(update={"comment": comment or None})

        if table.ddl not in self._illustrated:
            self._illustrated[table.ddl] = table.changed(columns=list(map(illustrated, table.columns)))
        return self._illustrated[table.ddl]

    def _add(self, place: Place) -> None:
        _, column, value = place
        # A question that has a word of the column's own name means the column.
        terms = set(search_terms(value)) - set(search_terms(column))
        if any(len(term) > 1 or not term.isascii() for term in terms if not term.isdigit()):
            key = _key(value)
            self._by_phrase.setdefault(key, []).append(place)
            if len(key) > 1 and len(starting := self._by_first_word.setdefault(key[0], [])) < 2:
                starting.append(place)


def holds_text(table: TableSchema, name: str) -> bool:
    """Whether a column's values are text. In SQLite dates are too, in whichever form they were written."""
    kind = column.type if (column := table.column(name)) else ""
    return not _NOT_TEXT.search(kind) and (traits_of(table.dialect).dates_are_text or not _TIME.search(kind))


def holds_integers(table: TableSchema, name: str) -> bool:
    return bool((column := table.column(name)) and re.match(r"[a-z]*int(eger)?\b(?<!point)", column.type, re.I))


def _key(text: str) -> tuple[str, ...]:
    """A text's words, in the singular. A short one keeps its "s", or the code 'ATS' would be found in every "at"."""
    return tuple(singular(word) if len(word) > 3 else word for word in words(text))


@lru_cache(maxsize=16)
def _phrases(question: str) -> tuple[list[tuple[str, ...]], list[str]]:
    """Returns a question's runs of words, and its capitalised words. Cached, as every datasource needs them."""
    asked = _key(question[:LONGEST_QUESTION])
    runs = (
        asked[start : start + length]
        for length in range(LONGEST_PHRASE, 0, -1)
        for start in range(len(asked) - length + 1)
    )
    capitalised = (word for word in re.findall(r"(?<![.?!] )(?<!^)\b\w{3,}", question) if word[0].isupper())
    return list(dict.fromkeys(runs)), list(dict.fromkeys(key[0] for word in capitalised if (key := _key(word))))


def _sample(source: Datasource, table: TableSchema) -> tuple[dict[str, Counter[str]], bool]:
    """Counts the text values in a table's first rows, and tells whether those are all. Long values come cut."""
    names = [column.name for column in table.columns if holds_text(table, column.name)]
    if not names:
        return {}, False
    as_text = (exp.cast(exp.column(name, quoted=True), "TEXT") for name in names)
    cut = (exp.Substring(this=text, start=exp.convert(1), length=exp.convert(LONGEST_VALUE + 1)) for text in as_text)
    select = exp.select(*cut).from_(exp.table_(table.bare_name, table.namespace, quoted=True)).limit(SAMPLED_ROWS)
    try:
        rows = source.rows(select.sql(source.dialect), CancelToken(seconds=SAMPLE_SECONDS))
    except CalliopeError as error:
        log.warning("No values were sampled from %s.%s (%s).", source.name, table.name, error.code)
        return {}, False
    return {
        name: Counter(value for value in values if isinstance(value, str))
        for name, values in zip(names, zip(*rows, strict=True), strict=False)
    }, len(rows) < SAMPLED_ROWS


def _examples(counts: Counter[str]) -> str:
    short = [value for value in counts if len(value) <= LONGEST_EXAMPLE]
    quoted = ["'" + value.replace("'", "''") + "'" for value in short[: FEW_VALUES + 1]]
    is_category = len(short) == len(counts) <= min(FEW_VALUES, counts.total() - 1)
    if is_category:
        return ", ".join(sorted(quoted))
    # An example shows how dates and codes are written. A name would only be copied into the query as a filter.
    return f"e.g. {quoted[0]}" if quoted and re.search(r"\d", quoted[0]) else ""
