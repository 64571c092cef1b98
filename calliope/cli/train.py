from pathlib import Path

import click

from calliope.cli.connection import connect
from calliope.client.training import source_of


@click.command()
@click.argument("files", nargs=-1, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--datasource")
@click.option("--ddl", help="A CREATE statement.")
@click.option("--documentation", help="A rule or a definition, in words.")
@click.option("--always", is_flag=True, help="Put the documentation into every prompt.")
@click.option("--question", help="Goes with --sql.")
@click.option("--sql")
def train(files: tuple[Path, ...], datasource: str | None, always: bool, **texts: str | None) -> None:
    """Train on the options given, and on FILES: .sql, .md, .txt, .json, .jsonl, .csv or .xlsx.

    A file replaces what it held when it was last trained.
    """
    from calliope.knowledge.training_files import read_training_file

    inputs = [
        each | {"source": source_of(path)}
        for path in files
        for each in read_training_file(path, lambda note: click.echo(note, err=True))
    ]
    if given := {name: text for name, text in texts.items() if text is not None}:
        inputs.append(given)
    if not inputs:
        raise click.UsageError("Give a file, or --ddl, --documentation, or --question with --sql.")
    if always:
        inputs = [each | {"always": True} if "documentation" in each else each for each in inputs]
    with connect() as client:
        count = len(set(client.train(datasource=datasource, items=inputs)))
    click.echo(f"Trained on {count} item{'' if count == 1 else 's'}.")
