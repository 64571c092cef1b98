import time
from collections.abc import Callable
from typing import Any

import pytest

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
