"""Compiled metrics give what pandas gives, on random star and snowflake schemas."""

import random
from calendar import month_name
from datetime import date, timedelta

import pandas as pd
import pytest

from calliope.core.cancel import CancelToken
from calliope.core.metrics import MetricQuery
from tests.databases import ENGINES

TODAY = date(2027, 6, 15)
METRICS = {
    "fares": ("SUM(amount)", "trips", "state <> 'void'", "happened"),
    "rides": ("COUNT(*)", "trips", "state <> 'void'", "happened"),
    "longest": ("MAX(amount)", "trips"),
    "payouts": ("SUM(amount)", "claims"),
    "mean_payout": ("SUM(amount) / COUNT(*)", "claims"),
    "kept": ("fares - payouts",),
    "kept_per_ride": ("kept / rides",),
}
MADE_OF = {"kept": ["fares", "payouts"], "kept_per_ride": ["fares", "payouts", "rides"]}
GRAINS = ["day", "week", "month", "quarter", "year", "fiscal_quarter", "fiscal_year"]


class World:
    """Two fact tables, and a chain of one to three dimensions. Some keys are NULL, and some match nothing."""

    def __init__(self, chance):
        self.first_month, self.named_for_end = chance.randint(1, 12), chance.random() < 0.5
        self.dimensions = [f"level{n}" for n in range(chance.randint(1, 3))]
        self.script, self.relationships, frames = [], [], {}

        def key():
            return chance.choice([None, 99, *range(6), *range(6)])

        def add(name, columns, rows):
            texts = (", ".join("NULL" if each is None else repr(each) for each in row) for row in rows)
            self.script.append(f"CREATE TABLE {name} ({columns}); INSERT INTO {name} VALUES ({'), ('.join(texts)})")
            names = [f"{name}.{column.split()[0]}" for column in columns.split(", ")]
            frames[name] = pd.DataFrame(rows, columns=names, dtype=object)

        for name in self.dimensions:
            rows = [(n, chance.choice(["a", "b", "c", None]), key()) for n in range(6)]
            add(name, f"id INT{chance.choice(['', ' PRIMARY KEY'])}, label VARCHAR(5), up INT", rows)
        self.facts = {}
        for name in ("trips", "claims"):
            kind, rows = chance.choice(["DATE", "TIMESTAMP", "VARCHAR(20)"]), []
            for _ in range(chance.randint(30, 120)):
                day = pd.Timestamp("2024-01-01 23:30") + timedelta(days=chance.randrange(1000))
                day = chance.choice([day, day.replace(day=1), day.replace(day=1) - timedelta(days=1)])
                moment = None if chance.random() < 0.05 else str(day.date() if kind == "DATE" else day)
                rows.append((chance.randint(-5, 50), chance.choice(["ok", "ok", "void"]), moment, key()))
            add(name, f"amount INT, state VARCHAR(5), happened {kind}, up INT", rows)
            joined = frames[name]
            for child, parent in zip([name, *self.dimensions], self.dimensions, strict=False):
                self.relationships.append(f"{child}.up = {parent}.id")
                joined = joined.merge(frames[parent], how="left", left_on=f"{child}.up", right_on=f"{parent}.id")
            joined = joined.rename(columns=lambda column, name=name: column.removeprefix(f"{name}."))
            self.facts[name] = joined.assign(happened=pd.to_datetime(joined.happened).dt.normalize())

    @property
    def documentation(self):
        return (
            f"Our fiscal year begins in {month_name[self.first_month]}. "
            f"It is named after the year in which it {'ends' if self.named_for_end else 'starts'}."
        )

    def label(self, day, grain):
        if pd.isna(day):
            return None
        if "fiscal" in grain:
            period = day.to_period(f"Q-{month_name[(self.first_month - 2) % 12 + 1][:3].upper()}")
            year = period.qyear - (not self.named_for_end and self.first_month > 1)
            return f"FY{year}" + f"-Q{period.quarter}" * (grain == "fiscal_quarter")
        monday = day - pd.Timedelta(days=day.weekday())
        labels = {"day": f"{day:%F}", "week": f"{monday:%F}", "month": f"{day:%Y-%m}", "year": day.year}
        return labels.get(grain, f"{day.year}-Q{day.quarter}")

    def totals(self, query, period_grain, ahead=None):
        """Each metric that has rows of its own, by group. With `ahead`, every row is first moved that far on."""
        totals = {}
        for name in dict.fromkeys(part for each in query.metrics for part in MADE_OF.get(each, [each])):
            rows = self.facts[METRICS[name][1]]
            rows = rows[rows.state != "void"] if name in ("fares", "rides") else rows
            for column, values in (query.where or {}).items():
                rows = rows[rows[column].fillna("none").isin([value or "none" for value in values])]
            rows = rows.assign(happened=rows.happened + ahead) if ahead else rows
            rows = rows[rows.happened.notna()] if query.compare else rows
            if query.period:
                rows = rows.loc[[str(self.label(day, period_grain)) == query.period for day in rows.happened]]
            columns = [[self.label(d, g) for d in rows.happened] if g in GRAINS else rows[g] for g in query.group_by]
            keys = [tuple(None if pd.isna(each) else each for each in key) for key in zip(*columns, strict=True)]
            how = {"rides": "count", "longest": "max", "mean_payout": "mean"}.get(name, "sum")
            for key in set(keys) if columns else [()]:
                amounts = (rows.loc[[each == key for each in keys]] if columns else rows).amount.astype(float)
                totals.setdefault(key, {})[name] = amounts.agg(how) if len(amounts) or how == "count" else None
        return totals

    def expected(self, query, period_grain):
        now, before = self.totals(query, period_grain), {}
        grain = next((group for group in query.group_by if group in GRAINS), None)
        if query.compare:
            unit = "year" if query.compare == "year_before" else (grain or period_grain).removeprefix("fiscal_")
            before = self.totals(
                query, period_grain, pd.DateOffset(months={"year": 12, "quarter": 3, "month": 1}[unit])
            )
            if not query.period:
                at = query.group_by.index(grain)
                before = {key: each for key, each in before.items() if any(key[at] <= other[at] for other in now)}
        table = {}
        for key in now.keys() | before.keys():
            table[key] = []
            for name in query.metrics:
                present, earlier = value_of(name, now.get(key, {})), value_of(name, before.get(key, {}))
                table[key].append(present or 0 if name == "rides" else present)
                if query.compare:
                    is_known = any(before.get(key, {}).get(part) is not None for part in MADE_OF.get(name, [name]))
                    present = present or 0 if name in ("fares", "rides", "payouts") else present
                    change = 100 * (present - earlier) / abs(earlier) if earlier and present is not None else None
                    table[key] += [earlier if is_known else None, change]
        return table


