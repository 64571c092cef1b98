"""Vanna's classic pipeline on the same model and embedder. It runs in an environment of its own."""

import argparse
import json
import os
import shutil
import sqlite3
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import

import numpy as np
import onnxruntime
from chromadb import EmbeddingFunction
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer
from vanna.legacy.chromadb import ChromaDB_VectorStore
from vanna.legacy.flask import VannaFlaskApp
from vanna.legacy.ollama import Ollama

EMBEDDER = "Xenova/all-MiniLM-L6-v2"
CONTEXT_TOKENS = 8192  # what Calliope asks Ollama for


class MiniLM(EmbeddingFunction):
    def __init__(self) -> None:
        self._tokenizer = Tokenizer.from_file(hf_hub_download(EMBEDDER, "tokenizer.json"))
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(256)
        options = onnxruntime.SessionOptions()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(hf_hub_download(EMBEDDER, "onnx/model_quantized.onnx"), options)

    def __call__(self, input: list[str]) -> list[Any]:
        return [self._embed(text) for text in input]

    def _embed(self, text: str) -> Any:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector = self._session.run(None, feed)[0][0].mean(axis=0)
        return vector / np.linalg.norm(vector)


class Peer(ChromaDB_VectorStore, Ollama):
    def __init__(self, config: dict[str, Any]) -> None:
        ChromaDB_VectorStore.__init__(self, config)
        Ollama.__init__(self, config)

    def log(self, message: str, title: str = "") -> None:
        pass


def trained_on(database: Path, scratch: Path) -> Peer:
    """Vanna runs any statement, so it gets a copy of the database."""
    copy = shutil.copyfile(database, scratch / database.name)
    peer = Peer(
        {
            "model": os.environ["OLLAMA_MODEL"],
            "ollama_host": os.environ["OLLAMA_BASE_URL"],
            "ollama_timeout": 900,
            "options": {"temperature": 0, "num_ctx": CONTEXT_TOKENS},
            "path": str(scratch / database.stem),
            "embedding_function": MiniLM(),
        }
    )
    peer.connect_to_sqlite(str(copy))
    with closing(sqlite3.connect(copy)) as connection:
        for (ddl,) in connection.execute("SELECT sql FROM sqlite_master WHERE type = 'table'"):
            peer.add_ddl(ddl)
    return peer


def answer(questions: Path, results: Path, peer_for: Callable[[str], Peer]) -> None:
    """Resumes where `results` ends."""
    results.touch()
    done = {json.loads(line)["id"] for line in results.read_text().splitlines()}
    for case in map(json.loads, questions.read_text().splitlines()):
        if case["id"] not in done:
            peer, started = peer_for(case["datasource"]), time.perf_counter()
            sql = peer.generate_sql(case["question"], allow_llm_to_see_data=True)
            with results.open("a") as file:
                print(json.dumps({"id": case["id"], "sql": sql, "seconds": time.perf_counter() - started}), file=file)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("databases", type=Path, help="a folder of <datasource>.sqlite files")
    commands = parser.add_subparsers(dest="command", required=True)
    answering = commands.add_parser("answer")
    answering.add_argument("questions", type=Path)
    answering.add_argument("results", type=Path)
    serving = commands.add_parser("serve")
    serving.add_argument("datasource")
    serving.add_argument("port", type=int)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        peer_for = cache(lambda name: trained_on(given.databases / f"{name}.sqlite", Path(scratch)))
        if given.command == "answer":
            answer(given.questions, given.results, peer_for)
        else:
            app = VannaFlaskApp(peer_for(given.datasource), allow_llm_to_see_data=True, debug=False)
            app.run(host="127.0.0.1", port=given.port)


if __name__ == "__main__":
    main()
