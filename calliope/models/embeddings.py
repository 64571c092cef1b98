"""Text to vectors, for retrieval."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from langchain_core.embeddings import Embeddings

from calliope.core.errors import ModelError
from calliope.core.providers import PROVIDERS
from calliope.core.settings import Settings
from calliope.models.failures import explain
from calliope.models.hosted import client_options
from calliope.models.hub import ModelFiles

DEFAULT_MODELS = {"local": "Xenova/all-MiniLM-L6-v2", "ollama": "nomic-embed-text", "gemini": "gemini-embedding-001"}
ONNX_FILE = "onnx/model_quantized.onnx"
TOKENIZER_FILE = "tokenizer.json"
# What MiniLM was trained on; its tokenizer file says 128.
LOCAL_MAX_TOKENS = 256
BATCH = 64
REMOTE_TIMEOUT_SECONDS = 60


class Embedder:
    """Both methods raise ModelError."""

    def __init__(self, settings: Settings, name: str) -> None:
        self._settings, self._name = settings, name
        is_nomic = "nomic-embed-text" in name  # It was trained to be told each text's task.
        self._document, self._query = ("search_document: ", "search_query: ") if is_nomic else ("", "")
        # Vectors from two identities cannot be compared, so a change rebuilds the index.
        self.identity = f"{settings.embedding_provider}:{name}" + ("+tasks" if is_nomic else "")
        with self._explained():
            self._client = _connect(settings, name)

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        texts = [self._document + text for text in texts]
        batches = (texts[start : start + BATCH] for start in range(0, len(texts), BATCH))
        with self._explained():
            return [vector for batch in batches for vector in self._client.embed_documents(batch)]

    def embed_query(self, text: str) -> list[float]:
        with self._explained():
            return self._client.embed_query(self._query + text)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            provider = self._settings.embedding_provider
            raise explain(error, self._settings, provider, self._name, setting="EMBEDDING_MODEL") from None


def load_embedder(settings: Settings) -> Embedder:
    """May download. Raises ModelError with the reason when there is no embedder to be had."""
    provider = settings.embedding_provider
    if provider == "none":
        raise ModelError("embeddings_off", "EMBEDDING_PROVIDER is none.", status=503)
    embedder = Embedder(settings, settings.embedding_model or DEFAULT_MODELS[provider])
    # A missing model or a wrong key shows now, rather than halfway through indexing.
    embedder.embed_query("ready")
    return embedder


class LocalEmbeddings(Embeddings):
    """A mean-pooled sentence encoder, run by ONNX Runtime."""

    def __init__(self, settings: Settings, name: str) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # Read at import.
        import onnxruntime
        from tokenizers import Tokenizer, Truncation

        folder = _fetch_onnx(settings, name)
        tokenizer = Tokenizer.from_file(str(folder / TOKENIZER_FILE))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=LOCAL_MAX_TOKENS)
        self._tokenizer = tokenizer.compile()
        options = onnxruntime.SessionOptions()
        # Idle threads that spin would take cores from the chat model.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(folder / ONNX_FILE, options, providers=["CPUExecutionProvider"])
        self._inputs = [node.name for node in self._session.get_inputs()]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        # One at a time: the quantised model scales by batch, so a text's vector would depend on its neighbours.
        return [self.embed_query(text) for text in texts]

    def embed_query(self, text: str) -> list[float]:
        import numpy as np

        # The tokenizer refuses a lone surrogate, which JSON can carry.
        ids = np.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0].mean(axis=0)
        return list((vector / np.linalg.norm(vector)).tolist())


def _fetch_onnx(settings: Settings, name: str) -> Path:
    needed = (TOKENIZER_FILE, ONNX_FILE)
    files = ModelFiles(
        settings, "EMBEDDING_MODEL", name, needed, lambda folder: all((folder / file).is_file() for file in needed)
    )
    return files.find() or files.download(sum(files.sizes().values()))


def _connect(settings: Settings, name: str) -> Embeddings:
    if settings.embedding_provider == "local":
        return LocalEmbeddings(settings, name)
    if settings.embedding_provider == "ollama":
        from langchain_ollama import OllamaEmbeddings

        return OllamaEmbeddings(
            model=name, base_url=settings.ollama_base_url, client_kwargs={"timeout": REMOTE_TIMEOUT_SECONDS}
        )
    options = client_options(settings, PROVIDERS["gemini"]) | {"vertexai": False}
    from langchain_google_genai import GoogleGenerativeAIEmbeddings

    return GoogleGenerativeAIEmbeddings(model=name, client_args={"timeout": REMOTE_TIMEOUT_SECONDS}, **options)
