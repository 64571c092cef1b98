"""Has a model pick one of a few names, such as an agent's or a datasource's."""

from calliope.agents.replies import named_choice
from calliope.models.gateway import ModelGateway
from calliope.models.prompts import Messages

NAME_TOKENS = 24
TALK_TOKENS = 2048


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
