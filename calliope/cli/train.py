from pathlib import Path
from typing import Any

import click

from calliope.cli.connection import connect


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--datasource")
@click.option("--ddl", help="A CREATE statement.")
@click.option("--documentation", help="A rule or a definition, in words.")
@click.option("--always", is_flag=True, help="Put the documentation into every prompt.")
@click.option("--question", help="Goes with --sql.")
@click.option("--sql")
def train(paths: tuple[Path, ...], datasource: str | None, always: bool, **texts: str | None) -> None:
    """Train on the options given, and on PATHS: a dbt project, a data dictionary, saved queries, Markdown or a folder.

    Each replaces what it held when it was last trained. What cannot be used is left out, with the reason.
    """
    given: dict[str, Any] = {name: text for name, text in texts.items() if text is not None}
    if not (paths or given):
        raise click.UsageError("Give a file or a folder, or --ddl, --documentation, or --question with --sql.")
    ids: set[str] = set()
    with connect() as client:
        if given:
            flags = {"always": True} if always and "documentation" in given else {}
            ids.update(client.train(datasource=datasource, items=[given | flags]))
        if paths:
            imported = client.import_files(*paths, datasource=datasource, skip_invalid=True, always=always)
            ids.update(imported.ids)
            for taken in imported.taken:
                click.echo(str(taken))
    if not ids:
        raise click.ClickException("Nothing was trained.")
    click.echo(f"Trained on {len(ids)} item{'' if len(ids) == 1 else 's'}.")
