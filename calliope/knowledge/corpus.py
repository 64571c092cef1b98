"""Everything that can be retrieved, as of one moment."""

import hashlib
import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass

import bm25s

from calliope.core.training import TrainingItem, phrase
from calliope.knowledge.habits import Habits
from calliope.knowledge.kinds import KINDS
from calliope.knowledge.metrics.fragments import refusal
from calliope.knowledge.metrics.from_queries import SavedMetrics
from calliope.knowledge.metrics.layer import MetricLayer
from calliope.knowledge.trained_schema import described_tables, trained_schema
from calliope.knowledge.vocabulary import Vocabulary
from calliope.sql.engines.base import Datasource
from calliope.sql.profiles.joins import with_inferred_joins
from calliope.sql.schema import ForeignKey, TableSchema, with_sound_keys
from calliope.sql.scopes import Schema
from calliope.sql.words import readable, search_terms

# bm25s sets its own logger to DEBUG.
logging.getLogger("bm25s").setLevel(logging.WARNING)


@dataclass(frozen=True, eq=False)
class Entry:
    """A text to embed and search: a table, a datasource's overview or a training item."""

    key: str  # changes whenever the text does, so a stale vector can never be taken for it
    datasource: str | None
    kind: str  # "schema" or "item"
    text: str

    @classmethod
    def of(cls, identity: str, datasource: str | None, kind: str, text: str) -> "Entry":
        return cls(
            hashlib.sha256(f"{datasource}\n{identity}\n{text}".encode()).hexdigest()[:32], datasource, kind, text
        )


class Corpus:
    def __init__(
        self,
        live: Mapping[Datasource, list[TableSchema]],
        items: list[TrainingItem],
        joins: Mapping[str, Mapping[str, list[ForeignKey]]],
        from_files: Collection[str] = (),
    ) -> None:
        """`joins` are the inferred ones, by datasource and table."""
        self.live = live
        self.items = items
        self._joins, self._from_files = joins, from_files
        self.schemas: dict[str, Schema] = {}
        self.habits: dict[str, Habits] = {}
        self.vocabularies: dict[str, Vocabulary] = {}
        self.described: dict[str, set[str]] = {}  # by datasource, the tables that a trained description is about
        self._layers: dict[tuple[Datasource, Schema, frozenset[str]], MetricLayer] = {}
        self._narrowed: dict[tuple[str, frozenset[str]], Schema] = {}
        self.overviews: dict[str, Entry] = {}
        self.tables: dict[tuple[str, str], Entry] = {}
        for source, tables in live.items():
            own = [item for item in items if item.datasource in (source.name, None)]
            schema = with_inferred_joins(trained_schema(tables, own, source.dialect), joins[source.name])
            self.schemas[source.name] = schema
            self.habits[source.name] = Habits(own, schema, source.dialect, from_files)
            self.vocabularies[source.name] = Vocabulary(schema, own)
            self.described[source.name] = described_tables(own, schema)
            about = readable(f"{source.name}: {source.description} {', '.join(schema.tables)}")
            self.overviews[source.name] = Entry.of("", source.name, "schema", about)
            for table in schema.tables.values():
                self.tables[source.name, table.name] = Entry.of(table.name, source.name, "schema", _describe(table))

        self.retrieved = {_entry_for(item): item for item in items if KINDS[item.kind].most_retrieved}
        entries = (*self.overviews.values(), *self.tables.values(), *self.retrieved)
        self.by_key = {entry.key: entry for entry in entries}
        self.by_question: dict[str, list[TrainingItem]] = {}
        for item in items:
            if item.question:
                self.by_question.setdefault(phrase(item.question), []).append(item)
        self._ordered = list(self.retrieved)
        self._lexical = bm25s.BM25()
        if self._ordered:
            self._lexical.index([search_terms(entry.text) or ["_"] for entry in self._ordered], show_progress=False)

    def without(self, ids: Collection[str]) -> "Corpus":
        return Corpus(self.live, [item for item in self.items if item.id not in ids], self._joins, self._from_files)

    def items_sharing_words(self, question: str) -> list[Entry]:
        """The items that share words with the question, best first."""
        terms = search_terms(question)
        if not terms or not self._ordered:
            return []
        scores = self._lexical.get_scores(terms)
        return [self._ordered[index] for index in (-scores).argsort(kind="stable") if scores[index] > 0]

    def schema(self, source: Datasource) -> Schema:
        """The datasource's, less what its row filters close."""
        whole, closed = self.schemas[source.name], frozenset(source.closed_tables())
        if closed and (source.name, closed) not in self._narrowed:
            left = [table for name, table in whole.tables.items() if name not in closed]
            self._narrowed[source.name, closed] = Schema(with_sound_keys(left))
        return self._narrowed[source.name, closed] if closed else whole

    def metrics(self, source: Datasource, broken: Mapping[str, str]) -> MetricLayer:
        """The datasource's metrics. `broken` has, by id, why an item no longer fits."""
        left_out, schema = frozenset(broken), self.schema(source)
        # A layer reads rows through its source, so each set of row filters has its own.
        if (key := (source, schema, left_out)) not in self._layers:
            own = [item for item in self.items if item.datasource in (source.name, None)]
            items = [item for item in own if item.id not in left_out]
            saved = SavedMetrics(self.habits[source.name], left_out)
            layer = MetricLayer.of(source, schema, items, saved)
            layer.problems |= {str(i.name): refusal(broken[i.id]) for i in own if i.kind == "metric" and i.id in broken}
            self._layers[key] = layer
        return self._layers[key]


def _describe(table: TableSchema) -> str:
    comments = " ".join(filter(None, [table.comment, *(column.comment for column in table.columns)]))
    return f"{readable(table.name)}: {', '.join(readable(column.name) for column in table.columns)} {comments}".strip()


def _entry_for(item: TrainingItem) -> Entry:
    text = f"{item.name}: {item.description or item.content}" if item.name else item.question or item.content
    return Entry.of(item.id, item.datasource, "item", text)
