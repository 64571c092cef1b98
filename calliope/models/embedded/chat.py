"""The engine as a LangChain chat model."""

import json
import re
from collections.abc import AsyncIterator, Sequence
from typing import Any

from langchain_core.callbacks import AsyncCallbackManagerForLLMRun, CallbackManagerForLLMRun
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import agenerate_from_stream
from langchain_core.messages import AIMessageChunk, BaseMessage, UsageMetadata
from langchain_core.outputs import ChatGenerationChunk, ChatResult

from calliope.models import background
from calliope.models.embedded.process import EngineProcess
from calliope.models.profiles import SMALL

_ROLES = {"system": "system", "ai": "assistant", "AIMessageChunk": "assistant"}
# One line of JSON, so that a model cannot spend its reply on white space. Keywords that the engine lacks are skipped.
_GRAMMAR = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}


class EmbeddedChatModel(BaseChatModel):
    """Continues a last assistant message. Takes one call at a time, on the background event loop."""

    engine: EngineProcess
    temperature: float = 0

    @property
    def _llm_type(self) -> str:
        return "mistralrs"

    def _generate(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: CallbackManagerForLLMRun | None = None,
        **kwargs: Any,
    ) -> ChatResult:
        return background.submit(agenerate_from_stream(self._astream(messages, stop, **kwargs))).result()

    async def _astream(
        self,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: AsyncCallbackManagerForLLMRun | None = None,
        *,
        max_tokens: int = SMALL.reply_tokens,
        choices: Sequence[str] = (),
        json_schema: dict[str, Any] | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[ChatGenerationChunk]:
        request: dict[str, Any] = {
            "messages": [
                {"role": _ROLES.get(message.type, "user"), "content": _encodable(message.text)} for message in messages
            ],
            "stop": stop or [],
            "max_tokens": max_tokens,
            "temperature": self.temperature,
        }
        if choices:
            request |= {"grammar_type": "regex", "grammar": "|".join(map(re.escape, choices))}
        elif json_schema is not None:
            request |= {"grammar_type": "json_schema", "grammar": json.dumps(json_schema | {"x-guidance": _GRAMMAR})}
        async for answer in self.engine.generate(request):
            chunk = AIMessageChunk(content=answer.get("text", ""))
            if "finish_reason" in answer:
                chunk.response_metadata = {"finish_reason": answer["finish_reason"]}
            if "usage" in answer:
                read, written = answer["usage"]
                chunk.usage_metadata = UsageMetadata(
                    input_tokens=read, output_tokens=written, total_tokens=read + written
                )
            yield ChatGenerationChunk(message=chunk)


def _encodable(text: str) -> str:
    """JSON can carry a lone surrogate, which the engine refuses."""
    return text.encode(errors="replace").decode()
