"""How a reply ended. Only the reasons listed here are good: any other means that it broke off."""

from collections.abc import Mapping
from typing import Any, Literal

Ending = Literal["whole", "at_limit", "blocked", "broken"]

# Each provider has a field of its own.
_FIELDS = ("finish_reason", "done_reason", "stop_reason", "stopReason")
_REASONS: dict[Ending, set[str]] = {
    "blocked": {"safety", "prohibited_content", "blocklist", "recitation", "spii", "content_filter", "refusal"},
    "at_limit": {"length", "max_tokens", "model_length", "model_context_window_exceeded"},
    "whole": {
        *("stop", "tool_calls", "function_call"),  # OpenAI; the first also Gemini, Ollama and the embedded engine
        *("end_turn", "stop_sequence", "tool_use"),  # Anthropic and Bedrock
        *("eos", "eos_token", "end"),  # Servers that are compatible with OpenAI
        *("complete", "tool_call"),  # Cohere; the second also LangChain's own word
    },
}


def ending_in(metadata: Mapping[str, Any]) -> tuple[Ending, str] | None:
    """The ending that a chunk tells of, and the provider's word for it."""
    if blocked := (metadata.get("prompt_feedback") or {}).get("block_reason"):
        return "blocked", _word(blocked)
    # LangChain translates the words of some providers, and knows of a refusal that ends with a plain "stop".
    given = next(filter(None, map(metadata.get, _FIELDS)), None), metadata.get("normalized_finish_reason")
    words = [_word(reason) for reason in given if reason]
    for ending, reasons in _REASONS.items():
        if known := [word for word in words if word in reasons]:
            return ending, known[0]
    return ("broken", words[0]) if words else None


def _word(reason: object) -> str:
    return str(getattr(reason, "name", reason)).lower()
