"""Each slip in a join is planted in random schemas and data, and the settled answer is held against pandas."""

import random
from collections import Counter

import pandas as pd
import pytest

from tests.databases import ENGINES

NAMES = ["farm", "barn", "crop", "school", "pupil", "lesson", "ship", "voyage", "crate", "author"]
KINDS = ["red", "green", "blue"]


def random_tables(chance, parent, child, other):
    """Values are few, so that rows are often alike. The first parent has several children, and the last none."""
    size = chance.randint(4, 8)

    def children():
        owners = [1, 1, *(chance.randint(1, size - 1) for _ in range(chance.randint(4, 14)))]
        rows = [(n, owner, chance.choice(KINDS), chance.randint(1, 4)) for n, owner in enumerate(owners, 1)]
        rows += [(100 + n, 2, kind, 1) for n, kind in enumerate(KINDS)]
        return pd.DataFrame(rows, columns=["id", "owner", "kind", "amount"])

    parents = pd.DataFrame({"id": range(1, size + 1), "worth": [chance.choice([10, 20, 35]) for _ in range(size)]})
    return {parent: parents, child: children(), other: children()}


def script_of(tables, has_keys):
    parent, statements = next(iter(tables)), []
    for name, frame in tables.items():
        parts = [f"{column} {'VARCHAR(9)' if column == 'kind' else 'INTEGER'}" for column in frame]
        parts += ["PRIMARY KEY (id)"] if has_keys else []
        parts += [f"FOREIGN KEY (owner) REFERENCES {parent} (id)"] if has_keys and name != parent else []
        rows = ", ".join(map(str, frame.itertuples(index=False, name=None)))
        statements += [f"CREATE TABLE {name} ({', '.join(parts)})", f"INSERT INTO {name} VALUES {rows}"]
    return ";".join(statements)


def traps(chance, tables):
    """The question, the query, and the right rows."""
    (parent, p), (child, c), (other, o) = tables.items()
    kind, second = chance.sample(KINDS, 2)
    joined = chance.choice(
        [f"{parent} p JOIN {child} c ON c.owner = p.id", f"{child} c JOIN {parent} p ON p.id = owner"]
    )
    outer = f"{parent} p LEFT JOIN {child} c ON c.owner = p.id"
    has, has_second = (p.id.isin(c.owner[c.kind == each]) for each in (kind, second))
    some, either = p[has | has_second], f"c.kind IN ('{kind}', '{second}')"

    def for_each(children):
        return list(zip(p.id, p.id.map(children.groupby("owner").size()).fillna(0), strict=True))

    yield "", f"SELECT SUM(worth), COUNT(p.id) FROM {joined} WHERE {either}", [(some.worth.sum(), len(some))]
    rows = f"SELECT p.worth FROM {joined} WHERE {either}"
    nested = chance.choice([f"WITH x AS ({rows}) SELECT SUM(worth) FROM x", f"SELECT SUM(worth) FROM ({rows}) x"])
    yield "", nested, [(some.worth.sum(),)]
    sums = pd.concat([each.groupby("owner").amount.sum() for each in (c, o)], axis=1, join="inner")
    both = f"{parent} p JOIN {child} c ON c.owner = p.id JOIN {other} o ON o.owner = p.id"
    yield "", f"SELECT p.id, SUM(c.amount), SUM(o.amount) FROM {both} GROUP BY p.id", sums.itertuples(name=None)
    yield "", f"SELECT p.id, COUNT(*) FROM {outer} GROUP BY p.id", for_each(c)
    yield "", f"SELECT p.id, COUNT(*) FROM {outer} WHERE kind = '{kind}' GROUP BY p.id", for_each(c[c.kind == kind])
    yield f"What is the worth of all {parent}s?", f"SELECT SUM(worth) FROM {joined}", [(p.worth.sum(),)]
    yield f"How many {parent}s?", f"SELECT COUNT(*) FROM {joined}", [(len(p),)]
    yield "", f"SELECT p.id FROM {joined} WHERE kind <> '{kind}'", zip(p.id[~has])
    yield "", f"SELECT p.id FROM {joined} WHERE kind = '{kind}' AND kind = '{second}'", zip(p.id[has & has_second])


def counted(rows):
    return Counter(tuple(map(int, row)) for row in rows)


@pytest.mark.parametrize("seed", range(8))
def test_the_settled_answer_is_the_one_that_pandas_gives(seed, make_database, settled):
    chance = random.Random(seed)
    tables = random_tables(chance, *chance.sample(NAMES, 3))
    settle = settled(make_database(ENGINES[seed % 4], script_of(tables, has_keys=seed < 4)).url)
    for question, sql, rows in traps(chance, tables):
        outcome = settle(sql, question)
        assert (counted(outcome.rows), outcome.warnings) == (counted(rows), []), (sql, outcome.checked.sql)