def value_of(name, totals):
    kept = (totals.get("fares") or 0) - (totals.get("payouts") or 0)
    derived = {"kept": kept, "kept_per_ride": kept / totals["rides"] if totals.get("rides") else None}
    return derived.get(name, totals.get(name))


def random_request(world, chance):
    labels = [f"{name}.label" for name in world.dimensions]
    grain, period_grain = chance.choice([None, None, *GRAINS]), chance.choice([None, None, *GRAINS[2:]])
    groups = chance.sample(labels, chance.randint(0, len(labels))) + [grain] * bool(grain)
    chance.shuffle(groups)
    day = pd.Timestamp(2025, chance.randint(1, 12), 1)
    can_compare = (grain or period_grain) and grain not in ("day", "week")
    query = MetricQuery(
        metrics=chance.sample(list(METRICS), chance.randint(1, 3)),
        group_by=groups,
        where={chance.choice(labels): chance.sample(["a", "b", None], 2)} if chance.random() < 0.4 else None,
        period=str(world.label(day, period_grain)) if period_grain else None,
        compare=chance.choice([None, "year_before", "period_before"]) if can_compare else None,
    )
    return query, period_grain


@pytest.mark.parametrize(
    ("engine", "seed"),
    [*((engine, seed) for engine in ENGINES for seed in range(3)), *(("sqlite", n) for n in range(3, 8))],
)
def test_random_requests_agree_with_pandas(engine, seed, make_database, open_layer):
    chance = random.Random(seed)
    world = World(chance)
    url = make_database(engine, "; ".join(world.script)).url
    source, layer = open_layer(url, METRICS, relationships=world.relationships, documentation=[world.documentation])
    for _ in range(12):
        query, period_grain = random_request(world, chance)
        sql, width = layer.compile(query, TODAY).sql, len(query.group_by)
        rows, expected = source.rows(sql, CancelToken()), world.expected(query, period_grain)
        in_order = sorted(expected, key=lambda key: [(each is None, each) for each in key])
        assert [tuple(row[:width]) for row in rows] == in_order, (query, sql)
        for row, key in zip(rows, in_order, strict=True):
            found = [None if value is None else float(value) for value in row[width:]]
            assert found == pytest.approx(expected[key], abs=1e-9), (query, key, sql)
