"""Gathers a provider's chunks into plain text, one usage count and one reason for ending."""

from langchain_core.messages import AIMessageChunk, UsageMetadata
from langchain_core.messages.ai import add_usage

from calliope.models.tokens import estimate_tokens

_THINK, _END_THINK = "<think>", "</think>"
# Each provider has its own field and words for why a reply ended.
_FINISH_FIELDS = ("finish_reason", "done_reason", "stop_reason")
_CUT_OFF = {"length", "max_tokens"}
_BLOCKED = {"safety", "prohibited_content", "blocklist", "recitation", "spii", "content_filter", "refusal"}


class Reply:
    def __init__(self) -> None:
        self.finish_reason = ""
        self.block_reason = ""
        self.started = False
        self._raw = ""
        self._usage: UsageMetadata | None = None

    def add(self, chunk: AIMessageChunk) -> str:
        """Returns the text that can be shown now."""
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
            return str(chunk.text)
        text = self._after_thinking()
        if _THINK.startswith(text):
            return ""
        self.started = True
        return text

    def rest(self) -> str:
        """What was held back because it might have opened a <think> block."""
        return "" if self.started else self._after_thinking()

    @property
    def hit_limit(self) -> bool:
        return self.finish_reason in _CUT_OFF

    def usage(self, prompt_tokens: int) -> UsageMetadata:
        """The provider's count, or else an estimate."""
        written = estimate_tokens(self._raw)
        return self._usage or UsageMetadata(
            input_tokens=prompt_tokens, output_tokens=written, total_tokens=prompt_tokens + written
        )

    def _after_thinking(self) -> str:
        # Only a block at the start is reasoning: further on, the same characters may be the user's data.
        text = self._raw.lstrip()
        return text.partition(_END_THINK)[2].lstrip() if text.startswith(_THINK) else text
