"""Calliope: data-analysis agents behind one HTTP API. This is its client; `calliope.compose` extends the server."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from calliope.client import *  # noqa: F403 - the names in its __all__


def __getattr__(name: str) -> Any:
    """Gives the client's classes. They are imported on first use, so that `%load_ext calliope` is instant."""
    if name == "__all__" or (name[:1].isupper() and name in __dir__()):
        return getattr(import_module("calliope.client"), name)
    raise AttributeError(f"module 'calliope' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(import_module("calliope.client").__all__)


def load_ipython_extension(shell: Any) -> None:
    import_module("calliope.magic").register(shell)
