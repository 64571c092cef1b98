"""Gathers a provider's chunks into plain text, tool calls, one usage count and one reason for ending."""

import re
from typing import Any

from langchain_core.messages import AIMessageChunk, ToolCallChunk, UsageMetadata
from langchain_core.messages.ai import add_usage
from langchain_core.outputs import ChatGenerationChunk

from calliope.core.fences import leaves_fence_open
from calliope.models.endings import Ending, ending_in
from calliope.models.served import Call
from calliope.models.tokens import counted, estimate_tokens
from calliope.models.tool_calls import GEMINI_SIGNATURES

# Anthropic's signed reasoning. It is kept out of the content, which another provider may be sent.
SIGNED_THINKING = "signed_thinking"

_THINK, _END_THINK = "<think>", "</think>"
# A closing tag that nothing opened. Among words, or in quotes, it is only being spoken of.
_UNOPENED_END = re.compile(r"""(?<![ \t'"`%(])</think>|(?<=[ \t])</think>\r?\n""")
# Some clients drop a model's thought, and leave an empty chunk for each token of it. A plain reply starts with a few.
THOUGHT_FROM_TOKENS = 8


class Reply:
    def __init__(self, starts_in_thought: bool = False) -> None:
        self.starts_in_thought = starts_in_thought
        self.ending: Ending | None = None
        self.reason = ""  # the provider's word for the ending
        self.started = False
        self.has_thought = False
        self.sent: list[ChatGenerationChunk] = []  # what the gateway has streamed
        self.text = ""
        self._raw = ""
        self._chunks: list[AIMessageChunk] = []
        self._usage: UsageMetadata | None = None

    def add(self, chunk: AIMessageChunk) -> str:
        """Returns the text that can be shown now."""
        self._chunks.append(chunk)
        if chunk.usage_metadata:
            self._usage = add_usage(self._usage, chunk.usage_metadata)
        ended = ending_in(chunk.response_metadata)
        if ended and (self.ending in (None, "whole") or ended[0] == "blocked"):  # No later word makes it whole again.
            self.ending, self.reason = ended
        self._raw += chunk.text
        if self.started:
            self.text += chunk.text
            return str(chunk.text)
        self.has_thought = self.has_thought or self._shows_thought(chunk)
        text = self._after_thinking()
        if _THINK.startswith(text) or (self.starts_in_thought and not _UNOPENED_END.search(self._raw)):
            return ""
        self.started, self.text = True, text
        return text

    def rest(self) -> str:
        """What has not been streamed, with what was held back because it might have been thought."""
        is_all_thought = self.starts_in_thought and self.ending == "at_limit"
        text = self.text if self.started or is_all_thought else self._after_thinking()
        return text.removeprefix("".join(chunk.message.text for chunk in self.sent))

    def drop_unopened_thought(self, call: Call) -> None:
        """Takes out thought that only its closing tag gave away, unless that tag may be the user's data."""
        thought, *after = _UNOPENED_END.split(self.text, maxsplit=1)
        is_code = not thought.endswith("\n") and leaves_fence_open(thought)
        if not after or is_code or _THINK in thought or self.has_thought or self.starts_in_thought:
            return
        if not any(_END_THINK in message.text for message in call.messages):
            # LangChain joins the chunks only after the last, so the message that it returns is without them.
            while self.sent:
                self.sent.pop().message.content = ""
            self.text, self.has_thought, self.starts_in_thought = after[0].lstrip(), True, True

    def tool_calls(self) -> list[ToolCallChunk]:
        parts = [
            AIMessageChunk(content="", tool_call_chunks=c.tool_call_chunks) for c in self._chunks if c.tool_call_chunks
        ]
        return (AIMessageChunk(content="") + parts).tool_call_chunks

    def kept(self) -> dict[str, Any]:
        """What the provider must see again beside its tool calls."""
        parts = [AIMessageChunk(content=c.content, additional_kwargs=c.additional_kwargs) for c in self._chunks]
        whole = AIMessageChunk(content=[]) + parts
        kept = {key: whole.additional_kwargs.get(key) for key in (GEMINI_SIGNATURES, "reasoning_content")}
        if any(chunk.response_metadata.get("model_provider") == "anthropic" for chunk in self._chunks):
            blocks = [block for block in whole.content if isinstance(block, dict)]
            kept[SIGNED_THINKING] = [block for block in blocks if block["type"] in ("thinking", "redacted_thinking")]
        return {key: value for key, value in kept.items() if value}

    def was_lost_to_thought(self, call: Call) -> bool:
        """Whether thinking used up the length limit, or met a stop sequence before the reply began."""
        usage = self.usage(0)
        unseen = usage["output_tokens"] - len(self._raw.encode(errors="replace"))  # A token is a byte at least.
        wrote_unseen = unseen >= THOUGHT_FROM_TOKENS or (self.ending == "at_limit" and not self._raw)
        # Ollama shows nothing of a tool call that was cut off, either.
        thought = self.has_thought or (wrote_unseen and not call.tools)
        if not (thought or usage.get("output_token_details", {}).get("reasoning")):
            return False
        is_empty = not (self.text or self.rest() or self.tool_calls())
        return self.ending == "at_limit" or (self.ending == "whole" and is_empty and bool(call.stop or call.choices))

    def usage(self, prompt_tokens: int) -> UsageMetadata:
        """The provider's count, or else an estimate."""
        written = estimate_tokens(self._raw + "".join(f"{call['name']}{call['args']}" for call in self.tool_calls()))
        return self._usage or counted(prompt_tokens, written)

    def _shows_thought(self, chunk: AIMessageChunk) -> bool:
        text = self._raw.lstrip()
        if text.startswith(_THINK):
            return bool(text.removeprefix(_THINK).partition(_END_THINK)[0].strip())
        if any(block["type"] == "reasoning" for block in chunk.content_blocks):
            return True
        is_silent = not self._raw and not any(each.tool_call_chunks for each in self._chunks)
        return is_silent and len(self._chunks) >= THOUGHT_FROM_TOKENS

    def _after_thinking(self) -> str:
        # Only a block at the start is reasoning: further on, the same characters may be the user's data.
        text = self._raw.lstrip()
        if text.startswith(_THINK):
            return text.partition(_END_THINK)[2].lstrip()
        return _UNOPENED_END.split(text, maxsplit=1)[-1].lstrip() if self.starts_in_thought else text
