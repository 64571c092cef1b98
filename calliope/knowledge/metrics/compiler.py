"""Compiles one request for metrics into SQL, and into sentences that say what the figures mean."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache

from sqlglot import exp

from calliope.core.errors import InvalidInput
from calliope.core.metrics import MetricQuery
from calliope.knowledge.metrics.comparing import Window, windows
from calliope.knowledge.metrics.fiscal import Fiscal
from calliope.knowledge.metrics.formulas import Formulas
from calliope.knowledge.metrics.fragments import refusal
from calliope.knowledge.metrics.keys import Keys
from calliope.knowledge.metrics.lookups import Lookups
from calliope.knowledge.metrics.metric import Metric
from calliope.knowledge.metrics.periods import read_period
from calliope.knowledge.metrics.request import column_names, conditions, grain_of, name_parts, ordering
from calliope.knowledge.metrics.scan import Scan, unused
from calliope.knowledge.metrics.statement import Part, Statement
from calliope.knowledge.metrics.timing import Clock, time_place
from calliope.sql.conditions import with_column
from calliope.sql.dialects import traits_of, written

Cleanings = Mapping[tuple[str, str], exp.Expr]  # by table and column, what to group by in its place


@dataclass(frozen=True)
class Compiled:
    sql: str
    definitions: list[str]
    item_ids: list[str]


@dataclass
class Compiler:
    query: MetricQuery
    today: date
    formulas: Formulas
    keys: Keys
    lookups: Lookups
    fiscal: Fiscal | None
    dialect: str
    cleanings: Cleanings

    def __post_init__(self) -> None:
        self._asked = list(dict.fromkeys(map(self.formulas.named, self.query.metrics)))
        self._used = self.formulas.used_by(self._asked)
        self._groups = column_names(self.query.group_by, [metric.name for metric in self._used])
        self._grains = {name: grain for name, said in self._groups.items() if (grain := grain_of(said))}
        self._conditions = conditions(self.query.where, self.dialect)
        self._repeats = cache(self.lookups.repeats)
        self._columns: dict[tuple[Metric, bool], str] = {}  # by metric, and whether it is the earlier value
        self._meanings: dict[str, set[tuple[str, ...]]] = {}
        self._notes: list[str] = []

    def compile(self) -> Compiled:
        query, grains = self.query, list(self._grains.values())
        period = read_period(query.period, self.today, self.fiscal) if query.period else None
        spans, notes = windows(query.compare, period, grains, self.today)
        parts = [part for window in spans for part in self._parts(window)]
        for said, meanings in self._meanings.items():
            if len(meanings) > 1:
                raise refusal(f"{said} could be {' or '.join(sorted(map('.'.join, meanings)))}. Say which.")
        statement = Statement(parts, self.dialect, self.keys.schema.tables)
        values = dict(self._values(statement, len(parts) > 1))
        order = ordering(query.order_by, self._groups, list(values))
        open_ended = next(iter(self._grains)) if query.compare and not period else None
        ids = [metric.item_id for metric in self._used]
        if self.fiscal and ((period and period.is_fiscal) or any("fiscal" in grain for grain in grains)):
            notes, ids = [*notes, self.fiscal.description], [*ids, *self.fiscal.item_ids]
        said_in_all = [*(metric.sentence for metric in self._used), *self._notes, *notes]
        sql = statement.sql(values, order, query.limit, open_ended)
        return Compiled(sql, list(dict.fromkeys(said_in_all)), list(dict.fromkeys(ids)))

    def _parts(self, window: Window) -> list[Part]:
        """One part for each set of rows. Metrics that read the same rows by the same date share it."""
        parts: dict[object, Part] = {}
        is_earlier = window.ahead is not None
        for metric in (metric for metric in self._used if metric.rows):
            try:
                scan = Scan(str(metric.rows), self.keys, self.dialect, self._repeats)
                clock = self._clock(metric, scan) if self._grains or window.end_exclusive else None
                if (rows := (*scan.clauses(), clock)) not in parts:
                    parts[rows] = self._part(scan, clock, window)
                sql = parts[rows].scan.expression(self.formulas.expression(metric), exact=True)
            except InvalidInput as error:
                raise InvalidInput(error.code, f"For {metric.name}: {error.message}") from None
            name = unused(metric.name[:50] + "_earlier" * is_earlier, [*self._groups, *self._columns.values()])
            self._columns[metric, is_earlier], parts[rows].values[name] = name, sql
        return list(parts.values())

    def _clock(self, metric: Metric, scan: Scan) -> Clock:
        place, form = time_place(metric, scan, self.lookups, self.dialect)
        why = "" if metric.time else ", the nearest date column, since it names none"
        self._notes.append(f"{metric.name} is dated by {place.name}{why}.")
        return Clock(scan.sql(place), form, self.dialect)

    def _part(self, scan: Scan, clock: Clock | None, window: Window) -> Part:
        groups = {}
        for name, said in self._groups.items():
            if clock and name in self._grains:
                groups[name] = clock.label(self._grains[name], self.fiscal, window.ahead)
                continue
            place = scan.reach.find(parts := name_parts(said))
            groups[name] = scan.sql(place)
            if cleaning := self.cleanings.get((place.path.table, place.column)):
                groups[name] = written(with_column(cleaning, exp.var(groups[name])), self.dialect)
                self._notes.append(
                    f"{place.name} is grouped as {written(cleaning, self.dialect)}, as in the saved queries."
                )
            if len(parts) == 1 and place.steps:
                self._meanings.setdefault(said, set()).add(scan.reach.keys.origin(place.path.table, place.column))
        scan.keep(self._conditions)
        if clock:
            scan.conditions += [clock.since(window.start)] if window.start else []
            scan.conditions += [clock.before(window.end_exclusive)] if window.end_exclusive else []
            if window.ahead and window.ahead.months and "day" in self._grains.values():
                scan.conditions.append(clock.is_not_leap_day())  # which would be added to 28 February
        self._notes += scan.notes
        return Part(scan, groups, window.ahead is not None)

    def _values(self, statement: Statement, is_combined: bool) -> Iterator[tuple[str, str]]:
        def present(metric: Metric) -> str:
            return statement.value(self._columns[metric, False])

        def earlier(metric: Metric) -> str:
            return statement.value(self._columns[metric, True])

        taken = [*self._groups, *(metric.name for metric in self._asked)]
        for metric in self._asked:
            now = self.formulas.sql(metric, present)
            is_count = self.formulas.is_total(metric, (exp.Count, exp.CountIf))
            yield metric.name, f"COALESCE({now}, 0)" if is_count and is_combined else now
            if self.query.compare:
                then = self.formulas.sql(metric, earlier)
                now = f"COALESCE({now}, 0)" if self.formulas.is_total(metric) else f"({now})"
                change = f"100 * ({now} - ({then})) / NULLIF(ABS({then}) * {traits_of(self.dialect).fractional_one}, 0)"
                if not metric.rows:  # With no earlier rows at all, it is unknown and not 0.
                    known = (f"{earlier(each)} IS NOT NULL" for each in self.formulas.used_by([metric]) if each.rows)
                    then = f"CASE WHEN {' OR '.join(known)} THEN {then} END"
                yield unused(f"{metric.name[:45]}_{self.query.compare}", taken), then
                yield unused(f"{metric.name[:45]}_change_percent", taken), change
