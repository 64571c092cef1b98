"""The server's end of the child process that `worker.py` describes."""

import asyncio
import json
import os
import re
import signal
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import psutil

from calliope.core.errors import ModelError
from calliope.models.embedded.memory import available_memory
from calliope.models.failures import WAYS_OUT_OF_MEMORY

WORKER = Path(__file__).with_name("worker.py")
# The engine can be stopped only between tokens. While it is still reading a prompt, the one way is to kill it.
GRACE_SECONDS = 1.5
# On a CPU the engine keeps every prompt that it has read, whatever `prefix_cache_n` says, and only a restart frees
# them. That costs a reload and a second reading of each prompt, so the cache may grow while there is room.
MOST_CACHE_BYTES = 3e9
LEAST_CACHE_BYTES = 0.5e9
_NO_MEMORY = re.compile("memory allocation|MemoryError|does not fit")
ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "NO_COLOR": "1",
    "RUST_BACKTRACE": "0",
    "RUST_LOG": "error",
    # Makes glibc hand freed tensors back to the system, rather than keep them for later.
    "MALLOC_MMAP_THRESHOLD_": str(1 << 20),
}


class EngineProcess:
    """Lives on the background event loop."""

    def __init__(self, process: asyncio.subprocess.Process, log: IO[bytes]) -> None:
        assert process.stdin
        assert process.stdout
        self._process, self._requests, self._answers, self._log = process, process.stdin, process.stdout, log
        self.killed = False
        self._resident_when_loaded = 0

    @classmethod
    async def start(cls, job: dict[str, str]) -> "EngineProcess":
        """Returns once the job's model is loaded."""
        log = tempfile.TemporaryFile()  # noqa: SIM115
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", WORKER, json.dumps(job)),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=log,
            env=os.environ | ENVIRONMENT,
            start_new_session=True,  # Ctrl-C is for the server, which then stops this.
        )
        engine = cls(process, log)
        try:
            if error := (await engine._receive()).get("error"):
                detail = " ".join(error.split())[:300]
                if _NO_MEMORY.search(error):
                    raise ModelError("model_out_of_memory", f"{detail} {WAYS_OUT_OF_MEMORY}", status=503)
                raise ModelError(
                    "model_load_failed",
                    f"mistralrs could not load {job.get('serve') or job['quantise']}. If its files are damaged, delete "
                    f"that folder; otherwise name a supported text model in EMBEDDED_MODEL: {detail}",
                    status=503,
                )
        except BaseException:
            await engine.kill()
            raise
        engine._resident_when_loaded = engine._resident()
        return engine

    @property
    def alive(self) -> bool:
        return self._process.returncode is None and not self.killed

    @property
    def cache_is_full(self) -> bool:
        """Whether cached prompts hold more than their limit, or more than the memory still free."""
        cached = self._resident() - self._resident_when_loaded
        return cached > max(LEAST_CACHE_BYTES, min(MOST_CACHE_BYTES, available_memory()))

    async def generate(self, request: dict[str, Any]) -> AsyncIterator[dict[str, Any]]:
        self._send(request)
        answer: dict[str, Any] = {"text": ""}
        try:
            while "text" in answer:
                answer = await self._receive()
                if "error" in answer:
                    raise RuntimeError(answer["error"])
                yield answer
        finally:
            if "text" in answer and self.alive:
                await self._interrupt()

    async def kill(self) -> None:
        self.killed = True
        with suppress(ProcessLookupError):
            self._process.kill()
        await self._process.wait()
        self._log.close()

    async def failure(self) -> ModelError:
        """Waits for the process to end, and says why it did."""
        status = await self._process.wait()
        output = ""
        if not self._log.closed:
            self._log.seek(0)
            output = " ".join(self._log.read()[-2000:].decode(errors="replace").strip().splitlines()[-2:])[-300:]
        if _NO_MEMORY.search(output) or (os.name == "posix" and status == -signal.SIGKILL):
            message = f"The embedded model was killed, most likely for lack of memory. {WAYS_OUT_OF_MEMORY}"
            return ModelError("model_out_of_memory", message, status=503)
        message = f"The embedded model stopped with status {status}; the next call starts it again. {output}"
        return ModelError("model_crashed", message.strip())

    async def _interrupt(self) -> None:
        self._send({"cancel": True})
        try:
            async with asyncio.timeout(GRACE_SECONDS):
                while "text" in await self._receive():
                    pass
        except (TimeoutError, ModelError):
            await self.kill()

    def _resident(self) -> int:
        try:
            return psutil.Process(self._process.pid).memory_info().rss
        except psutil.NoSuchProcess:
            return 0

    def _send(self, message: dict[str, Any]) -> None:
        self._requests.write(json.dumps(message).encode() + b"\n")

    async def _receive(self) -> dict[str, Any]:
        line = await self._answers.readline()
        if not line.endswith(b"\n"):
            raise await self.failure()
        return dict(json.loads(line))
