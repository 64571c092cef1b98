"""A chat model that says what it was told to, for testing everything around the model."""

import re
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from langchain_core.callbacks import CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import PrivateAttr

from calliope.core.errors import ModelError
from calliope.models.tokens import counted, estimate_tokens

ScriptedReply = str | AIMessage | Exception | Callable[[list[BaseMessage]], str | AIMessage]


class ScriptedModel(BaseChatModel):
    """Gives its replies in order. An exception is raised, and a function is called.

    Like a real model, it ends a reply at a stop sequence or at `max_tokens`.
    """

    # Declared so that the gateway passes them.
    temperature: float | None = None
    max_tokens: int | None = None

    _replies: deque[ScriptedReply] = PrivateAttr(default_factory=deque)
    _calls: list[list[BaseMessage]] = PrivateAttr(default_factory=list)
    _options: list[dict[str, Any]] = PrivateAttr(default_factory=list)
    _lock: threading.Lock = PrivateAttr(default_factory=threading.Lock)

    def script(self, *replies: ScriptedReply) -> None:
        with self._lock:
            self._replies.extend(replies)

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: str | None = None, **options: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], tool_choice=tool_choice, **options)

    @property
    def calls(self) -> list[list[BaseMessage]]:
        return self._calls

    @property
    def options(self) -> list[dict[str, Any]]:
        """The keyword options of each of `calls`."""
        return self._options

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
        return generate_from_stream(self._stream(messages, stop, **kwargs))

    def _stream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> Iterator[ChatGenerationChunk]:
        reply = self._next_reply(messages, kwargs | ({"stop": stop} if stop else {}))
        if isinstance(reply, Exception):
            raise reply
        said = reply if isinstance(reply, str | AIMessage) else reply(messages)
        whole = AIMessage(said) if isinstance(said, str) else said
        text, ending = str(whole.text), whole.response_metadata or {"finish_reason": "stop"}
        for sequence in stop or ():
            text = text.partition(sequence)[0]
        words = re.findall(r"\S+\s*|\s+", text)
        if (most := kwargs.get("max_tokens")) and estimate_tokens(text) > most:
            words = words[: bisect_right(list(accumulate(map(estimate_tokens, words))), most)]
            text, ending = "".join(words), {"finish_reason": "length"}
        for word in words:
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))
        read = sum(estimate_tokens(message.text) for message in messages)
        last = AIMessageChunk(
            content="",
            tool_calls=whole.tool_calls,
            invalid_tool_calls=whole.invalid_tool_calls,
            usage_metadata=counted(read, estimate_tokens(text)),
            response_metadata=ending,
            chunk_position="last",
        )
        yield ChatGenerationChunk(message=last)

    def _next_reply(self, messages: list[BaseMessage], options: dict[str, Any]) -> ScriptedReply:
        with self._lock:
            self._calls.append(list(messages))
            self._options.append(options)
            if not self._replies:
                raise ModelError(
                    "script_exhausted",
                    f"The scripted model has no reply left for call {len(self._calls)}, "
                    f"which ends: {messages[-1].text[-200:]!r}",
                )
            return self._replies.popleft()
