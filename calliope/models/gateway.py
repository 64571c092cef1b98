"""The one chat model that agents call. It owns the prompt budget, cancel, the deadline, retries and the usage count."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import Any

from langchain_core.callbacks import CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from pydantic import Field

from calliope.core.cancel import CancelToken
from calliope.core.errors import CalliopeError, ModelError
from calliope.core.settings import Settings
from calliope.models import background, failures
from calliope.models.backend import Backend, Call, Status
from calliope.models.reply import Reply
from calliope.models.tokens import LOCAL_PROMPT_TOKENS, estimate_tokens

__all__ = ["ModelGateway", "estimate_tokens"]

CHOOSING = Status("loading", "Looking for an Ollama server.")
RETRY_DELAYS = (0.5, 2.0)
TOKENS_AROUND_A_MESSAGE = 4


class ModelGateway(BaseChatModel):
    """Besides `stop`, `invoke` and `stream` take these options:

    max_tokens: the longest reply.
    prefill: how the reply should start. The text returned includes it if the model continued it.
    choices: the only replies allowed, where the engine can enforce that.
    allow_cut_off: return a reply that reached its length limit, rather than raise.
    """

    settings: Settings = Field(exclude=True, repr=False)
    # Gives None while `auto` is still choosing.
    find_backend: Callable[[], Backend | None] = Field(exclude=True, repr=False)
    cancel: CancelToken = Field(default_factory=CancelToken, exclude=True, repr=False)

    @property
    def prompt_budget(self) -> int:
        """The most tokens, by `estimate_tokens`, that a prompt may have."""
        backend = self.find_backend()
        return backend.window.prompt if backend else self.settings.context_tokens or LOCAL_PROMPT_TOKENS

    @property
    def _llm_type(self) -> str:
        return "calliope-gateway"

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages, stop, **kwargs))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        *,
        max_tokens: int | None = None,
        prefill: str | None = None,
        choices: Sequence[str] | None = None,
        allow_cut_off: bool = False,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        call = Call(messages, stop or (), max_tokens, prefill or "", choices or ())
        clock = _Clock(self)
        backend = self._wait_for_backend(clock)
        prompt_tokens = self._measure(call)
        reply = yield from self._ask(backend, call, clock)
        cut_off = reply.hit_limit or (backend.reports_finish and not reply.finish_reason)
        yield ChatGenerationChunk(
            message=AIMessageChunk(
                content=reply.rest(),
                usage_metadata=reply.usage(prompt_tokens),
                response_metadata={"model_name": backend.name, "finish_reason": "length" if cut_off else "stop"},
                chunk_position="last",
            )
        )
        if reply.block_reason:
            raise failures.blocked(backend.provider, reply.block_reason)
        if cut_off and not allow_cut_off:
            raise ModelError(
                "model_cut_off",
                f"The reply of the {backend.label} was cut off before its end. Ask for less, or use a stronger model.",
            )

    def _wait_for_backend(self, clock: "_Clock") -> Backend:
        while True:
            clock.check()
            backend = self.find_backend()
            if backend and backend.status.state != "loading":
                return backend
            self.cancel.sleep(background.POLL_SECONDS)

    def _measure(self, call: Call) -> int:
        tokens = sum(estimate_tokens(message.text) + TOKENS_AROUND_A_MESSAGE for message in call.messages)
        if tokens > self.prompt_budget:
            raise ModelError(
                "prompt_too_long",
                f"The prompt has about {tokens:,} tokens, and the budget is {self.prompt_budget:,}. "
                + failures.SHORTEN_PROMPT,
                status=413,
            )
        return tokens

    def _ask(self, backend: Backend, call: Call, clock: "_Clock") -> Generator[ChatGenerationChunk, None, Reply]:
        delays = list(RETRY_DELAYS)
        while True:
            reply = Reply()
            try:
                for chunk in background.iterate(backend.stream(call), clock.check):
                    if text := reply.add(chunk):
                        yield ChatGenerationChunk(message=AIMessageChunk(content=text))
                return reply
            except Exception as error:
                failure = (
                    error
                    if isinstance(error, CalliopeError)
                    else failures.explain(error, self.settings, backend.provider, backend.name)
                )
                # Tokens that were streamed cannot be taken back.
                if reply.started or not delays or not isinstance(failure, failures.TransientError):
                    # Without its cause, which may quote a credential and would reach the log.
                    raise failure from None
            clock.sleep(delays.pop(0))


class _Clock:
    """Stops a call that is cancelled or late. Waiting for the model to load has an allowance of its own."""

    def __init__(self, gateway: ModelGateway) -> None:
        self._gateway = gateway
        self._checked = time.monotonic()
        self._loading = self._working = 0.0

    def check(self) -> None:
        self._gateway.cancel.raise_if_cancelled()
        backend = self._gateway.find_backend()
        status = backend.status if backend else CHOOSING
        before, self._checked = self._checked, time.monotonic()
        if status.state == "loading":
            self._loading += self._checked - before
        else:
            self._working += self._checked - before
        limit = self._gateway.settings.model_timeout_seconds
        if self._loading > limit and status.state == "loading":
            message = f"The model is not ready yet. {status.message} Try again when /api/health shows it ready."
            raise ModelError("model_loading", message, status=503)
        if self._working > limit:
            message = (
                f"The model did not finish within {limit:g} seconds. Use a faster one, or raise MODEL_TIMEOUT_SECONDS."
            )
            raise ModelError("model_timeout", message, status=504)

    def sleep(self, seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            time.sleep(background.POLL_SECONDS)
            self.check()
