"""Calliope: data-analysis agents behind one HTTP API. This is its client; `calliope.compose` extends the server."""

from calliope.client import Client
from calliope.core.errors import CalliopeError

__all__ = ["CalliopeError", "Client"]
