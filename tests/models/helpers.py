import base64
import time
from collections.abc import Callable
from typing import Any

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from calliope.core.errors import ModelError
from calliope.models.catalog import Models


def wait_until(condition: Callable[[], object], seconds: float = 60) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.01)


def settled_health(models: Models, seconds: float = 60) -> dict[str, Any]:
    models.start()
    wait_until(lambda: all(role["status"] != "loading" for role in models.health()["roles"].values()), seconds)
    return models.health()


def failure_of(models: Models, prompt: str = "Hello", **options: Any) -> ModelError:
    with pytest.raises(ModelError) as raised:
        models.for_role("sql").invoke(prompt, **options)
    return raised.value


def price(item: str) -> str:
    """What an item costs."""
    return f"{item} costs 3"


def calling(**arguments: Any) -> AIMessage:
    return AIMessage("", tool_calls=[{"name": "price", "args": arguments, "id": "call_0"}])


def read_png(path: str) -> tuple[str, bytes] | None:
    return ("image/png", base64.b64decode(PNG_BASE64)) if path.endswith(".png") else None


PNG_BASE64 = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
AFTER_A_RESULT = [HumanMessage("Tea?"), calling(item="tea"), ToolMessage("tea costs 3", tool_call_id="call_0")]
