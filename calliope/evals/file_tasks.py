"""Tasks on files, for the CodeAct agent. The reply must state each result as `@name[value]`."""

import math
import re
import time
from pathlib import Path
from typing import Any

from pydantic import Field, FilePath, field_validator

from calliope.client import Client
from calliope.core.errors import CalliopeError
from calliope.evals.evaluation import FAILURES_OF_THE_ANSWER, Result, Task

TOLERANCE = 1e-6
_STATED = re.compile(r"@(\w+)\[((?:[^\[\]]|\[[^\[\]]*\])*)\]")


class FileTask(Task):
    file: FilePath
    question: str = Field(min_length=1)
    constraints: str | None = None
    format: str | None = None
    answers: dict[str, str] = Field(min_length=1)

    @field_validator("answers", mode="before")
    @classmethod
    def _as_text(cls, answers: Any) -> Any:
        """From an object, or a list of pairs."""
        try:
            return {name: str(value) for name, value in dict(answers).items()}
        except TypeError:
            return answers

    def identity(self) -> str:
        return self.model_copy(update={"file": Path(self.file.name)}).model_dump_json()

    @property
    def questions(self) -> list[str]:
        return [self.question]

    @property
    def instructions(self) -> str:
        # A small model takes the brackets of a format for a placeholder's, and leaves them out.
        blanks = " ".join(f"@{name}[...]" for name in self.answers)
        ending = f"Keep the square brackets, and write each value inside them: {blanks}"
        wanted = f"Give the answer in this format: {self.format or blanks}"
        return "\n".join(filter(None, [self.constraints, wanted, ending]))

    def ask(self, client: Client) -> list[Result]:
        result, started = Result(question=self.question, verdict="wrong"), time.perf_counter()
        try:
            client.upload(self.file)
            run = client.chat(
                self.question, agent="codeact", instructions=self.instructions, held_out=True, check=False
            )
        except CalliopeError as error:
            if error.code not in FAILURES_OF_THE_ANSWER and error.status not in (413, 422):
                raise
            result.problem = error.message
        else:
            result.usage, result.warnings = run.usage, [warning.code for warning in run.warnings]
            result.code, result.answer, result.assumptions = run.code, run.answer, run.assumptions
            if run.outcome != "answered":
                result.problem = run.error.message if run.error else run.answer or f"The run is {run.status}."
            elif mismatches := differences(run.answer or "", self.answers):
                result.difference = "; ".join(mismatches)
            else:
                result.verdict = "exact"
        result.seconds = time.perf_counter() - started
        return [result]


def differences(reply: str, answers: dict[str, str]) -> list[str]:
    """Of a name that is stated twice, the last counts."""
    stated = dict(_STATED.findall(reply))
    return [
        f"{name} is {stated.get(name, 'not stated')}, and should be {wanted}"
        for name, wanted in answers.items()
        if name not in stated or not _same(stated[name], wanted)
    ]


def _same(stated: str, wanted: str) -> bool:
    first, second = (text.strip(" \"'").casefold() for text in (stated, wanted))
    try:
        return first == second or math.isclose(float(first), float(second), rel_tol=0, abs_tol=TOLERANCE)
    except ValueError:
        return False
