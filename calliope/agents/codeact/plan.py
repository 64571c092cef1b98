"""The steps of a long request, and how the reflector's word on what comes next revises them."""

import re

from calliope.core.runs import PlanStep
from calliope.sql.words import stems

_LISTED = re.compile(r"^\s*(?:\d+[.)]|[-*•])\s+(.+)", re.MULTILINE)
# The share of the shorter one's words that two wordings of one step have in common.
SAME_STEP = 0.5
_CLAUSE_END = re.compile(r"[.?!;]\s+|\n+|[。？！；]")
PLANNED_FROM_CLAUSES = 4


def needs_plan(request: str) -> bool:
    return sum(bool(clause.strip()) for clause in _CLAUSE_END.split(request)) >= PLANNED_FROM_CLAUSES


def read_plan(reply: str) -> list[PlanStep]:
    steps = _LISTED.findall(reply) or filter(str.strip, reply.splitlines())
    return [PlanStep(step=step.replace("**", "").strip(), done=False) for step in steps]


def revised(plan: list[PlanStep], next_step: str) -> list[PlanStep]:
    """The steps before the one named are done. One that the plan lacks is added, after the step just worked on."""
    done, waiting = ([each.step for each in plan if each.done is state] for state in (True, False))
    shared = [_shared_words(step, next_step) for step in waiting]
    if max(shared, default=0) >= SAME_STEP:
        position = shared.index(max(shared))
    else:
        waiting.insert(position := min(1, len(waiting)), next_step)
    return [PlanStep(step=step, done=index < len(done) + position) for index, step in enumerate([*done, *waiting])]


def _shared_words(first: str, second: str) -> float:
    return len(stems(first) & stems(second)) / max(1, min(len(stems(first)), len(stems(second))))
