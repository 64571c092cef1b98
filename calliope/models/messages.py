"""Small edits to a prompt. The caller's messages are never changed."""

import json
from collections.abc import Sequence
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage

Block = dict[str, Any]


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def text_block(text: str) -> Block:
    return {"type": "text", "text": text}


def blocks_of(message: BaseMessage) -> list[Block]:
    parts = [message.content] if isinstance(message.content, str) else message.content
    return [text_block(part) if isinstance(part, str) else part for part in parts if part]


def with_blocks(message: BaseMessage, blocks: Sequence[Block]) -> BaseMessage:
    """Text alone becomes one string, which every provider takes."""
    if all(block.get("type") == "text" for block in blocks):
        return message.model_copy(update={"content": "\n\n".join(block["text"] for block in blocks)})
    return message.model_copy(update={"content": list(blocks)})


def last_user_turn(messages: Sequence[BaseMessage]) -> int | None:
    return max((place for place, message in enumerate(messages) if isinstance(message, HumanMessage)), default=None)


def add_to_user_turn(messages: Sequence[BaseMessage], blocks: Sequence[Block]) -> list[BaseMessage]:
    place = last_user_turn(messages)
    if place is None:
        return [*messages, with_blocks(HumanMessage(""), blocks)]
    turn = with_blocks(messages[place], [*blocks_of(messages[place]), *blocks])
    return [*messages[:place], turn, *messages[place + 1 :]]
