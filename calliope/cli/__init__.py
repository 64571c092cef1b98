"""The `calliope-agents` command. Each subcommand imports the server's libraries only if it needs them."""

from typing import Any

import click

from calliope.cli.ask import ask, reading
from calliope.cli.doctor import doctor
from calliope.cli.evaluate import evaluate
from calliope.cli.keys import keys
from calliope.cli.mcp import mcp
from calliope.cli.questions import questions
from calliope.cli.serve import serve, stop, worker
from calliope.cli.train import train
from calliope.core.errors import CalliopeError, StartupError
from calliope.core.version import VERSION


class _OneLineErrors(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (StartupError, CalliopeError) as error:
            raise click.ClickException(str(error)) from None


@click.group(
    cls=_OneLineErrors, commands=[serve, worker, stop, keys, ask, reading, train, evaluate, questions, mcp, doctor]
)
@click.version_option(VERSION)
def main() -> None:
    """Ask questions of your databases and files. Settings come from the environment and .env."""
