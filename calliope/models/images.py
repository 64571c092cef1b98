"""Puts an image's bytes where a message only names its file."""

import base64
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from langchain_core.messages import BaseMessage

from calliope.core.errors import ModelError
from calliope.models.messages import Block, add_to_user_turn, blocks_of, last_user_turn, text_block, with_blocks
from calliope.models.prompts import Prompts
from calliope.models.served import Call, ServedModel

ReadImage = Callable[[str], tuple[str, bytes] | None]

# So that a long session's images do not use up the prompt budget for good.
EARLIER_IMAGES = 3


def is_image(block: Block) -> bool:
    return block.get("type") in ("image", "image_url")


def count_images(messages: Sequence[BaseMessage]) -> int:
    return sum(is_image(block) for message in messages for block in blocks_of(message))


def not_taken(served: ServedModel) -> ModelError:
    message = f"The {served.label} takes no images. Use a model with vision, or send the message without them."
    return ModelError("model_takes_no_images", message, status=422)


@dataclass(frozen=True)
class Images:
    sent: Sequence[str]  # with this run's message
    read: ReadImage | None
    prompts: Prompts

    def resolve(self, call: Call, served: ServedModel) -> list[BaseMessage]:
        messages = list(call.messages)
        named = [path for message in messages for block in blocks_of(message) if (path := _path(block))]
        if not call.choices and (missing := [path for path in dict.fromkeys(self.sent) if path not in named]):
            messages = add_to_user_turn(messages, [{"type": "image", "file_id": path} for path in missing])
        shown = {*self.sent, *[path for path in named if path not in self.sent][-EARLIER_IMAGES:]}
        latest = last_user_turn(messages)

        def resolve_one(block: Block, place: int) -> Block:
            path = _path(block)
            image = (self._load(path) if path in shown else None) if path else block
            if image and served.takes_images:
                return image
            is_new = path in self.sent if path else place == latest
            # Routing goes on without it, as the agent's model may well take it.
            if image and is_new and not call.choices:
                raise not_taken(served)
            return text_block(self.prompts.render("models/image_note", path=path))

        return [
            with_blocks(message, [resolve_one(each, place) if is_image(each) else each for each in blocks_of(message)])
            if count_images([message])
            else message
            for place, message in enumerate(messages)
        ]

    def _load(self, path: str) -> Block | None:
        if not (found := self.read and self.read(path)):
            return None
        media_type, data = found
        return {"type": "image", "mime_type": media_type, "base64": base64.b64encode(data).decode()}


def _path(block: Block) -> str:
    return str(block.get("file_id") or "") if is_image(block) else ""
