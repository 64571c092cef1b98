from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from calliope.cli.connection import connect
from calliope.core.errors import CalliopeError, InvalidInput, StartupError

if TYPE_CHECKING:
    from calliope.evals.evaluation import Scored, Task

_COLUMNS = ("id", "datasource", "question", "hint", "sql")


def _as_share(_context: click.Context, _option: click.Parameter, value: float | None) -> float | None:
    if value is not None and not 0 <= value <= 1:  # click's own range lets NaN through.
        raise click.BadParameter("give a share from 0 to 1, such as 0.8.")
    return value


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
@click.option("--min-accuracy", type=float, callback=_as_share, help="Exit with 1 under this share right, such as 0.8.")
@click.option(
    "--against",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="An earlier run's results. Exit with 1 if an item that was right there is now wrong.",
)
def evaluate(
    questions: Path,
    datasource: str | None,
    files: Path | None,
    results: Path | None,
    restart: bool,
    min_accuracy: float | None,
    against: Path | None,
) -> None:
    """Score the agents on QUESTIONS: a .jsonl, .json, .csv or .xlsx file with `question` and gold `sql`.

    In JSON, an item may instead be a task with `file`, `question` and `answers`.

    With --min-accuracy or --against, every question is asked afresh, and the exit code is 0 for a pass, 1 for a
    failure, and 2 if it could not be decided.
    """
    from calliope.evals.evaluation import read_baseline
    from calliope.evals.gate import Baseline, Exit, Gate

    path = results or Path(f"{questions.stem}.results.jsonl")
    read_cases = partial(_read_cases, questions, datasource, files or questions.parent)
    if min_accuracy is None and against is None:
        _report(_score(read_cases(), path, restart=restart))
        return
    try:
        if against and path.exists() and path.samefile(against):
            raise click.ClickException(f"This run's results would overwrite {against}. Name another with --results.")
        gate = Gate(read_cases(), min_accuracy, Baseline(read_baseline(against)) if against else None)
        _report(scored := _score(gate.cases, path, restart=True))
    except (click.ClickException, CalliopeError, StartupError) as error:
        click.echo(f"Error: {error}", err=True)
        verdict = Exit.UNDECIDED
    else:
        verdict, findings = gate.judge(scored)
        click.echo("".join(f"\n{each.exit.name}: {each.text}" for each in findings))
    click.echo(f"Gate: {verdict.name}")
    raise SystemExit(verdict.value)


def _score(cases: "Sequence[Task]", path: Path, *, restart: bool) -> "list[Scored]":
    from tqdm import tqdm

    from calliope.evals import evaluation

    done = evaluation.read_results(path)
    with connect() as client:
        client.wait_until_indexed()  # First, so that kept results outlast a restart that finds no server.
        try:
            path.open("w" if restart else "a").close()
        except OSError as error:
            raise click.ClickException(f"Cannot write {path}: {error.strerror}. Name another with --results.") from None
        if restart:
            done = {}
        elif kept := sum(case.key in done for case in cases):
            click.echo(f"{kept} of {len(cases)} results are taken from {path}. --restart asks them again.", err=True)
        return list(tqdm(evaluation.evaluate(client, cases, path, done), total=len(cases), unit="question"))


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
        whole = sum(all(result.is_right for result in case.results) for case in scored)
        click.echo(f"Dialogues with every turn right: {whole} of {len(scored)}")
