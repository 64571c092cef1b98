"""Plants each trap in a random table, and compares the settled answer with one that pandas computes."""

import random
from datetime import timedelta

import pandas as pd
import pytest

from tests.databases import ENGINES
from tests.sql.checks.ledger import plain

NAMES = ["order", "Größe", "unit price", "a", "when", "Total", "x_1", "rank", "数量", "group"]
NUMBER_FORMS = ["{}", "{:,}", "${:,}", "{:,}.00 €", " {} "]
DATE_FORMS = ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%b %d, %Y", "%d %B %Y", "%d-%b-%y", "%B %d, %Y %H:%M"]


def random_rows(rng):
    count, start = rng.randint(12, 24), pd.Timestamp(rng.randint(2019, 2028), 1, 1)
    rows = pd.DataFrame({"id": range(1, count + 1)})
    rows["parent"] = pd.array([None, 1, *rng.choices([None, 1, 2, 3, 5], k=count - 2)], dtype="Int64")
    rows["size"] = [rng.randint(1, 6) for _ in rows.id]
    rows["amount"] = rng.sample([*range(2, 99), *range(900, 999), *range(10_000, 10_099)], count)
    days = [12, 377, *rng.sample([*range(13, 365), *range(378, 600)], count - 2)]
    rows["moment"] = [start + timedelta(days=day, minutes=rng.randint(1, 1439)) for day in days]
    rows["amount_text"] = rows.amount.map(rng.choice(NUMBER_FORMS).format)
    rows["day_text"] = rows.moment.dt.strftime(rng.choice(DATE_FORMS))
    return rows


def traps(rows, rng, month):
    day = rng.choice(list(rows.moment)).normalize()
    days, text, top = rows.moment.dt.normalize(), f"'{day.date()}'", rng.randint(1, 3)
    ids = "SELECT {id} FROM {t}"
    yield f"{ids} WHERE {{id}} NOT IN (SELECT {{parent}} FROM {{t}})", rows.id[~rows.id.isin(rows.parent.dropna())]
    yield f"{ids} WHERE {{parent}} <> 1", rows.id[rows.parent.fillna(0) != 1]
    yield "SELECT {parent} FROM {t} ORDER BY {parent} LIMIT 1", [rows.parent.min()]
    yield "SELECT {parent} FROM {t} ORDER BY 1 DESC LIMIT 1", [rows.parent.max()]
    yield f"{ids} WHERE {{moment}} BETWEEN '2001-02-03' AND {text}", rows.id[days <= day]
    yield f"{ids} WHERE {{moment}} > {text}", rows.id[days > day]
    yield f"{ids} WHERE {{moment}} = {text}", rows.id[days == day]
    by_month = rows.groupby(rows.moment.dt.strftime("%Y-%m"))["size"].sum()
    yield f"SELECT {month}, SUM({{size}}) FROM {{t}} GROUP BY 1", list(by_month.items())
    yield "SELECT 100 * COUNT({parent}) / COUNT(*) FROM {t}", [float(100 * rows.parent.notna().mean())]
    yield f"{ids} ORDER BY {{amount_text}} DESC LIMIT {top}", rows.nlargest(top, "amount").id
    yield f"{ids} WHERE {{amount_text}} > '950'", rows.id[rows.amount > 950]
    yield f"{ids} ORDER BY {{day_text}} LIMIT {top}", rows.nsmallest(top, "moment").id
    yield f"{ids} WHERE {{day_text}} <= {text}", rows.id[days <= day]
    yield f"{ids} ORDER BY {{size}} DESC LIMIT {top}", rows.nlargest(top, "size", keep="all").id


@pytest.mark.parametrize(("seed", "engine"), list(enumerate([*ENGINES, *["sqlite"] * 6])))
def test_a_planted_trap_gives_what_pandas_gives(seed, engine, make_database, settled):
    rng = random.Random(seed)
    rows = random_rows(rng)
    names = dict(zip(rows.columns, (f'"{name}"' for name in rng.sample(NAMES, len(rows.columns))), strict=True))
    types = [rng.choice(["INT", "INT PRIMARY KEY"]), "INT", "SMALLINT", "BIGINT", "TIMESTAMP", "TEXT", "VARCHAR(40)"]
    columns = ", ".join(f"{name} {kind}" for name, kind in zip(names.values(), types, strict=True))
    values = (", ".join("NULL" if pd.isna(each) else f"'{each}'" for each in row) for row in rows.itertuples(False))
    script = f"CREATE TABLE facts ({columns}); INSERT INTO facts VALUES ({'), ('.join(values)});"
    settle = settled(make_database(engine, f"{script} CREATE VIEW seen AS SELECT * FROM facts").url)
    month = "STRFTIME('%m', {moment})" if engine == "sqlite" else "EXTRACT(MONTH FROM {moment})"
    for template, right in traps(rows, rng, month):
        start, table = rng.choice([("", "facts"), ("", "seen"), ("WITH c AS (SELECT * FROM facts) ", "c")])
        sql = start + template.format(t=table, **names)
        outcome = settle(sql.replace('"', "`") if engine == "mysql" else sql)
        assert sorted(plain(outcome.rows)) == sorted(plain(right)), sql
