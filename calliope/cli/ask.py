from pathlib import Path
from typing import Any

import click

from calliope.cli.connection import connect
from calliope.client.display import describe_approval, printable


@click.command()
@click.argument("question", nargs=-1, required=True)
@click.option(
    "--file",
    "files",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Upload it first.",
)
@click.option("--session", help="Continue this session.")
@click.option("--agent", help="sql or codeact, in place of the router's choice.")
@click.option("--datasource")
@click.option("--json", "as_json", is_flag=True, help="Print the whole run as JSON.")
def ask(question: tuple[str, ...], files: tuple[Path, ...], session: str | None, as_json: bool, **options: Any) -> None:
    """Ask a question, and print the answer with the SQL or code behind it."""
    with connect(session) as client:
        for path in files:
            for note in client.upload(path).notes:
                click.echo(printable(note.message), err=True)
        run = client.chat(" ".join(question), check=False, **options)
        while run.status == "needs_approval":
            asked = run.approvals[0]
            click.echo(describe_approval(asked), err=True)
            approved = click.confirm("Allow this call?" if asked.tool else "Run this code?", err=True)
            run = client.approve(run, approved, check=False)
    if as_json:
        click.echo(run.model_dump_json(indent=2))
    else:
        click.echo(str(run.model_copy(update={"warnings": []})))
        for warning in run.warnings:
            click.echo(printable(f"Warning: {warning.message}"), err=True)
        click.echo(f"\nTo follow up: --session {run.session_id}", err=True)
    if run.status != "completed":
        raise SystemExit(1)
