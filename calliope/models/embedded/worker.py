"""The child process. It is run as a script and imports nothing from calliope, so that it stays small.

Its one argument is a job as JSON: {"quantise": source folder, "into": folder} or {"serve": folder}. Having loaded the
model it writes {"ready": true}. Each line on stdin is then a request, answered by any number of {"text"} lines and one
{"finish_reason", ...} or {"error"} line, or it is {"cancel": true}.
"""

import ctypes
import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

QUANTISATION = "Q4K"
# Each cached prompt holds its keys and values. One turn makes several calls, and all should still be there at the next.
CACHED_PROMPTS = 8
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
    runner = _load(job)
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
    try:
        Path("/proc/self/oom_score_adj").write_text("1000")
    except OSError:
        print("Could not raise the OOM score.", file=sys.stderr)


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
        which = engine.Which.Plain(
            model_id=job["quantise"], write_uqff=str(Path(job["into"], "model.uqff")), dtype=engine.ModelDType.BF16
        )
        return engine.Runner(which, in_situ_quant=QUANTISATION, token_source="none")
    folder = Path(job["serve"])
    return engine.Runner(
        engine.Which.Plain(model_id=str(folder), from_uqff=[str(shard) for shard in sorted(folder.glob("*.uqff"))]),
        jinja_explicit=str(folder / "prefill.jinja"),
        max_seqs=1,
        prefix_cache_n=CACHED_PROMPTS,
        token_source="none",
    )


def _generate(runner: Any, request: dict[str, Any], cancelled: threading.Event) -> Iterator[dict[str, Any]]:
    from mistralrs import ChatCompletionRequest

    chunks = runner.send_chat_completion_request(
        ChatCompletionRequest(model="default", stream=True, enable_thinking=False, **request)
    )
    for chunk in chunks:
        choice = chunk.choices[0]
        if choice.delta.content:
            yield {"text": choice.delta.content}
        if choice.finish_reason:
            usage = chunk.usage
            yield {
                "finish_reason": choice.finish_reason,
                "read": usage.prompt_tokens,
                "written": usage.completion_tokens,
            }
            return
        if cancelled.is_set():
            break  # The engine drops a sequence that nobody reads.
    yield {"error": "the reply was abandoned"}


if __name__ == "__main__":
    main()
