"""Everything that can be retrieved, as of one moment, and lexical search over it."""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass

import bm25s

from calliope.datasources.schema import TableSchema
from calliope.rag.words import search_terms
from calliope.store.training import Item

# bm25s sets its own logger to DEBUG.
logging.getLogger("bm25s").setLevel(logging.WARNING)


@dataclass(frozen=True, eq=False)
class Entry:
    key: str  # changes whenever the text does, so a stale vector can never be taken for it
    datasource: str | None
    text: str
    source: TableSchema | Item


class Corpus:
    def __init__(self, schemas: Mapping[str, list[TableSchema]], items: list[Item]) -> None:
        self.schemas = schemas
        self.entries = [_table_entry(name, table) for name, tables in schemas.items() for table in tables]
        self.entries += map(_item_entry, items)
        self.by_key = {entry.key: entry for entry in self.entries}
        self._lexical = bm25s.BM25()
        if self.entries:
            terms = [search_terms(entry.text) or ["_"] for entry in self.entries]
            self._lexical.index(terms, show_progress=False)

    def sharing_words(self, question: str) -> list[Entry]:
        """Best first."""
        terms = search_terms(question)
        if not terms or not self.entries:
            return []
        scores = self._lexical.get_scores(terms)
        return [self.entries[index] for index in (-scores).argsort(kind="stable") if scores[index] > 0]


def _table_entry(datasource: str, table: TableSchema) -> Entry:
    text = f"{table.name}: {', '.join(column.name for column in table.columns)}"
    return _entry(datasource, datasource, text, table)


def _item_entry(item: Item) -> Entry:
    text = f"{item.name}: {item.description or item.content}" if item.name else item.question or item.content
    return _entry(f"{item.datasource} {item.id}", item.datasource, text, item)


def _entry(identity: str, datasource: str | None, text: str, source: TableSchema | Item) -> Entry:
    return Entry(hashlib.sha256(f"{identity}\n{text}".encode()).hexdigest()[:32], datasource, text, source)
