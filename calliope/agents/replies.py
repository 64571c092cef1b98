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


def named_choice(reply: str, names: list[str]) -> str | None:
    """A bare name, or the first one in a short sentence or a JSON object."""
    by_lower_case = {name.lower(): name for name in names}
    any_name = "|".join(map(re.escape, sorted(by_lower_case, key=len, reverse=True)))
    found = re.search(rf"(?<![\w-])({any_name})(?![\w-])", reply.lower())
    return by_lower_case[found[1]] if found else None
