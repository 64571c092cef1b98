"""Where Chroma keeps the vectors: a folder that one process owns, or a server that replicas share."""

import hashlib
import shutil
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, Any

import httpx

from calliope.core.errors import Unavailable
from calliope.core.settings import Settings

if TYPE_CHECKING:
    from chromadb import Collection

HEARTBEAT_SECONDS = 2
REQUEST_SECONDS = 10


class Chroma(ABC):
    _client: Any = None

    @abstractmethod
    def open(self, embedder: str) -> "Collection": ...

    @abstractmethod
    def check(self) -> None:
        """Raises Unavailable if it is away."""

    @abstractmethod
    def discard(self) -> None:
        """Throws away an index that cannot be used, once it is closed."""

    def close(self) -> None:
        if self._client is not None:
            self._client.close()
        self._client = None

    def _collection(self, name: str) -> "Collection":
        collection: Collection = self._client.get_or_create_collection(
            name, configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
        )
        return collection


def chroma_for(settings: Settings) -> Chroma:
    return _Server(settings.chroma_url) if settings.chroma_url else _Folder(settings.data_dir / "chroma")


class _Folder(Chroma):
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def open(self, embedder: str) -> "Collection":
        import chromadb

        self._client = chromadb.PersistentClient(self._folder, chromadb.config.Settings(anonymized_telemetry=False))
        for other in self._client.list_collections():
            if other.name != _digest(embedder):
                self._client.delete_collection(other.name)
        return self._collection(_digest(embedder))

    def check(self) -> None:
        pass

    def discard(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def close(self) -> None:
        from chromadb.api.shared_system_client import SharedSystemClient

        if self._client is None:
            # Chroma remembers a client that failed to open, and would hand it out again.
            SharedSystemClient.clear_system_cache()
        super().close()


class _Server(Chroma):
    """Its other collections may be another program's, so none is deleted."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._http = httpx.Client(base_url=url, timeout=HEARTBEAT_SECONDS)

    def open(self, embedder: str) -> "Collection":
        import chromadb

        self.check()
        self._client = chromadb.HttpClient(self._url, settings=chromadb.config.Settings(anonymized_telemetry=False))
        self._client._server._session.timeout = REQUEST_SECONDS  # It has none, and no setting for one.
        return self._collection(f"calliope-{_digest(embedder)}")

    def check(self) -> None:
        try:
            self._http.get("/api/v2/heartbeat").raise_for_status()
        except httpx.HTTPError:
            raise Unavailable("chroma_unavailable", "The Chroma server (CHROMA_URL) is out of reach.") from None

    def discard(self) -> None:
        pass


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
