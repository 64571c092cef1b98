"""Finds the name that was chosen in a model's reply."""

import re

SHORT_SENTENCE_WORDS = 10


def named_choice(reply: str, names: list[str], *, is_whole: bool = True) -> str | None:
    """The name that a reply chooses: alone on its first or last line, or the only one in a short sentence or in JSON.

    A name that comes up in longer talk, or in talk that was cut off, may be one that the model was ruling out.
    """
    by_lower_case = {name.lower(): name for name in names}
    text = reply.rpartition("</think>")[2].strip().lower()
    lines = [line.strip(" \t*`'\".") for line in text.splitlines()]
    for line in lines[:1] + (lines[-1:] if is_whole else []):
        if line in by_lower_case:
            return by_lower_case[line]
    any_name = "|".join(map(re.escape, sorted(by_lower_case, key=len, reverse=True)))
    found = set(re.findall(rf"(?<![\w-])({any_name})(?![\w-])", text))
    is_plain = is_whole and len(found) == 1 and len(text.split()) <= SHORT_SENTENCE_WORDS
    return by_lower_case[found.pop()] if is_plain else None
