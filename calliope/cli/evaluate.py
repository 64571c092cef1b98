from pathlib import Path
from typing import TYPE_CHECKING

import click

from calliope.cli.connection import connect
from calliope.core.errors import InvalidInput

if TYPE_CHECKING:
    from calliope.evals.evaluation import Scored, Task

_COLUMNS = ("id", "datasource", "question", "hint", "sql")


@click.command("eval")
@click.argument("questions", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--datasource", help="For the questions that name none.")
@click.option(
    "--files",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The folder of the tasks' files. By default, that of QUESTIONS.",
)
@click.option(
    "--results",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="Where each result is kept, and resumed from. By default <name>.results.jsonl in the current folder.",
)
@click.option("--restart", is_flag=True, help="Drop the kept results, and ask every question again.")
def evaluate(questions: Path, datasource: str | None, files: Path | None, results: Path | None, restart: bool) -> None:
    """Score the agents on QUESTIONS: a .jsonl, .json, .csv or .xlsx file with `question` and gold `sql`.

    In JSON, an item may instead be a task with `file`, `question` and `answers`.
    """
    from tqdm import tqdm

    from calliope.evals import evaluation

    cases = _read_cases(questions, datasource, files or questions.parent)
    path = results or Path(f"{questions.stem}.results.jsonl")
    done = evaluation.read_results(path)
    try:
        path.open("w" if restart else "a").close()
    except OSError as error:
        raise click.ClickException(f"Cannot write {path}: {error.strerror}. Name another with --results.") from None
    if restart:
        done = {}
    elif kept := sum(case.key in done for case in cases):
        click.echo(f"{kept} of {len(cases)} results are taken from {path}. --restart asks them again.", err=True)
    with connect() as client:
        client.wait_until_indexed()
        scored = list(tqdm(evaluation.evaluate(client, cases, path, done), total=len(cases), unit="question"))
    _report(scored)


def _read_cases(path: Path, datasource: str | None, files: Path) -> "list[Task]":
    from pydantic import ValidationError

    from calliope.evals.evaluation import Case
    from calliope.evals.file_tasks import FileTask
    from calliope.ingest.objects import read_objects

    cases: list[Task] = []
    try:
        for fields in read_objects(path, _COLUMNS, lambda note: click.echo(f"{path}: {note}", err=True)):
            if "file" in fields:
                cases.append(FileTask(**fields | {"file": files / str(fields["file"])}))
            else:
                cases.append(Case(**fields | {"datasource": fields.get("datasource") or datasource}))
    except ValidationError as error:
        first = error.errors()[0]
        field = next((part for part in first["loc"] if part in (*_COLUMNS, *FileTask.model_fields)), "turns")
        raise click.ClickException(f"{path}: item {len(cases) + 1}, {field}: {first['msg']}.") from None
    except InvalidInput as error:
        raise click.ClickException(f"{path}: {error.message}") from None
    if not cases:
        raise click.ClickException(f"{path} holds no questions.")
    return cases


def _report(scored: "list[Scored]") -> None:
    from calliope.evals.evaluation import Summary

    for case in scored:
        for result in (result for result in case.results if result.verdict in ("wrong", None)):
            label = "WRONG" if result.verdict else "NOT SCORED, as its gold query failed"
            click.echo(f"{label}: {'' if case.id is None else f'[{case.id}] '}{result.question}")
            for detail in filter(None, [result.sql, result.problem, result.difference, ", ".join(result.warnings)]):
                click.echo(f"    {' '.join(detail.split())}")
    total = Summary.of([result for case in scored for result in case.results])
    low, high = total.interval
    click.echo(
        f"\nRight: {total.right} of {total.questions} ({total.right / total.questions:.0%}; "
        f"95% interval {low:.0%} to {high:.0%}), {total.exact} of them exact\n"
        f"Wrong with no warning: {total.silently_wrong}\n"
        f"Median time: {total.median_seconds:.1f} s\n"
        f"Tokens for a question: {total.mean_input_tokens:.0f} in, {total.mean_output_tokens:.0f} out"
    )
    if any(len(case.results) > 1 for case in scored):
        whole = sum(all(result.verdict in ("exact", "right") for result in case.results) for case in scored)
        click.echo(f"Dialogues with every turn right: {whole} of {len(scored)}")
