"""Finds the code in a model's reply."""

import re
from textwrap import dedent

_REASONING = re.compile(r"<think>.*?(</think>|\Z)", re.DOTALL)
# The last fence may be left open, as when a stop sequence ends the reply.
_FENCE = re.compile(
    r"(?P<mark>```+|~~~+)(?:[ \t]*(?P<language>[\w+-]*)[ \t]*\r?\n)?(?P<body>.*?)(?:(?P=mark)|\Z)", re.DOTALL
)


def without_reasoning(reply: str) -> str:
    return _REASONING.sub("", reply).strip()


def fenced_blocks(reply: str) -> list[tuple[str, str]]:
    """Each block's language, in lower case or empty, and its text."""
    blocks = [((m["language"] or "").lower(), dedent(m["body"]).strip()) for m in _FENCE.finditer(reply)]
    return [(language, body) for language, body in blocks if body]
