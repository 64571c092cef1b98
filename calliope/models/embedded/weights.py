"""The quantised copy of a model: made once, then kept in the cache folder."""

import asyncio
import hashlib
import json
import logging
import re
import shutil
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock, Timeout

from calliope.core.errors import ModelError
from calliope.core.settings import Settings
from calliope.models.embedded.memory import available_memory
from calliope.models.embedded.process import EngineProcess
from calliope.models.embedded.worker import QUANTISATION
from calliope.models.failures import WAYS_OUT_OF_MEMORY
from calliope.models.hub import ModelFiles, format_size

log = logging.getLogger(__name__)

PATTERNS = ("config.json", "generation_config.json", "*token*.json", "chat_template.*", "model*.safetensors*")
# Memory needed, as multiples of the size of the files that are loaded; docs/models.md has the measurements.
MEMORY_TO_QUANTISE = 1.3
MEMORY_TO_SERVE = 2.4

# Put round a model's own chat template, these leave a last assistant message open for the model to continue.
_HOLD_PREFILL = (
    '{%- set prefill = messages[-1].content if messages[-1].role == "assistant" else "" -%}'
    "{%- set messages = messages[:-1] if prefill else messages -%}"
)
_ADD_PREFILL = "{{ prefill }}"


class Weights:
    def __init__(self, settings: Settings, name: str) -> None:
        self._name = name
        self._source = ModelFiles(settings, "EMBEDDED_MODEL", name, PATTERNS, _is_complete)
        self.folder = settings.model_cache_dir / "quantised" / _cache_name(name)

    @property
    def context_limit(self) -> int | None:
        limit: int | None = json.loads((self.folder / "config.json").read_text()).get("max_position_embeddings")
        return limit

    def describe(self) -> str:
        """What a start would have to do. Raises ModelError if it could not."""
        if self.folder.is_dir():
            self.require_memory_to_serve()
            return f"is quantised and cached in {self.folder}."
        if source := self._source.find():
            self._require_memory_to_quantise(_size(source, "*.safetensors"))
            return "is downloaded. The first start quantises it, as does `calliope-agents doctor --prefetch`."
        size = sum(self._source.sizes().values())
        self._require_memory_to_quantise(size)
        return (
            f"will be downloaded ({format_size(size)}) at the first start, or by `calliope-agents doctor --prefetch`."
        )

    async def prepare(self, report: Callable[[str], None]) -> None:
        """Makes `folder`, unless it is there."""
        if self.folder.is_dir():
            return
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(f"{self.folder}.lock")
        while not _try_to_hold(lock):
            report(f"Waiting for another process that is preparing {self._name}.")
            await asyncio.sleep(0.5)
        try:
            if not self.folder.is_dir():
                await self._quantise(await asyncio.to_thread(self._fetch, report), report)
        finally:
            lock.release()

    def require_memory_to_serve(self) -> None:
        self._require_memory("Running", _size(self.folder, "*.uqff") * MEMORY_TO_SERVE)

    def _fetch(self, report: Callable[[str], None]) -> Path:
        if source := self._source.find():
            return source
        size = sum(self._source.sizes().values())
        self._require_memory_to_quantise(size)  # Before gigabytes are downloaded for nothing.
        return self._source.download(size, report)

    async def _quantise(self, source: Path, report: Callable[[str], None]) -> None:
        template = self._chat_template(source)
        self._require_memory_to_quantise(_size(source, "*.safetensors"))
        message = f"Quantising {self._name} to 4 bits. This happens once, and takes a few minutes."
        log.warning(message)
        report(message)
        # The folder gets its name only when it is whole.
        partial = Path(f"{self.folder}.partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            engine = await EngineProcess.start({"quantise": str(source), "into": str(partial)})
            await engine.kill()
            (partial / "prefill.jinja").write_text(_HOLD_PREFILL + template + _ADD_PREFILL, encoding="utf-8")
            partial.rename(self.folder)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def _chat_template(self, source: Path) -> str:
        if (file := source / "chat_template.jinja").is_file():
            return file.read_text(encoding="utf-8").removesuffix("\n")  # As Jinja does at the end of a file.
        template = json.loads((source / "tokenizer_config.json").read_bytes()).get("chat_template")
        if isinstance(template, list):
            template = next((named["template"] for named in template if named["name"] == "default"), None)
        if not template:
            message = f"EMBEDDED_MODEL: {self._name!r} has no chat template. Name an instruction-tuned model."
            raise ModelError("model_not_found", message, status=503)
        return str(template).removesuffix("\n")

    def _require_memory_to_quantise(self, source_bytes: int) -> None:
        self._require_memory("Quantising", source_bytes * MEMORY_TO_QUANTISE)

    def _require_memory(self, doing: str, needed: float) -> None:
        if needed > (free := available_memory()):
            raise ModelError(
                "model_out_of_memory",
                f"{doing} {self._name} needs about {format_size(needed)} of memory, and {format_size(free)} is free. "
                + WAYS_OUT_OF_MEMORY,
                status=503,
            )


def _cache_name(name: str) -> str:
    """Changes with the engine's file format, and with the weights in a folder."""
    key: list[object] = [name, QUANTISATION, version("mistralrs").split(".")[:2]]
    if (folder := Path(name).expanduser()).is_dir():
        key[0] = str(folder.resolve())
        weights = sorted(file for file in folder.glob("*.safetensors") if file.is_file())
        key += [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in weights]
    readable = re.sub(r"[^\w.-]", "_", Path(name).name)
    return f"{readable}-{hashlib.sha256(repr(key).encode()).hexdigest()[:10]}"


def _is_complete(folder: Path) -> bool:
    index = folder / "model.safetensors.index.json"
    shards = set(json.loads(index.read_bytes())["weight_map"].values()) if index.is_file() else {"model.safetensors"}
    return all(
        (folder / file).is_file() for file in ("config.json", "tokenizer.json", "tokenizer_config.json", *shards)
    )


def _size(folder: Path, pattern: str) -> int:
    return sum(file.stat().st_size for file in folder.glob(pattern))


def _try_to_hold(lock: FileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except Timeout:
        return False
    return True
