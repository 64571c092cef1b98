"""What a kernel prints. It comes through a pipe, so that output of child processes, and of a killed cell, is kept."""

import re
import threading
from typing import IO

from calliope.sandbox.guest import END_OF_OUTPUT

MAX_OUTPUT_BYTES = 40_000
_HALF = MAX_OUTPUT_BYTES // 2
_ANSI_CODES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)")
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f]")


class Output:
    """Drains the pipe, and keeps only the start and the end of what came."""

    def __init__(self, pipe: IO[bytes]) -> None:
        self.ended = threading.Event()  # The guest marked the end of a cell's output, or has exited.
        self._kept = bytearray()
        self._dropped = 0
        self._lock = threading.Lock()
        threading.Thread(target=self._drain, args=(pipe,), name="kernel-output", daemon=True).start()

    def take(self) -> str:
        with self._lock:
            kept, dropped = self._kept, self._dropped
            self._kept, self._dropped = bytearray(), 0
            self.ended.clear()
        if dropped:
            kept[_HALF:_HALF] = f"\n[... {dropped:,} bytes of output left out ...]\n".encode()
        return plain_text(kept.replace(END_OF_OUTPUT, b"").decode(errors="replace"))

    def _drain(self, pipe: IO[bytes]) -> None:
        with pipe:
            while chunk := pipe.read(65536):
                with self._lock:
                    self._kept += chunk
                    if END_OF_OUTPUT in self._kept[-len(chunk) - len(END_OF_OUTPUT) :]:
                        self.ended.set()
                    self._dropped += max(0, len(self._kept) - MAX_OUTPUT_BYTES)
                    del self._kept[_HALF:-_HALF]
        self.ended.set()


def plain_text(text: str) -> str:
    """Without colours, and with only the last state of a line that a progress bar redrew."""
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in _ANSI_CODES.sub("", text).split("\n"))
    return _CONTROL_CHARACTERS.sub("", "\n".join(lines))
