from pathlib import Path

import click

from calliope.cli.connection import connect
from calliope.core.runs import Run
from calliope.core.table import Table

SHOWN_ROWS = 20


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
def ask(
    question: tuple[str, ...],
    files: tuple[Path, ...],
    session: str | None,
    agent: str | None,
    datasource: str | None,
    as_json: bool,
) -> None:
    """Ask a question, and print the answer with the SQL or code behind it."""
    with connect(session) as client:
        for path in files:
            for note in client.upload(path)["notes"]:
                _say(f"{path.name}: {note['message']}", err=True)
        run = client.chat(" ".join(question), agent=agent, datasource=datasource)
        while run.status == "needs_approval":
            asked = run.approvals[0]
            _say(f"{asked.tool}: {asked.arguments}" if asked.tool else asked.code or "", err=True)
            run = client.approve(run, click.confirm("Allow this call?" if asked.tool else "Run this code?", err=True))
    if as_json:
        click.echo(run.model_dump_json(indent=2))
    else:
        _print(run)
    if run.status != "completed":
        raise SystemExit(1)


def _print(run: Run) -> None:
    code = [step.code for step in run.steps if step.code and step.status == "completed"]
    made = [f"File: {file['path']}" for file in run.files]
    if run.charts:
        made.append("A chart was drawn; --json prints its Plotly figure.")
    parts = [
        run.answer or f"The run is {run.status}.",
        *map(_format, run.tables),
        *code,
        run.stdout.strip(),
        "\n".join(made),
    ]
    _say("\n\n".join(filter(None, parts)))
    for warning in run.warnings:
        _say(f"Warning: {warning.message}", err=True)
    _say(f"\nTo follow up: --session {run.session_id}", err=True)


def _format(table: Table) -> str:
    rows = [[column.name for column in table.columns]]
    rows += [
        ["NULL" if value is None else " ".join(str(value).split()) for value in row] for row in table.rows[:SHOWN_ROWS]
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(table.rows) > SHOWN_ROWS or table.truncated:
        lines.append(f"(the first {len(rows) - 1} of {table.row_count or 'many'} rows)")
    return "\n".join(lines)


def _say(text: str, *, err: bool = False) -> None:
    """Control characters are shown, not sent: they could hide a line of the code that is up for approval."""
    shown = (c if c.isprintable() or c in "\n\t" or (c.isspace() and c > "\x9f") else ascii(c)[1:-1] for c in text)
    click.echo("".join(shown), err=err)
