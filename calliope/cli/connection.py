"""Gives the client commands a server."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import click

from calliope.client import Client
from calliope.core.address import recorded_address
from calliope.core.deployment import Deployment, load_deployment
from calliope.core.errors import Unavailable
from calliope.core.logs import start_logging


@contextmanager
def connect(session_id: str | None = None, *, deployment: Deployment | None = None) -> Iterator[Client]:
    """The server at CALLIOPE_URL, else the one that is using DATA_DIR, else one that lasts as long as the command."""
    deployment = deployment or load_deployment()
    settings = deployment.settings
    if url := os.environ.get("CALLIOPE_URL") or _if_answering(recorded_address(settings.data_dir)):
        yield Client(url, session_id=session_id)
        return
    click.echo("No server is running, so this command starts its own.", err=True)
    start_logging(settings)
    from calliope.app import serving

    with serving(settings.model_copy(update={"port": 0}), deployment.register, for_one_command=True) as url:
        yield Client(url, session_id=session_id)


def _if_answering(url: str | None) -> str | None:
    with suppress(Unavailable):
        return url if url and Client(url).health() else None
    return None
