"""Calliope: data-analysis agents behind one HTTP API. This is its client; `calliope.compose` extends the server."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calliope.client import *  # noqa: F403 - it holds only what users import


def __getattr__(name: str) -> Any:
    """Gives the client's classes. They are imported on first use, so that `%load_ext calliope` is instant."""
    if name == "__all__":
        return __dir__()
    if name[:1].isupper() and name in __dir__():
        return getattr(import_module("calliope.client"), name)
    raise AttributeError(f"module 'calliope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [name for name in vars(import_module("calliope.client")) if name[0].isupper()]


def load_ipython_extension(shell: Any) -> None:
    import_module("calliope.magic").register(shell)
