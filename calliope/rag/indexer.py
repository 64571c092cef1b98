"""Keeps the value and vector indexes in step with the schemas and the training items, in the background."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from calliope.core.errors import ModelError, Unavailable
from calliope.datasources.catalog import Datasources
from calliope.models.embeddings import Embedder
from calliope.rag.corpus import Corpus
from calliope.rag.values import ValueIndex
from calliope.rag.vectors import VectorIndex
from calliope.store.training import TrainingStore

log = logging.getLogger(__name__)

RETRY_SECONDS = 60


class Indexer:
    def __init__(
        self, datasources: Datasources, training: TrainingStore, folder: Path, load_embedder: Callable[[], Embedder]
    ) -> None:
        self._datasources = datasources
        self._training = training
        self._folder = folder
        self._load_embedder = load_embedder
        self._changed = threading.Condition()
        self._latest: tuple[object, Corpus] = (None, Corpus({}, []))
        self._indexed: Corpus | None = None
        self._stopping = False
        self._vectors: VectorIndex | None = None
        self._thread = threading.Thread(target=self._work, name="indexer", daemon=True)
        self.values: dict[str, ValueIndex] = {}
        # Why retrieval is lexical only; None while embeddings work.
        self.problem: str | None = "The embedding model is loading."

    @property
    def indexing(self) -> bool:
        return self._indexed is not self._latest[1]

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        if self._thread.is_alive():
            self._thread.join(timeout=5)

    def corpus(self) -> Corpus:
        """What there is right now. Seeing a change here is what sets the background work going."""
        with self._changed:
            schemas = {}
            for datasource in self._datasources:
                with suppress(Unavailable):
                    schemas[datasource.name] = datasource.tables()
            # The latest corpus keeps its lists of tables alive, so their ids are not reused.
            version = (self._training.revision(), [id(tables) for tables in schemas.values()])
            if version != self._latest[0]:
                self._latest = (version, Corpus(schemas, self._training.active()))
                self._changed.notify_all()
            return self._latest[1]

    def catch_up(self, seconds: float) -> None:
        """Lets a small change be found by meaning as soon as the request that made it returns."""
        self.corpus()
        with self._changed:
            self._changed.wait_for(lambda: not self.indexing, seconds)

    def nearest(self, question: str, datasource: str | None, count: int) -> dict[str, float]:
        if self._vectors is None or self.problem:
            return {}
        try:
            return self._vectors.nearest(question, datasource, count)
        except Exception as error:
            self._fall_back(error)
            with self._changed:
                self._indexed = None
                self._changed.notify_all()
            return {}

    def _work(self) -> None:
        while not self._stopping:
            corpus = self._latest[1]
            try:
                corpus = self.corpus()
                self._sample_values(corpus)
                self._vectors = self._vectors or VectorIndex(self._folder, self._load_embedder())
                self._vectors.sync(corpus.by_key, lambda: self._stopping)
                self.problem = None
            except Exception as error:
                self._fall_back(error)
            with self._changed:
                self._indexed = corpus
                self._changed.notify_all()
                self._changed.wait_for(lambda: self._stopping or self.indexing, RETRY_SECONDS if self.problem else None)
        if self._vectors:
            self._vectors.close()

    def _sample_values(self, corpus: Corpus) -> None:
        for name, tables in corpus.schemas.items():
            if name not in self.values or self.values[name].tables is not tables:
                self.values[name] = ValueIndex(self._datasources.get(name), tables)

    def _fall_back(self, error: Exception) -> None:
        expected = isinstance(error, ModelError)
        problem = str(error) if expected else "The index failed; the server's log has the cause."
        if problem != self.problem:
            log.warning("Retrieval is lexical only. %s", problem, exc_info=not expected)
        self.problem = problem
