"""The Chroma index. It holds only keys and vectors, so it can always be thrown away and rebuilt."""

import hashlib
import logging
import shutil
from collections.abc import Callable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from calliope.core.errors import ModelError
from calliope.models.embeddings import Embedder
from calliope.rag.corpus import Entry

if TYPE_CHECKING:
    from chromadb import Collection

log = logging.getLogger(__name__)

BATCH = 128
EVERY_DATASOURCE = ""


class VectorIndex:
    def __init__(self, folder: Path, embedder: Embedder) -> None:
        self._folder = folder
        self._embedder = embedder
        self._embed = lru_cache(maxsize=64)(embedder.embed_query)  # a run searches several times with its question
        self._client: Any = None
        self._collection: Collection | None = None

    def sync(self, wanted: Mapping[str, Entry], stopping: Callable[[], bool]) -> None:
        """Comparing keys is all that it takes to catch up after a crash, an edit or a change of embedder."""
        try:
            self._sync(wanted, stopping)
        except ModelError:
            raise
        except BaseException as error:  # a panic in Chroma's Rust core is no Exception
            log.warning("Rebuilding the Chroma index, which cannot be used: %s", error)
            self.close()
            shutil.rmtree(self._folder, ignore_errors=True)
            self._sync(wanted, stopping)

    def nearest(self, question: str, datasource: str | None, kind: str, count: int) -> dict[str, float]:
        """Keys with their cosine similarity, best first."""
        if self._collection is None:
            return {}
        # One label for both, since each further condition slows a query.
        shelves = [f"{kind} {datasource}", f"{kind} {EVERY_DATASOURCE}"]
        where: Any = {"shelf": {"$in": shelves}} if datasource else {"kind": kind}
        vector: Any = self._embed(question)
        found = self._collection.query(vector, n_results=count, where=where, include=["distances"])
        distances = found["distances"] or [[]]
        return {key: 1 - distance for key, distance in zip(found["ids"][0], distances[0], strict=True)}

    def close(self) -> None:
        from chromadb.api.shared_system_client import SharedSystemClient

        self._collection = None
        if self._client is not None:
            self._client.close()
        else:
            # Chroma remembers a client that failed to open, and would hand it out again.
            SharedSystemClient.clear_system_cache()
        self._client = None

    def _sync(self, wanted: Mapping[str, Entry], stopping: Callable[[], bool]) -> None:
        collection = self._collection = self._collection or self._open()
        indexed = set(collection.get(include=[])["ids"])
        stale = sorted(indexed - wanted.keys())
        for start in range(0, len(stale), BATCH):
            collection.delete(stale[start : start + BATCH])
        missing = [entry for key, entry in wanted.items() if key not in indexed]
        for start in range(0, len(missing), BATCH):
            if stopping():
                return
            batch = missing[start : start + BATCH]
            vectors: Any = self._embedder.embed_documents([entry.text for entry in batch])
            labels: Any = [{"kind": e.kind, "shelf": f"{e.kind} {e.datasource or EVERY_DATASOURCE}"} for e in batch]
            collection.add([entry.key for entry in batch], vectors, labels)

    def _open(self) -> "Collection":
        import chromadb

        settings = chromadb.config.Settings(anonymized_telemetry=False)
        self._client = chromadb.PersistentClient(self._folder, settings)
        name = hashlib.sha256(self._embedder.identity.encode()).hexdigest()[:32]
        for other in self._client.list_collections():
            if other.name != name:
                self._client.delete_collection(other.name)
        collection: Collection = self._client.get_or_create_collection(
            name, configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
        )
        return collection
