import pytest

from calliope.core.training_paths import is_readable
from calliope.knowledge.importers.files import read_files
from calliope.sql.scopes import Schema
from tests.ingest.files import workbook

PAIR = {
    "question": "Who lives in Köln or München?",
    "sql": "SELECT name FROM customers WHERE city IN ('Köln', 'München')",
}
FILES = {
    "pairs.sql": f"-- Our queries\n\n-- {PAIR['question']}\n{PAIR['sql']}; -- checked\n",
    "pairs.csv": f'Question,SQL\n{PAIR["question"]},"{PAIR["sql"]}"\n',
    "excel.csv": f"question;sql\n{PAIR['question']};{PAIR['sql']}\n;\n",
    "pairs.jsonl": f'{{"question": "{PAIR["question"]}", "sql": "{PAIR["sql"]}"}}\n\n',
    "pairs.json": f'{{"items": [\n{{"question": "{PAIR["question"]}",\n "sql": "{PAIR["sql"]}"}}]}}',
    "chat.json": f'```json\n{{"question": "{PAIR["question"]}", "sql": "{PAIR["sql"]}"}}\n```\n',
}


def read(tmp_path, name, text, told=None, **how):
    (tmp_path / name).write_text(text, **{"encoding": "utf-8"} | how)
    return items_in(tmp_path / name, told)


def items_in(path, told=None):
    (found,) = read_files({path.name: path if is_readable(path.name) else None}, lambda: Schema([]))
    ([] if told is None else told).extend(map(str, found.left))
    return [entry.fields for entry in found.entries]


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(
    ("encoding", "newline"),
    [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"), ("cp1252", "\r\n"), ("utf-8", "\r")],
)
def test_a_pair_is_the_same_however_it_was_saved(tmp_path, name, encoding, newline):
    assert read(tmp_path, name, FILES[name], encoding=encoding, newline=newline) == [PAIR]


def test_an_accent_late_in_a_long_file_is_read(tmp_path):
    lessons = read(tmp_path, "terms.txt", "Plain words.\n" * 20_000 + "\nKöln is a city.")
    assert lessons[-1] == {"documentation": "Köln is a city."}


def test_a_dump_gives_its_ddl_and_tells_what_it_leaves_out(tmp_path):
    told = []
    dump = "BEGIN;\nCREATE TABLE t (a TEXT DEFAULT ';' -- a note\n);\nINSERT INTO t VALUES ('x');\nSELECT 1"
    assert read(tmp_path, "dump.sql", dump, told) == [
        {"ddl": "CREATE TABLE t (a TEXT DEFAULT ';' -- a note\n)"},
        {"sql": "SELECT 1", "question": None},
    ]
    assert "neither DDL nor queries: 2" in told[0]


def test_a_dumps_own_statements_are_not_taken_for_mistyped_queries(tmp_path):
    statements = ["REVOKE ALL ON t FROM PUBLIC", "COPY t FROM stdin", "DELETE FROM t", "UNLOCK TABLES", "SELECT 1"]
    lessons = read(tmp_path, "dump.sql", "".join(f"-- A step\n{each};\n" for each in statements))
    assert lessons == [{"sql": "SELECT 1", "question": "A step"}]


def test_prose_gives_a_paragraph_for_each_item_under_its_heading(tmp_path):
    lessons = read(
        tmp_path, "terms.md", "Intro.\n# Revenue\nNet of tax.\n \nIn euros.\n\n## Churn\n\nNo order in a year."
    )
    assert [each["documentation"] for each in lessons] == [
        "Intro.",
        "Revenue: Net of tax.",
        "Revenue: In euros.",
        "Churn: No order in a year.",
    ]


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.md", "", "nothing to train on"),
        ("a.pdf", "%PDF", "train reads"),
        ("a.jsonl", '{"sql": "SELECT 1"}\n{oops}', "line 2"),
        ("a.json", '["SELECT 1"]', "must be an object"),
        ("a.csv", "frage,antwort\nWer?,Ich\n", "header must name"),
        ("a.sql", "SELECT 'open", "never closed"),
    ],
)
def test_a_file_that_cannot_be_used_names_the_cause(tmp_path, name, text, cause):
    assert read(tmp_path, name, text, told := []) == []
    assert cause in told[0]


def test_prose_that_starts_like_a_binary_format_is_read(tmp_path):
    text = "BMI heißt Körpermasseindex, und wird für Männer und Frauen größenabhängig berechnet."
    assert read(tmp_path, "terms.txt", text, encoding="cp1252") == [{"documentation": text}]


def test_a_sheet_of_notes_is_left_out_and_told(tmp_path):
    told, path = [], tmp_path / "pairs.xlsx"
    path.write_bytes(workbook({"Read me": [["Kept by Jo"]], "Pairs": [list(PAIR), list(PAIR.values())]}))
    assert items_in(path, told) == [PAIR]
    assert "left out the sheet 'Read me'" in told[-1]


@pytest.mark.parametrize(("name", "form"), [("a.sql", "{};"), ("a.csv", 'sql\n"{}"\n')])
def test_no_break_spaces_in_sql_are_spaces_unless_quoted(tmp_path, name, form):
    (lesson,) = read(tmp_path, name, form.format("SELECT\xa01 /* it's */\xa0WHERE\xa0a = '5\xa0kg'"))
    assert lesson["sql"] == "SELECT 1 /* it's */ WHERE a = '5\xa0kg'"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.md", "#\xa0Churn\nNo\xa0order.\0"),
        ("a.csv", "Term,Business\xa0definition\nChurn,No\xa0order.\0\n"),
    ],
)
def test_what_cannot_be_seen_in_words_is_dropped(tmp_path, name, text):
    assert read(tmp_path, name, text, encoding="utf-8-sig") == [{"documentation": "Churn: No order."}]
