import pytest

from calliope.core.training import TrainingItem
from calliope.knowledge.habits import Habits
from calliope.sql.schema import ColumnSchema, TableSchema
from calliope.sql.scopes import Schema
from tests.harness import sql

COLUMNS = [ColumnSchema(name=name, type="") for name in ("id", "a", "b", "c", "x", "day")]
SCHEMA = Schema(
    TableSchema(name=name, kind="table", columns=COLUMNS, primary_key=["id"], dialect="sqlite") for name in "tp"
)


@pytest.mark.parametrize(
    ("endings", "usual"),
    [
        (["WHERE x = 0", "WHERE NOT x", "WHERE x IS NULL OR x <> 1", ""], ["t whose x is 0"]),
        (["WHERE x = 0"] * 3 + [""] * 2, []),
        (["WHERE x = 0"] * 2, []),
        (["WHERE x = 'FR'", "WHERE x = 'DE'", "WHERE x = 'US'"], []),
        (["WHERE day >= '2024-01-01'"] * 3, []),
        (["WHERE day IS NULL"] * 3, ["t whose day is empty"]),
        (["WHERE x = :x"] * 3, []),
        (["JOIN p USING (id) WHERE p.x NOT IN (1, 2)"] * 3, ["p whose x is not 1 or 2"]),
        (["LEFT JOIN p ON p.id = t.a AND p.x = 0"] * 3, []),
        (["LEFT JOIN (SELECT id FROM p WHERE x = 0) q ON q.id = t.a"] * 3, []),
        (["JOIN p ON p.a = t.id WHERE p.x = 0"] * 3, []),
        (["WHERE a NOT IN (SELECT id FROM t WHERE x = 1)"] * 3, []),
    ],
)
def test_what_is_usual(endings, usual):
    queries = [f"SELECT {number} FROM t {ending}" for number, ending in enumerate(endings)]
    habits = Habits([TrainingItem(kind="sql", datasource="d", content=each) for each in queries], SCHEMA, "sqlite")
    assert [each.in_words for each in habits.of("t")] == usual


def test_one_query_for_three_years_is_no_habit():
    queries = [f"SELECT a FROM t WHERE x = 0 AND day > '{year}-01-01'" for year in (2023, 2024, 2025)]
    assert not Habits([TrainingItem(kind="sql", datasource="d", content=q) for q in queries], SCHEMA, "sqlite").usual


def test_a_query_from_a_file_does_not_outrank_a_rule(server):
    kept = [f"SELECT {column} FROM customers WHERE deleted = 0" for column in ("id", "name", "city")]
    careless = {"question": "How many customers are left?", "sql": "SELECT COUNT(*) AS heads FROM customers"}
    server.post("/rag/train", source="saved.sql", items=[careless, *({"sql": each} for each in kept)])

    def ask():
        return server.post("/sql/ask", question=careless["question"])

    assert ask()["tables"][0]["rows"] == [[4]]

    column = {"name": "customers.deleted", "description": "1 = closed account"}
    server.post("/rag/train", documentation="Closed accounts never count.", column=column)
    server.model.script(sql("SELECT COUNT(*) FROM customers"))
    run = ask()
    assert run["tables"][0]["rows"] == [[3]]
    assert "customers whose deleted (1 = closed account) is 0" in run["assumptions"][0]
    assert "heads" not in server.prompt(0)

    server.post("/rag/train", **careless)
    assert ask()["sql"] == careless["sql"]
