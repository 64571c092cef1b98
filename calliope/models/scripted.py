"""A chat model that says what it was told to, for testing everything around the model."""

import re
import threading
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from langchain_core.callbacks import CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage, UsageMetadata
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from pydantic import PrivateAttr

from calliope.core.errors import ModelError
from calliope.models.tokens import estimate_tokens

ScriptedReply = str | Exception | Callable[[list[BaseMessage]], str]


class ScriptedModel(BaseChatModel):
    """Gives its replies in order and whole, whatever the options. An exception is raised, and a function is called."""

    _replies: deque[ScriptedReply] = PrivateAttr(default_factory=deque)
    _calls: list[list[BaseMessage]] = PrivateAttr(default_factory=list)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)

    def script(self, *replies: ScriptedReply) -> None:
        with self._lock:
            self._replies.extend(replies)

    @property
    def calls(self) -> list[list[BaseMessage]]:
        return self._calls

    @property
    def remaining(self) -> int:
        return len(self._replies)

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        return generate_from_stream(self._stream(messages))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        reply = self._next_reply(messages)
        if isinstance(reply, Exception):
            raise reply
        text = reply if isinstance(reply, str) else reply(messages)
        for word in re.findall(r"\S+\s*|\s+", text):
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
        read, written = sum(estimate_tokens(message.text) for message in messages), estimate_tokens(text)
        usage = UsageMetadata(input_tokens=read, output_tokens=written, total_tokens=read + written)
        yield ChatGenerationChunk(message=AIMessageChunk(content="", usage_metadata=usage, chunk_position="last"))

    def _next_reply(self, messages: list[BaseMessage]) -> ScriptedReply:
        with self._lock:
            self._calls.append(list(messages))
            if not self._replies:
                raise ModelError(
                    "script_exhausted",
                    f"The scripted model has no reply left for call {len(self._calls)}, "
                    f"which ends: {messages[-1].text[-200:]!r}",
                )
            return self._replies.popleft()
