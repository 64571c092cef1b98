"""The base of request bodies, and the kinds of text that they hold."""

from contextvars import ContextVar
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict

from calliope.core.errors import TooLarge

longest_text: ContextVar[int] = ContextVar("longest_text")  # set for each request


def _not_too_long(text: str) -> str:
    if len(text) > (most := longest_text.get()):
        raise TooLarge("too_large", f"A message or other text is longer than MAX_MESSAGE_CHARACTERS ({most:,}).")
    return text


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


Bounded = Annotated[str, AfterValidator(_not_too_long)]
Code = Annotated[Bounded, AfterValidator(_not_blank)]
Text = Annotated[Code, AfterValidator(str.strip)]


class Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)
