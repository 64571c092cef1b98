"""Gathers a provider's chunks into plain text, tool calls, one usage count and one reason for ending."""

from typing import Any

from langchain_core.messages import AIMessageChunk, ToolCallChunk, UsageMetadata
from langchain_core.messages.ai import add_usage

from calliope.models.tokens import estimate_tokens
from calliope.models.tool_calls import GEMINI_SIGNATURES

# Anthropic's signed reasoning. It is kept out of the content, which another provider may be sent.
SIGNED_THINKING = "signed_thinking"

_THINK, _END_THINK = "<think>", "</think>"
# Each provider has its own field and words for why a reply ended.
_FINISH_FIELDS = ("finish_reason", "done_reason", "stop_reason")
_CUT_OFF = {"length", "max_tokens", "model_context_window_exceeded"}
_BLOCKED = {"safety", "prohibited_content", "blocklist", "recitation", "spii", "content_filter", "refusal"}


class Reply:
    def __init__(self) -> None:
        self.finish_reason = ""
        self.block_reason = ""
        self.started = False
        self.text = ""
        self._raw = ""
        self._chunks: list[AIMessageChunk] = []
        self._usage: UsageMetadata | None = None

    def add(self, chunk: AIMessageChunk) -> str:
        """Returns the text that can be shown now."""
        self._chunks.append(chunk)
        if chunk.usage_metadata:
            self._usage = add_usage(self._usage, chunk.usage_metadata)
        metadata = chunk.response_metadata
        for field in _FINISH_FIELDS:
            self.finish_reason = str(metadata.get(field) or self.finish_reason).lower()
        if self.finish_reason in _BLOCKED:
            self.block_reason = self.finish_reason
        if reason := (metadata.get("prompt_feedback") or {}).get("block_reason"):
            self.block_reason = str(getattr(reason, "name", reason)).lower()
        self._raw += chunk.text
        if self.started:
            self.text += chunk.text
            return str(chunk.text)
        text = self._after_thinking()
        if _THINK.startswith(text):
            return ""
        self.started, self.text = True, text
        return text

    def rest(self) -> str:
        """What was held back because it might have opened a <think> block."""
        return "" if self.started else self._after_thinking()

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

    @property
    def hit_limit(self) -> bool:
        return self.finish_reason in _CUT_OFF

    def usage(self, prompt_tokens: int) -> UsageMetadata:
        """The provider's count, or else an estimate."""
        written = estimate_tokens(self._raw + "".join(f"{call['name']}{call['args']}" for call in self.tool_calls()))
        return self._usage or UsageMetadata(
            input_tokens=prompt_tokens, output_tokens=written, total_tokens=prompt_tokens + written
        )

    def _after_thinking(self) -> str:
        # Only a block at the start is reasoning: further on, the same characters may be the user's data.
        text = self._raw.lstrip()
        return text.partition(_END_THINK)[2].lstrip() if text.startswith(_THINK) else text
