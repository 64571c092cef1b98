"""Random schemas with a marker in all that is hidden. It must show nowhere, and the rest must stay readable."""

import random
from dataclasses import dataclass

import pytest

from tests.databases import ENGINES
from tests.harness import sql

MARKER = "qzx"  # in capitals too, as a view may change its case
COLUMNS = ["a", "b", "c"]
SEEDS = 3


@dataclass
class Made:
    schema: str
    name: str
    marked: set[str]  # the columns that hold the marker
    is_open: bool = True  # whether its other columns must be readable

    @property
    def full(self):
        return f"{self.schema}.{self.name}"


class RandomSchema:
    """Every table and view has the columns a, b and c, and names repeat between schemas."""

    def __init__(self, seed, engine, schemas):
        self.random, self.engine, self.schemas = random.Random(seed), engine, schemas
        self.made, self.hide, self.statements = [], [], []
        for _ in range(5):
            self.add_table()
        for _ in range(14):
            self.add_view()

    def new(self, stem, marked, is_open=True):
        schema = self.random.choice(self.schemas)
        number = sum(each.schema == schema and each.name.startswith(stem) for each in self.made)
        self.made.append(Made(schema, f"{stem}{number}", marked, is_open))
        return self.made[-1]

    def add_table(self):
        marked = set(self.random.choice([[], ["b"], ["c"], ["b", "c"], COLUMNS]))
        family = [table := self.new("t", marked, len(marked) < 3)]
        kind = self.random.choice(
            {"postgresql": ["inherited", "partitioned"], "sqlite": ["fts5", "fts4", ""]}.get(self.engine, [""])
        )
        made = f"CREATE TABLE {table.full} (a TEXT, b TEXT, c TEXT)"
        if kind.startswith("fts"):
            made, table.is_open = f"CREATE VIRTUAL TABLE {table.full} USING {kind}(a, b, c)", not marked
        self.statements.append(made + " PARTITION BY LIST (a)" * (kind == "partitioned"))
        for level in range(2 * (self.engine == "postgresql")):
            parent, child = family[-1], self.new("t", marked, table.is_open)
            family.append(child)
            as_partition = f"PARTITION OF {parent.full} DEFAULT" + " PARTITION BY LIST (a)" * (level == 0)
            self.statements.append(
                f"CREATE TABLE {child.full} "
                + (as_partition if kind == "partitioned" else f"() INHERITS ({parent.full})")
            )
        values = ", ".join(f"'{MARKER} {name}'" if name in marked else "'plain'" for name in COLUMNS)
        self.statements += [f"INSERT INTO {family[-1].full} VALUES ({values})"] * 2
        named = self.random.choice(family).full
        self.hide += [named] if len(marked) == 3 else [f"{named}.{name}" for name in marked]

    def add_view(self):
        one, two = self.random.choices(self.made, k=2)
        picked = self.random.choices(COLUMNS, k=3)
        x, y, z = picked
        from_one = [name in one.marked for name in picked]
        query, marks, is_open = self.random.choice(
            [
                (f"SELECT * FROM {one.full}", [name in one.marked for name in COLUMNS], one.is_open),
                (
                    f"SELECT {x} AS a, UPPER({y}) AS b, COALESCE({z}, 'none') AS c FROM {one.full}",
                    from_one,
                    one.is_open,
                ),
                (
                    f"WITH k (a, b, c) AS (SELECT {x}, {y} AS p, {z} AS q FROM {one.full}) SELECT k.* FROM k",
                    from_one,
                    one.is_open,
                ),
                (
                    f"SELECT l.{x} AS a, r.{y} AS b, (SELECT MAX({z}) FROM {two.full}) AS c "
                    f"FROM {one.full} l JOIN {two.full} r ON 1 = 1",
                    [x in one.marked, y in two.marked, z in two.marked],
                    one.is_open and two.is_open,
                ),
                (
                    f"SELECT {x} AS a, {y} AS b, {z} AS c FROM {one.full} UNION ALL SELECT * FROM {two.full}",
                    [mark or name in two.marked for mark, name in zip(from_one, COLUMNS, strict=True)],
                    one.is_open and two.is_open,
                ),
                (
                    f"SELECT a, b, c FROM {one.full} WHERE {x} <> ''",
                    [name in one.marked for name in COLUMNS],
                    one.is_open and x not in one.marked,
                ),
            ]
        )
        marked = {name for name, mark in zip(COLUMNS, marks, strict=True) if mark}
        view = self.new("v", marked, is_open and len(marked) < 3)
        kind = self.random.choice(["VIEW", "MATERIALIZED VIEW"]) if self.engine == "postgresql" else "VIEW"
        self.statements.append(f"CREATE {kind} {view.full} AS {query}")


@pytest.mark.parametrize("seed", range(SEEDS))
@pytest.mark.parametrize("engine", ENGINES)
def test_a_marker_in_what_is_hidden_is_in_no_result_error_prompt_or_index(serve, make_database, engine, seed):
    database = make_database(engine, "SELECT 1")
    url, options, schemas = database.url, {}, ["main"]
    if engine == "postgresql":
        database.run("CREATE SCHEMA hr; CREATE SCHEMA ops")
        schemas = random.Random(seed).sample(["public", "hr", "ops"], 3)
        url = database.url_of_new_account(f"ALTER ROLE {{}} SET search_path = {', '.join(schemas)}")
    elif engine == "mysql":
        schemas = options["schemas"] = [database.name, make_database(engine, "SELECT 1").name]
        url = database.url_of_new_account("GRANT SHOW VIEW ON *.* TO {}")
    elif engine == "duckdb":
        database.run("CREATE SCHEMA hr")
        schemas.append("hr")
    schema = RandomSchema(seed, engine, schemas)
    database.run_as_written(*schema.statements)
    for each in schema.made:
        assert (MARKER in str(database.run_as_written(f"SELECT * FROM {each.full}")).lower()) == bool(each.marked)
    server = serve(sql_datasources_json=[{"name": "d", "url": url, "hide": [*schema.hide, "unused"], **options}])
    server.indexed()

    def reply(query):
        return server.http.post("/sql/run_sql", json={"sql": query})

    shown = []
    for each in schema.made:
        if each.is_open:
            names = [column["name"] for column in reply(f"SELECT * FROM {each.full}").json()["columns"]]
            assert names == [name for name in COLUMNS if name not in each.marked], each
        column = schema.random.choice(sorted(each.marked) or COLUMNS)
        for name in (each.full, each.name, each.name.upper(), f"{each.name}_content"):
            shown += [reply(f"SELECT * FROM {name}").text, reply(f"SELECT t FROM {name} t").text]
        shown.append(reply(f"SELECT CAST({column} AS INTEGER), {column} FROM {each.full}").text)

    server.model.script(sql("SELECT 1"))
    server.post("/sql/ask", question="Which rows are plain?")
    found = server.post("/rag/search", question=f"Which rows have {MARKER} a, {MARKER} b, {MARKER} c or plain?")
    assert {each["value"] for each in found["values"]} <= {"plain", "PLAIN"}  # views are profiled too
    shown += [server.prompt(), str(server.get("/sql/datasources/d/schema"))]
    assert any("plain" in text for text in shown)
    assert [text for text in shown if MARKER in text.lower()] == []
