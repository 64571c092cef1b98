"""What a `config.py` extends Calliope with."""

from calliope.compose.context import Context
from calliope.compose.registry import Registry
from calliope.core.settings import Settings

__all__ = ["Context", "Registry", "Settings"]
