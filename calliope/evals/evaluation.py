"""Asks each question, and keeps each result in a file as it comes, so that a run can be stopped and resumed."""

import hashlib
import statistics
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from calliope.client import Client
from calliope.core.errors import CalliopeError, InvalidInput
from calliope.core.runs import Run, Usage
from calliope.core.text_files import read_text
from calliope.evals.gold import Gold, all_rows
from calliope.evals.scoring import Verdict, wilson_interval

# With these the model did answer, but too long or not at all. Any other provider failure stops the evaluation.
FAILURES_OF_THE_ANSWER = ("model_cut_off", "model_timeout", "model_blocked", "prompt_too_long")


class Turn(BaseModel):
    question: str = Field(min_length=1)
    sql: str | list[str] | None = Field(description="A list holds alternatives. Null: the data cannot answer.")
    hint: str | None = None


class Task(BaseModel, ABC):
    """What is asked in one session."""

    id: str | int | None = None

    @property
    def key(self) -> str:
        """Changes with the task, so that an edited one is asked again."""
        return hashlib.sha256(self.identity().encode()).hexdigest()[:16]

    def identity(self) -> str:
        return self.model_dump_json()

    @property
    @abstractmethod
    def questions(self) -> list[str]: ...

    @abstractmethod
    def ask(self, client: Client) -> "list[Result]": ...


class Case(Task):
    """One question with gold SQL, or a dialogue."""

    datasource: str | None = None
    turns: list[Turn] = Field(min_length=1)

    @model_validator(mode="before")
    @classmethod
    def _of_one_turn(cls, fields: dict[str, Any]) -> dict[str, Any]:
        return fields if "turns" in fields else fields | {"turns": [fields]}

    @property
    def questions(self) -> list[str]:
        return [turn.question for turn in self.turns]

    def ask(self, client: Client) -> "list[Result]":
        return [_ask(client, self, turn) for turn in self.turns]


class Result(BaseModel):
    question: str
    verdict: Verdict | None  # None: the gold query could not be run
    sql: str | None = None
    code: str | None = None
    answer: str | None = None
    problem: str | None = None  # why there was no result to compare
    difference: str | None = None  # between the stated values and the right ones
    gold_is_blank: bool = False  # it gave no rows, or only nulls and zeros
    assumptions: list[str] = []
    warnings: list[str] = []
    seconds: float = 0
    usage: Usage = Usage()

    @property
    def is_right(self) -> bool:
        return self.verdict in ("exact", "right")

    @property
    def is_silently_wrong(self) -> bool:
        return self.verdict == "wrong" and not (self.problem or self.warnings)


class Scored(BaseModel):
    key: str
    id: str | int | None
    results: list[Result]


class Summary(BaseModel):
    questions: int
    right: int
    exact: int
    interval: tuple[float, float]
    silently_wrong: int
    median_seconds: float
    mean_input_tokens: float
    mean_output_tokens: float

    @classmethod
    def of(cls, results: Sequence[Result]) -> Self:
        scored = [result for result in results if result.verdict]
        if not scored:
            raise InvalidInput("no_gold", f"No gold query could be run. The first: {results[0].problem}")
        right = sum(result.is_right for result in scored)
        return cls(
            questions=len(scored),
            right=right,
            exact=sum(result.verdict == "exact" for result in scored),
            interval=wilson_interval(right, len(scored)),
            silently_wrong=sum(result.is_silently_wrong for result in scored),
            median_seconds=statistics.median(result.seconds for result in scored),
            mean_input_tokens=statistics.mean(result.usage.input_tokens for result in scored),
            mean_output_tokens=statistics.mean(result.usage.output_tokens for result in scored),
        )


def read_results(path: Path) -> dict[str, Scored]:
    """By key. A last line that a crash cut short is dropped."""
    *lines, unfinished = path.read_bytes().split(b"\n") if path.exists() else [b""]
    try:
        kept = {scored.key: scored for scored in map(Scored.model_validate_json, filter(bytes.strip, lines))}
    except ValidationError:
        kept = {}
    if (lines and not kept) or not (unfinished.startswith(b'{"key"') or b'{"key"'.startswith(unfinished)):
        raise InvalidInput("not_results", f"{path} holds something other than results. Name another file.")
    if unfinished:
        path.write_bytes(b"".join(line + b"\n" for line in lines))
    return kept


def read_baseline(path: Path) -> list[Scored]:
    """The results of a finished evaluation. Unlike `read_results`, it takes no damaged file, and changes none."""
    try:
        return list(map(Scored.model_validate_json, filter(str.strip, read_text(path).split("\n"))))
    except ValidationError:
        raise InvalidInput("not_results", f"--against: {path} is not a whole file of results.") from None


def evaluate(client: Client, cases: Sequence[Task], path: Path, done: dict[str, Scored]) -> Iterator[Scored]:
    """Asks the cases that `done` lacks. One with a gold query that did not run is not kept, and is tried again."""
    for case in cases:
        if case.key not in done:
            client.session_id = None
            scored = Scored(key=case.key, id=case.id, results=case.ask(client))
            client.delete_session()
            if all(result.verdict for result in scored.results):
                with path.open("a", encoding="utf-8", newline="\n") as file:
                    print(scored.model_dump_json(), file=file)
            done[case.key] = scored
        yield done[case.key]


def _ask(client: Client, case: Case, turn: Turn) -> Result:
    golds = [turn.sql] if isinstance(turn.sql, str) else turn.sql or []
    try:
        expected = [Gold(client, sql, case.datasource) for sql in golds]
    except CalliopeError as error:
        if error.status not in (413, 422):
            raise
        return Result(question=turn.question, verdict=None, problem=error.message)

    started = time.perf_counter()
    try:
        run = client.ask(turn.question, datasource=case.datasource, hint=turn.hint, held_out=True, check=False)
    except CalliopeError as error:
        if error.code not in FAILURES_OF_THE_ANSWER:
            raise
        seconds = time.perf_counter() - started
        return Result(question=turn.question, verdict="wrong", problem=error.message, seconds=seconds)
    result = Result(
        question=turn.question,
        verdict="wrong",
        sql=run.sql,
        gold_is_blank=any(gold.is_blank for gold in expected),
        assumptions=run.assumptions,
        warnings=[warning.code for warning in run.warnings],
        seconds=time.perf_counter() - started,
        usage=run.usage,
    )
    return result.model_copy(update=_compare(client, run, expected))


def _compare(client: Client, run: Run, expected: list[Gold]) -> dict[str, Any]:
    if not expected and run.outcome == "cannot_answer":
        return {"verdict": "exact"}
    if not run.tables:
        return {"problem": run.error.message if run.error else run.answer}
    try:
        rows = all_rows(client, run.tables[-1])
    except CalliopeError as error:
        return {"problem": error.message}
    verdicts = {gold.judge(rows) for gold in expected}
    return {"verdict": next((verdict for verdict in ("exact", "right") if verdict in verdicts), "wrong")}
