"""Runs a BERT encoder from its safetensors file, with NumPy alone.

The file is mapped, not read: loading takes no time, processes share the pages, and most words are never touched.
"""

import json
import threading
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

Matrix = NDArray[np.float32]

CONFIG_FILE = "config.json"
WEIGHTS_FILE = "model.safetensors"


class Bert:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / CONFIG_FILE).read_bytes())
        self._weights = _map_tensors(folder / WEIGHTS_FILE)
        is_bert = (config.get("model_type"), config.get("hidden_act")) == ("bert", "gelu")
        if not is_bert or "embeddings.word_embeddings.weight" not in self._weights:
            raise ValueError(f"{WEIGHTS_FILE} must hold a BERT encoder in 32-bit floats. Use the model's ONNX export")
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon = config["layer_norm_eps"]
        self._pools, self._turn = ThreadpoolController(), threading.Lock()

    def __call__(self, ids: list[int]) -> Matrix:
        """Returns a vector for each token of one text."""
        # On busy cores, as beside a chat model, BLAS threads spin waiting for each other and take 20 times as long.
        with self._turn, self._pools.limit(limits=1, user_api="blas"):
            return self._encode(ids)

    def _encode(self, ids: list[int]) -> Matrix:
        states = (
            self._weights["embeddings.word_embeddings.weight"][ids]
            + self._weights["embeddings.position_embeddings.weight"][: len(ids)]
            + self._weights["embeddings.token_type_embeddings.weight"][0]
        )
        states = self._normalise(states, "embeddings")
        for layer in (f"encoder.layer.{number}" for number in range(self._layers)):
            attended = self._linear(self._attend(states, layer), f"{layer}.attention.output.dense")
            states = self._normalise(states + attended, f"{layer}.attention.output")
            widened = _gelu(self._linear(states, f"{layer}.intermediate.dense"))
            states = self._normalise(states + self._linear(widened, f"{layer}.output.dense"), f"{layer}.output")
        return states

    def _attend(self, states: Matrix, layer: str) -> Matrix:
        query, key, value = (
            self._linear(states, f"{layer}.attention.self.{part}").reshape(len(states), self._heads, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        scores = query @ key.swapaxes(1, 2) / query.shape[-1] ** 0.5
        shares = np.exp(scores - scores.max(axis=-1, keepdims=True))
        mixed: Matrix = shares / shares.sum(axis=-1, keepdims=True) @ value
        return mixed.swapaxes(0, 1).reshape(states.shape)

    def _linear(self, states: Matrix, name: str) -> Matrix:
        return (self._weights[f"{name}.weight"] @ states.T).T + self._weights[f"{name}.bias"]

    def _normalise(self, states: Matrix, name: str) -> Matrix:
        centred = states - states.mean(axis=-1, keepdims=True)
        scaled: Matrix = centred / np.sqrt((centred * centred).mean(axis=-1, keepdims=True) + self._epsilon)
        return scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]


def _gelu(x: Matrix) -> Matrix:
    # The usual approximation, within 0.001 of the error function, which NumPy lacks.
    gate: Matrix = np.tanh(0.7978845608 * (x + 0.044715 * x * x * x))
    return 0.5 * x * (1 + gate)


def _map_tensors(path: Path) -> dict[str, Matrix]:
    """The file's 32-bit tensors. The safetensors library would copy each into this process's own memory."""
    file = np.asarray(np.memmap(path, mode="r"))
    start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    return {
        name: file[start:][slice(*tensor["data_offsets"])].view("<f4").reshape(tensor["shape"])
        for name, tensor in json.loads(file[8:start].tobytes()).items()
        if tensor.get("dtype") == "F32"
    }
