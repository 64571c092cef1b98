"""Chooses what the model is shown for a question."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from calliope.datasources.base import Datasource
from calliope.datasources.catalog import Datasources
from calliope.datasources.schema import TableSchema
from calliope.models.gateway import estimate_tokens
from calliope.rag.corpus import Corpus, Entry
from calliope.rag.indexer import Indexer
from calliope.rag.values import CellValue
from calliope.rag.words import search_terms
from calliope.store.training import Item, ItemKind

NEAREST = 100
# Below this, MiniLM's neighbours are about something else.
LEAST_SIMILARITY = 0.35
RANK_DAMPING = 10
# A conversation keeps its datasource while that holds one of this many best matches.
STAY_WITHIN = 3
MOST_ITEMS: dict[ItemKind, int] = {"ddl": 3, "documentation": 3, "definition": 3, "sql": 2}
# Shares of the prompt budget. The rest is for the instructions, the history and a result.
SCHEMA_SHARE = 0.5
ITEM_SHARE = 0.25

_DEFINED_TERM = re.compile(r"(.{1,40}?) (is (the|an?|one|defined as)|means|refers to) ")


@dataclass(frozen=True)
class Retrieved:
    datasource: Datasource
    ranked_tables: list[TableSchema]  # best first
    tables_left_out: int
    values: list[CellValue]
    always: list[Item]
    items: list[Item]  # best first
    items_left_out: int

    @property
    def tables(self) -> list[TableSchema]:
        """In a fixed order, so that the prompt's start stays the same."""
        return sorted(self.ranked_tables, key=lambda table: table.name)


class Retriever:
    def __init__(self, datasources: Datasources, indexer: Indexer) -> None:
        self._datasources = datasources
        self._indexer = indexer

    def choose_datasource(self, question: str, current: str | None = None) -> Datasource:
        if len(self._datasources) < 2:
            return self._datasources.get(None)
        corpus = self._indexer.corpus()
        best = [entry.datasource for entry in self._rank(corpus, question, None) if entry.datasource in corpus.schemas]
        if current in self._datasources and (not best or current in best[:STAY_WITHIN]):
            return self._datasources.get(current)
        candidates = [*best, *corpus.schemas, *(datasource.name for datasource in self._datasources)]
        return self._datasources.get(candidates[0])

    def retrieve(self, question: str, datasource: Datasource, budget: int) -> Retrieved:
        tables = datasource.tables()
        corpus = self._indexer.corpus()
        schema_words = set(search_terms(" ".join(table.ddl for table in tables)))
        ranked = [
            entry.source
            for entry, similarity in self._rank(corpus, question, datasource.name).items()
            if similarity >= LEAST_SIMILARITY or not _defines_another_term(entry, question, schema_words)
        ]
        index = self._indexer.values.get(datasource.name)
        values = index.mentioned_in(question) if index else []

        wanted = [value.table for value in values] + [each.name for each in ranked if isinstance(each, TableSchema)]
        trained = [entry.source for entry in corpus.entries if entry.datasource in (datasource.name, None)]
        always = [each for each in trained if isinstance(each, Item) and each.always]
        budget -= sum(estimate_tokens(item.content) for item in always)
        shown = _fit_tables(tables, wanted, budget * SCHEMA_SHARE)
        best = _best_of_each_kind(each for each in ranked if isinstance(each, Item) and not each.always)
        items = _fit_items(best, budget * ITEM_SHARE)
        return Retrieved(datasource, shown, len(tables) - len(shown), values, always, items, len(best) - len(items))

    def _rank(self, corpus: Corpus, question: str, datasource: str | None) -> dict[Entry, float]:
        """What matches by meaning or by words, best first by reciprocal rank, with its similarity."""
        similarity = self._indexer.nearest(question, datasource, NEAREST)
        # Chroma may be behind: only keys that the record still has count.
        by_meaning = [corpus.by_key[k] for k, s in similarity.items() if s >= LEAST_SIMILARITY and k in corpus.by_key]
        by_words = [e for e in corpus.sharing_words(question) if not datasource or e.datasource in (datasource, None)]
        scores: dict[Entry, float] = {}
        for ranking in (by_meaning, by_words):
            for rank, entry in enumerate(ranking):
                scores[entry] = scores.get(entry, 0) + 1 / (RANK_DAMPING + rank)
        return {entry: similarity.get(entry.key, 0) for entry in sorted(scores, key=scores.__getitem__, reverse=True)}


def _defines_another_term(entry: Entry, question: str, schema_words: set[str]) -> bool:
    """Shared words are not enough: a definition shares column names with many questions that it would distort."""
    is_note = isinstance(entry.source, Item) and entry.source.kind == "documentation"
    opening = _DEFINED_TERM.match(entry.text) if is_note else None
    term = set(search_terms(opening[1])) - schema_words if opening else set()
    return bool(term) and term.isdisjoint(search_terms(question))


def _fit_tables(tables: list[TableSchema], wanted: list[str], room: float) -> list[TableSchema]:
    by_name = {table.name: table for table in tables}
    kept: list[TableSchema] = []
    for name in dict.fromkeys([*wanted, *by_name]):
        if name in by_name and ((size := estimate_tokens(by_name[name].ddl)) <= room or not kept):
            kept.append(by_name[name])
            room -= size
    return kept


def _best_of_each_kind(ranked: Iterable[Item]) -> list[Item]:
    taken: Counter[ItemKind] = Counter()
    best = []
    for item in ranked:
        taken[item.kind] += 1
        if taken[item.kind] <= MOST_ITEMS[item.kind]:
            best.append(item)
    return best


def _fit_items(items: list[Item], room: float) -> list[Item]:
    kept = []
    for item in items:
        if (size := estimate_tokens(f"{item.question or item.description or ''} {item.content}")) <= room:
            kept.append(item)
            room -= size
    return kept
