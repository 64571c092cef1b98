from pathlib import Path

import click

from calliope.cli.connection import connect


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, writable=True, path_type=Path))
@click.option("--datasource", help="Only this one's.")
def questions(file: Path, datasource: str | None) -> None:
    """Write the test questions and the confirmed answers to FILE, a .jsonl file for `eval`."""
    if file.suffix.lower() != ".jsonl":
        raise click.BadParameter("its name must end in .jsonl", param_hint="FILE")
    with connect() as client:
        listed = client.questions(datasource)
        for each in listed:
            if each.problem:
                click.echo(f"LEFT OUT: {each.question}\n    {each.problem}", err=True)
        if not (origins := [each.origin for each in listed if not each.problem]):
            raise click.ClickException("There is no test question or confirmed answer to write.")
        try:
            client.export_questions(file, datasource=datasource)
        except OSError as error:
            raise click.ClickException(f"Cannot write {file}: {error.strerror}.") from None
    click.echo(f"Wrote {file}. Test questions: {origins.count('test')}. Confirmed: {origins.count('confirmed')}.")
