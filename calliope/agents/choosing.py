"""Has a model pick one of a few names, such as an agent's or a datasource's."""

import re

from calliope.models.gateway import ModelGateway
from calliope.models.prompts import Messages

NAME_TOKENS = 24
TALK_TOKENS = 2048
SHORT_SENTENCE_WORDS = 10


def choose(model: ModelGateway, messages: Messages, names: list[str]) -> str | None:
    """The name that the model picks, or None if its reply picks none."""
    # A model that cannot be held to the names may talk first. It is then heard out.
    for limit in (NAME_TOKENS, TALK_TOKENS):
        reply = model.invoke(messages, choices=names, max_tokens=limit, allow_cut_off=True)
        is_whole = reply.response_metadata["finish_reason"] != "length"
        name = named_choice(reply.text, names, is_whole=is_whole)
        if name or is_whole or not reply.text:
            break
    return name


def named_choice(reply: str, names: list[str], *, is_whole: bool = True) -> str | None:
    """The name that a reply chooses: alone on its first or last line, or the only one in a short sentence or in JSON.

    A name that comes up in longer talk, or in talk that was cut off, may be one that the model was ruling out.
    """
    by_lower_case = {name.lower(): name for name in names}
    text = reply.strip().lower()
    lines = [line.strip(" \t*`'\".") for line in text.splitlines()]
    for line in lines[:1] + (lines[-1:] if is_whole else []):
        if line in by_lower_case:
            return by_lower_case[line]
    any_name = "|".join(map(re.escape, sorted(by_lower_case, key=len, reverse=True)))
    found = set(re.findall(rf"(?<![\w-])({any_name})(?![\w-])", text))
    is_plain = is_whole and len(found) == 1 and len(text.split()) <= SHORT_SENTENCE_WORDS
    return by_lower_case[found.pop()] if is_plain else None
