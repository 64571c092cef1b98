"""How long a prompt is, and how long it may be, without asking a tokenizer."""

import re
from dataclasses import dataclass

LOCAL_PROMPT_TOKENS = 6144
HOSTED_PROMPT_TOKENS = 32_768
REPLY_TOKENS = 2048
# The true cost depends on the model and the size: from 256 to some thousands.
IMAGE_TOKENS = 768
# Reasoning counts against a model's output limit, so a tight `max_tokens` would leave no room for the reply.
THINKING_TOKENS = 8192

# Dividing the length by four undercounts what this service sends most: numbers, punctuation and identifiers.
_PIECE = re.compile(r" ?[A-Z]?[a-z]{1,7}| ?[A-Z]{1,4}|[ \r\n]{2,8}| ?[!-/:-@\[-`{-~]{1,2}|.", re.DOTALL)


def estimate_tokens(text: str) -> int:
    """Errs on the high side."""
    return _PIECE.subn("", text)[1]


@dataclass(frozen=True)
class Window:
    """A context window, split between the prompt and the reply."""

    prompt: int
    reply: int

    @classmethod
    def fit(cls, prompt: int, model_limit: int | None = None) -> "Window":
        if model_limit is None:
            return cls(prompt, REPLY_TOKENS)
        reply = min(REPLY_TOKENS, model_limit // 4)
        return cls(min(prompt, model_limit - reply), reply)

    @property
    def total(self) -> int:
        return self.prompt + self.reply
