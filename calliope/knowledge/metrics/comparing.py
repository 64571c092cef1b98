"""Works out which days are compared with which, so that like is set against like."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from calliope.knowledge.metrics.fragments import refusal
from calliope.knowledge.metrics.periods import DAY, STEPS, Period, Step, days
from calliope.knowledge.metrics.timing import GRAINS


@dataclass(frozen=True)
class Window:
    """The days that one scan reads. Those of an earlier window are labelled as the days that lie `ahead` of them."""

    start: date | None = None
    end_exclusive: date | None = None
    ahead: Step | None = None


def windows(
    compare: str | None, period: Period | None, grains: Sequence[str], today: date
) -> tuple[list[Window], list[str]]:
    """The window that was asked for, then any earlier one; and sentences that say what they are."""
    start, end = (period.start, period.end_exclusive) if period else (None, None)
    notes = [f"The period is {period.description}."] if period else []
    if not compare:
        return [Window(start, end)], notes
    finest = min(grains, key=lambda grain: (GRAINS[grain].months, GRAINS[grain].days), default=None)
    if finest:
        by_year = Step(days=364) if finest == "week" else STEPS["year"]
        step, unit = (by_year if compare == "year_before" else GRAINS[finest]), finest.replace("_", " ")
        other = "the one before it" if compare == "period_before" else "the same a year before"
        notes.append(f"Each {unit} is compared with {'that 52 weeks before' if step.days == 364 else other}.")
    elif period:
        step = STEPS["year"] if compare == "year_before" else period.length
    else:
        raise refusal("compare needs a period, or a group such as month or year.")
    if end is None or (start and start <= today < end - DAY):
        end = today + DAY
        notes.append(
            f"What is still in progress counts up to {today}, and is compared with as much of the earlier time."
        )
    earlier_end = step.after(end, -1) if end.day == 1 else step.after(end - DAY, -1) + DAY
    earlier = Window(step.after(start, -1) if start else None, earlier_end, step)
    if start and earlier.start:
        notes.append(f"{days(start, end)} is compared with {days(earlier.start, earlier_end)}.")
    return [Window(start, end), earlier], notes
