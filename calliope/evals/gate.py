"""Decides whether scored questions are good enough for a build to pass."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from calliope.core.errors import InvalidInput
from calliope.evals.evaluation import Result, Scored, Task


class Exit(IntEnum):
    """The command's exit code."""

    PASSED = 0
    FAILED = 1
    UNDECIDED = 2


class Finding(NamedTuple):
    exit: Exit
    text: str


class Baseline:
    """Earlier results, to compare with."""

    def __init__(self, earlier: Iterable[Scored]) -> None:
        self.earlier = list(earlier)
        self._by_key = {each.key: each for each in self.earlier}
        self._by_words = {(each.id, *(result.question for result in each.results)): each for each in self.earlier}

    def of(self, case: Task) -> Scored | None:
        """A question whose gold query was edited has a new key, and is still the same question."""
        return self._by_key.get(case.key) or self._by_words.get((case.id, *case.questions))


@dataclass(frozen=True)
class Gate:
    cases: Sequence[Task]
    min_accuracy: float | None
    baseline: Baseline | None

    def __post_init__(self) -> None:
        if self.baseline and not any(map(self.baseline.of, self.cases)):
            raise InvalidInput("not_results", "--against: it has a result for none of these questions.")

    def judge(self, scored: Sequence[Scored]) -> tuple[Exit, list[Finding]]:
        """`scored` has an entry for each of the cases, in their order."""
        results = [result for case in scored for result in case.results]
        findings = []
        if self.min_accuracy is not None:
            findings.append(_accuracy([result for result in results if result.verdict], self.min_accuracy))
        if self.baseline:
            findings.append(self._comparison(self.baseline, scored))
        if unscored := sum(result.verdict is None for result in results):
            text = f"Gold queries that could not be run: {unscored}. Mend them, or take their questions out."
            findings.append(Finding(Exit.UNDECIDED, text))
        if (blank := sum(result.gold_is_blank for result in results)) > len(results) / 2:
            text = (
                f"{blank} of {len(results)} gold queries give no rows, or only nulls and zeros, so they test little. "
                "Use a database with data, and a key that sees it."
            )
            findings.append(Finding(Exit.UNDECIDED, text))
        exits = {each.exit for each in findings}
        return Exit.FAILED if Exit.FAILED in exits else max(exits), findings

    def _comparison(self, baseline: Baseline, scored: Sequence[Scored]) -> Finding:
        matched = [(then, now) for case, now in zip(self.cases, scored, strict=True) if (then := baseline.of(case))]
        pairs = [pair for then, now in matched for pair in zip(then.results, now.results, strict=True)]
        broken = [(then, now) for then, now in pairs if then.is_right and now.verdict == "wrong"]
        mended = sum(now.is_right and not then.is_right for then, now in pairs)
        added = sum(len(case.results) for case in scored) - len(pairs)
        compared = {then.key for then, _ in matched}
        dropped = sum(len(each.results) for each in baseline.earlier if each.key not in compared)
        lines = [
            f"Right before and wrong now: {len(broken)} of {len(pairs)} compared. "
            f"Newly right: {mended}. New: {added}. No longer asked: {dropped}."
        ]
        for right, wrong in broken:
            lines += [
                f"    {wrong.question}",
                f"        before: {_in_a_line(right)}",
                f"        now: {_in_a_line(wrong)}",
            ]
        return Finding(Exit.FAILED if broken else Exit.PASSED, "\n".join(lines))


def _accuracy(results: Sequence[Result], least: float) -> Finding:
    right = sum(result.is_right for result in results)
    is_enough = right / len(results) >= least
    text = f"{right} of {len(results)} right {'reaches' if is_enough else 'is under'} --min-accuracy {least:g}."
    return Finding(Exit.PASSED if is_enough else Exit.FAILED, text)


def _in_a_line(result: Result) -> str:
    return " ".join((result.problem or result.difference or result.sql or result.answer or "declined").split())
