"""How long a prompt is, and how long it may be, without asking a tokenizer."""

import re
from dataclasses import dataclass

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

    @property
    def total(self) -> int:
        return self.prompt + self.reply
