"""Finds what tells apart the rows that share an x. They are never added up, as they may be means or temperatures."""

import pandas as pd

from calliope.charts.columns import is_drawable, is_identifier, is_numeric, is_period, is_whole
from calliope.charts.spec import ChartSpec

MOST_TELLING_COLUMNS = 2


def telling_columns(spec: ChartSpec, frame: pd.DataFrame) -> list[str]:
    """The columns that `spec` leaves out and that give each row a place of its own, such as the year of a month."""
    keys = [name for name in (spec.x, spec.color) if name]
    places = _places(frame, keys)
    if places == len(frame):
        return []
    # A query lists what it groups by before what it measures.
    first_measure = min(map(list(frame.columns).index, spec.measures))
    others = [
        name
        for position, (name, column) in enumerate((str(name), column) for name, column in frame.items())
        if name not in (*keys, *spec.drawn_measures)
        and is_drawable(column)
        and (
            not is_numeric(column)
            or is_period(column)
            or is_identifier(column)
            or (position < first_measure and is_whole(column))
        )
    ]
    telling: list[str] = []
    while others and len(telling) < MOST_TELLING_COLUMNS:
        # Of those that do as well, the one with the fewest values: the year, rather than the row's id.
        best = max(others, key=lambda name: (_places(frame, [*keys, *telling, name]), -_places(frame, [name])))
        telling.append(best)
        others.remove(best)
        if _places(frame, keys + telling) == len(frame):
            return telling
    return []


def _places(frame: pd.DataFrame, names: list[str]) -> int:
    return len(frame[names].astype(str).drop_duplicates())
