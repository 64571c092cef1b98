"""Where Chroma keeps the vectors: a folder that one process owns, or a server that replicas share."""

import hashlib
import shutil
from typing import TYPE_CHECKING, Any

import httpx

from calliope.core.errors import Unavailable
from calliope.core.settings import Settings

if TYPE_CHECKING:
    from chromadb import Collection

HEARTBEAT_SECONDS = 2
REQUEST_SECONDS = 10


class Chroma:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.data_dir / "chroma"
        self._url = url = settings.chroma_url
        self._http = httpx.Client(base_url=url, timeout=HEARTBEAT_SECONDS) if url else None
        self._client: Any = None

    def open(self, embedder: str) -> "Collection":
        import chromadb

        self.check()
        name = hashlib.sha256(embedder.encode()).hexdigest()[:32]
        quiet = chromadb.config.Settings(anonymized_telemetry=False)
        if self._url:  # Its other collections may be another program's, so none is deleted.
            self._client, name = chromadb.HttpClient(self._url, settings=quiet), f"calliope-{name}"
            self._client._server._session.timeout = REQUEST_SECONDS  # It has none, and no setting for one.
        else:
            self._client = chromadb.PersistentClient(self._folder, quiet)
            for other in {each.name for each in self._client.list_collections()} - {name}:
                self._client.delete_collection(other)
        collection: Collection = self._client.get_or_create_collection(
            name, configuration={"hnsw": {"space": "cosine"}}, embedding_function=None
        )
        return collection

    def check(self) -> None:
        """Raises Unavailable if the server is away."""
        try:
            if self._http:
                self._http.get("/api/v2/heartbeat").raise_for_status()
        except httpx.HTTPError:
            raise Unavailable("chroma_unavailable", "The Chroma server (CHROMA_URL) is out of reach.") from None

    def discard(self) -> None:
        """Throws away a folder that cannot be used, once it is closed."""
        if not self._url:
            shutil.rmtree(self._folder, ignore_errors=True)

    def close(self) -> None:
        from chromadb.api.shared_system_client import SharedSystemClient

        if self._client is not None:
            self._client.close()
        elif not self._url:  # Chroma remembers a client that failed to open, and would hand it out again.
            SharedSystemClient.clear_system_cache()
        self._client = None
