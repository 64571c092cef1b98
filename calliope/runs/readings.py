"""A run's readings: where a question could be read in two ways, each with its query and its result."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

from calliope.core.errors import InvalidInput, NotFound
from calliope.core.runs import Event, Reading, Run
from calliope.core.table import Table
from calliope.sql.checker import Checked
from calliope.store.runs import ReadingToTake

SHOWN_ROWS = 10


def readings_of(checked: Checked, table_ids: Mapping[str, str]) -> list[Reading]:
    """One query's readings, the chosen one first. `table_ids` has the result of each one's SQL."""
    each_way = [(checked.settled.reading, checked.settled), *checked.settled.others.items()]
    return [
        Reading(
            description=description,
            sql=settled.sql,
            table_id=table_ids[settled.sql],
            chosen=settled is checked.settled,
            assumptions=replace(checked, settled=settled).assumptions,
            warnings=replace(checked, settled=settled).warnings,
        )
        for description, settled in each_way
    ]


def logged_readings(events: Iterable[Event], read_table: Callable[[str], Table]) -> list[Reading]:
    """Those of every query of a run, each with its first rows."""
    by_query: dict[str, list[Reading]] = {}  # A query that was run twice is told of once.
    for logged in (event.data["readings"] for event in events if event.type == "result" and event.data.get("readings")):
        try:
            by_query[logged[0]["sql"]] = [
                Reading(**each | {"table": _first_rows(read_table(each["table_id"]))}) for each in logged
            ]
        except NotFound:  # A reset deletes the session's results.
            continue
    return [reading for readings in by_query.values() for reading in readings]


def to_take(run: Run, index: int | None, question: str) -> ReadingToTake:
    """What a new run needs to answer with `run.readings[index]`, or by default the first that was not chosen."""
    if not (others := list(run.other_readings)):
        raise InvalidInput("no_other_reading", "This run has no other reading to take.")
    if (index := others[0] if index is None else index) not in others:
        raise InvalidInput("no_other_reading", f"index: the other readings are {', '.join(map(str, others))}.")
    starts = [at for at, reading in enumerate(run.readings) if reading.chosen]
    start = max((at for at in starts if at < index), default=0)
    end = min((at for at in starts if at > index), default=len(run.readings))
    left, taken = run.readings[start], run.readings[index]
    # The rest are the model's own. In a run of many queries, they may be about another.
    still_assumed = [each for each in run.assumptions if each not in left.assumptions] if run.agent == "sql" else []
    return ReadingToTake(
        readings=[
            each.model_copy(update={"chosen": each is taken, "table": None})
            for each in (taken, *(other for other in run.readings[start:end] if other is not taken))
        ],
        assumptions=list(dict.fromkeys([*still_assumed, *taken.assumptions])),
        datasource=str(taken.table and taken.table.datasource),
        question=question,
        agent=run.agent or "sql",
        used_items=run.used_items,
    )


def _first_rows(table: Table) -> Table:
    is_cut = table.truncated or len(table.rows) > SHOWN_ROWS
    return table.model_copy(update={"rows": table.rows[:SHOWN_ROWS], "truncated": is_cut})
