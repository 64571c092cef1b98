import os
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, redirect_stdout
from pathlib import Path

import click

from calliope.cli.connection import connect
from calliope.core.deployment import load_deployment


@click.command()
@click.option(
    "--folder",
    "folders",
    multiple=True,
    type=click.Path(path_type=Path),
    help="Let the assistant have the files in it analysed. Repeat it for more.",
)
def mcp(folders: tuple[Path, ...]) -> None:
    """Be an MCP server on stdio, for another assistant."""
    # The protocol gets stdout to itself before a config.py or a child process can print there.
    protocol = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)

    from calliope.mcp.folders import Folders
    from calliope.mcp.server import build_server

    deployment = load_deployment()
    offered = Folders(folders, deployment.settings)
    with protocol, connect(deployment=deployment) as client, redirect_stdout(protocol):
        build_server(client, offered, lifespan=_printing_to_stderr).run()


@asynccontextmanager
async def _printing_to_stderr(_server: object) -> AsyncIterator[None]:
    """Begins as soon as the SDK has taken its stream from `sys.stdout`."""
    with redirect_stdout(sys.stderr):
        yield
