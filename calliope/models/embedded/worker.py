"""The child process. It is run as a script and imports nothing from calliope, so that it stays small.

Its one argument is a job as JSON: {"quantise": source folder, "into": folder} or {"serve": folder}. Having loaded the
model it writes {"ready": true}, or else {"error"}. Each line on stdin is then {"cancel": true} or a request, which is
answered by any number of {"text"} lines and one {"finish_reason", "usage"?} or {"error"} line.
"""

import ctypes
import json
import mmap
import os
import queue
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

QUANTISATION = "Q4K"
PR_SET_PDEATHSIG = 1


def main() -> None:
    job = json.loads(sys.argv[1])
    if sys.platform == "linux":
        _volunteer_to_die()
    # The engine logs to stdout, so the protocol moves out of its way.
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    requests: queue.SimpleQueue[tuple[dict[str, Any], threading.Event]] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(requests,), daemon=True).start()
    try:
        runner = _load(job)
    except ValueError as error:
        print(json.dumps({"error": str(error)}), file=answers)
        os._exit(1)
    if sys.platform == "linux":
        _release_weight_files()
    print(json.dumps({"ready": True}), file=answers)
    while True:
        try:
            for answer in _generate(runner, *requests.get()):
                print(json.dumps(answer), file=answers)
        except ValueError as error:
            print(json.dumps({"error": str(error)}), file=answers)


def _volunteer_to_die() -> None:
    """Go with the server even while the engine holds the GIL, and go before it when memory runs out."""
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")


def _listen(requests: queue.SimpleQueue[tuple[dict[str, Any], threading.Event]]) -> None:
    cancelled = threading.Event()
    for line in sys.stdin:
        request = json.loads(line)
        if request.get("cancel"):
            cancelled.set()
        else:
            cancelled = threading.Event()
            requests.put((request, cancelled))
    os._exit(0)  # The server has gone.


def _load(job: dict[str, str]) -> Any:
    import mistralrs

    engine: Any = mistralrs  # Its type stubs disagree with the module.
    if "quantise" in job:
        # On a CPU the engine would first widen every weight to 32 bits, which doubles the memory needed.
        which = engine.Which.Plain(
            model_id=job["quantise"], write_uqff=str(Path(job["into"], "model.uqff")), dtype=engine.ModelDType.BF16
        )
        return engine.Runner(which, in_situ_quant=QUANTISATION, token_source="none")
    folder = Path(job["serve"])
    return engine.Runner(
        engine.Which.Plain(model_id=str(folder), from_uqff=[str(shard) for shard in sorted(folder.glob("*.uqff"))]),
        jinja_explicit=str(folder / "prefill.jinja"),
        max_seqs=1,
        token_source="none",
    )


def _release_weight_files() -> None:
    """The engine copies the weights but keeps their file mapped, which would count as resident a second time."""
    for mapping in Path("/proc/self/maps").read_text().splitlines():
        if mapping.endswith(".uqff"):
            start, end = (int(address, 16) for address in mapping.split()[0].split("-"))
            ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)


def _generate(runner: Any, request: dict[str, Any], cancelled: threading.Event) -> Iterator[dict[str, Any]]:
    from mistralrs import ChatCompletionRequest

    # The engine looks for a stop sequence of one token only as that token, and so misses a fence written as two.
    # With a newline before it, it is matched as text. The engine must be the one to stop, or it caches nothing.
    stops = request.pop("stop")
    stop_seqs = [*stops, *(f"\n{stop}" for stop in stops)] or None
    chunks = runner.send_chat_completion_request(
        ChatCompletionRequest(model="default", stream=True, enable_thinking=False, stop_seqs=stop_seqs, **request)
    )
    held, stopped = "", False
    for chunk in chunks:
        choice = chunk.choices[0]
        text, held, stopped = split_at_stop(held + (choice.delta.content or ""), stops)
        if choice.finish_reason:
            yield {"text": text + held}
            usage = [chunk.usage.prompt_tokens, chunk.usage.completion_tokens]
            yield {"finish_reason": "stop" if stopped else choice.finish_reason, "usage": usage}
            return
        yield {"text": text}
        if stopped or cancelled.is_set():
            break  # The engine drops a sequence that nobody reads.
    yield {"finish_reason": "stop" if stopped else "abort"}


def split_at_stop(text: str, stops: list[str]) -> tuple[str, str, bool]:
    """The text that is safe to send, the end that may yet become a stop sequence, and whether one was met."""
    for place in range(len(text)):
        if text.startswith(tuple(stops), place):
            return text[:place], "", True
        if any(stop.startswith(text[place:]) for stop in stops):
            return text[:place], text[place:], False
    return text, "", False


if __name__ == "__main__":
    main()
