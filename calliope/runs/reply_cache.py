"""Remembers the model's replies within one step, by model, options and prompt."""

import hashlib
import json
from collections.abc import Sequence
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, Generation

from calliope.core.ids import new_id
from calliope.core.principal import Principal
from calliope.store.replies import ReplyStore

_KEPT_FIELDS = {"content", "tool_calls", "invalid_tool_calls", "response_metadata"}


class ReplyCache(BaseCache):
    """The cache of one step. It stores nothing before `keep`, or a reply that failed the step would do so again."""

    def __init__(self, store: ReplyStore, principal: Principal) -> None:
        self._store = store
        self._principal = principal
        self._new: dict[str, Any] = {}

    def lookup(self, prompt: str, llm_string: str) -> Sequence[Generation] | None:
        if (reply := self._store.find(self._principal, _fingerprint(prompt, llm_string))) is None:
            return None
        reply["tool_calls"] = [call | {"id": new_id()} for call in reply["tool_calls"]]
        return [ChatGeneration(message=AIMessage(**reply))]

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Any]) -> None:
        reply = return_val[0].message
        # A reply that was cut off, or is empty, may be whole the next time.
        if reply.response_metadata.get("finish_reason") != "length" and (reply.text or reply.tool_calls):
            self._new[_fingerprint(prompt, llm_string)] = reply.model_dump(mode="json", include=_KEPT_FIELDS)

    def clear(self, **kwargs: Any) -> None:
        self._new.clear()

    def keep(self) -> None:
        if self._new:
            self._store.add(self._principal, self._new)


def _fingerprint(prompt: str, llm_string: str) -> str:
    """The cache's key: a digest of what the model reads, without the ids and counts that differ in each run."""
    read = [
        (each["type"], each["content"], [(call["name"], call["args"]) for call in each.get("tool_calls", ())])
        for each in (message["kwargs"] for message in json.loads(prompt))
    ]
    return hashlib.sha256(json.dumps([llm_string, read], sort_keys=True).encode()).hexdigest()
