import pytest
from hypothesis import given
from hypothesis import strategies as st

from calliope.agents.codeact.cells import extract_code
from calliope.agents.sql.extract import LAST_VERSION, NoQuery, extract_sql, read_draft

WRAPPINGS = [
    "{}",
    "```sql\n{}\n```",
    "Here:\n```\n{}\n```\nDone.",
    "```sql\r\n{}",
    "```sql\nCREATE TABLE t (a, b);\n```\n```text\nt\n```\n```sql\n{}\n```",
    "The query:\n\n{}\n\nIt finds the rows.",
    "```sql {}```",
]


@given(st.text(st.sampled_from("ab ;-'\"%:*/é北")), st.sampled_from(WRAPPINGS))
def test_a_query_comes_out_whole_whatever_its_literal_holds(literal, wrapping):
    query = "SELECT a FROM t WHERE b = '{}'".format(literal.replace("'", "''"))
    assert extract_sql(wrapping.format(query), "sqlite") == query


@given(
    st.lists(st.sampled_from(["```", "sql", "python", "\n", "SELECT ", "(", "'", "{", '"sql":', "}", "--", "1", "\0"]))
)
def test_no_reply_breaks_the_readers(pieces):
    for found in (extract_sql("".join(pieces), "sqlite"), extract_code("".join(pieces))):
        assert found is None or found.strip()


ALL, SPAIN = "SELECT COUNT(*) FROM clients", "SELECT COUNT(*) FROM clients WHERE country = 'Spain'"
FRANCE, NAMES = SPAIN.replace("Spain", "France"), "SELECT name FROM clients WHERE country = 'Spain'"
DETAILS = '```json\n{"assumptions": []}\n```'


def fenced(sql):
    return f"\n```sql\n{sql}\n```\n"


@pytest.mark.parametrize(
    "query",
    [
        "SELECT COUNT(*)\nFROM clients\nWHERE name = 'O'Neil'",
        "SELECT COUNT(*)\nFROM clients\nWHER name = 'Elm'",
        "SELECT COUNT(*)\nFROM clients\n\nWHER name LIKE 'Elm'",
        "select count(*)\nfrom clients\n\nwhere name is not nul l",
        "SELECT COUNT(*) FROM clients\nWHERE id > 1\n  AND (name = 'Elm'",
        "SELECT COUNT(*) FROM clients;\nWHERE name = 'Elm'",
        "SELECT COUNT(*) FROM clients\nWHERE name = 'Elm'.",
        "SELECT COUNT(*) FROM clients `c WHERE name = 'Elm'",
        "SELECT id FROM clients\n\nUNION\n\nSELECT id FORM invoices i",
        "SELCT name FROM clients WHERE id IN (SELECT client_id FROM invoices)",
        "select name from clients where id in (SELECT client_id FROM invoices)",
        "WTH paid AS (\nSELECT id FROM invoices\n)\nSELECT COUNT(*) FROM paid",
        "WITH paid AS (SELECT id FROM invoices)\n\nSELECT COUNT(*) FROM paid",
    ],
)
@pytest.mark.parametrize("wrapping", ["{}", "Voici :\n\n{}\n\nCela donne un nombre."])
def test_no_part_of_a_query_passes_for_the_whole(query, wrapping):
    assert (extract_sql(wrapping.format(query), "sqlite") or "").startswith(query)


@pytest.mark.parametrize(
    "reply",
    [
        f"{SPAIN}\nThis counts those where country = 'Spain'.",
        f"{SPAIN};\n\nHope that helps",
        f"Select the count like this:\n\n{SPAIN}\n\nThe SELECT gives one row.",
        f"Run `{SPAIN}` to see.",
        f"{fenced(SPAIN)}Unlike `{ALL}`, it filters:{fenced(SPAIN[29:])}A SELECT is all that it takes.",
        f"{fenced(SPAIN)}Again:{fenced(SPAIN.replace(' WHERE', chr(10) + 'WHERE') + ';')}",
        f"{fenced(NAMES)}{DETAILS}\nNo:{fenced(SPAIN)}{DETAILS}",
        f"Draft: {NAMES}\n{fenced(SPAIN)}",
    ],
)
def test_what_is_said_around_a_query_is_not_a_second_one(reply):
    draft = read_draft(reply, "sqlite", "Q")
    assert (draft["sql"], draft["assumptions"]) == (SPAIN, [])


@pytest.mark.parametrize(
    "reply",
    [
        f"{fenced(ALL)}Das übersieht das Land:{fenced(SPAIN)}So stimmt es.",
        f"{fenced(ALL)}{fenced(FRANCE)}不对。{fenced(SPAIN)}",
        f"{fenced(SPAIN)}{fenced(FRANCE)}{fenced(SPAIN)}",
        f"{fenced(FRANCE)}{DETAILS}\nNo:{fenced(SPAIN)}",
        f"{fenced(ALL)}No: `{SPAIN}`",
        f"{fenced(ALL)}No.\n\n{SPAIN}",
        f"{ALL};\n\nThat ignores the country. Corrected:\n\n{SPAIN};",
    ],
)
def test_the_last_version_of_a_query_is_taken_and_the_user_is_told(reply):
    draft = read_draft(reply, "sqlite", "Q")
    assert (draft["sql"], draft["assumptions"]) == (SPAIN, [LAST_VERSION])


@pytest.mark.parametrize(
    "reply",
    [
        f"{fenced(SPAIN)}To list them:{fenced(NAMES)}",
        f"{fenced(SPAIN)}For every country:{fenced(ALL)}",
        f"{fenced(ALL)}No.{fenced('-- cannot answer: there is no country')}",
    ],
)
def test_neither_of_two_different_answers_is_taken(reply):
    with pytest.raises(NoQuery):
        read_draft(reply, "sqlite", "Q")


@pytest.mark.parametrize("amendment", [SPAIN[29:], SPAIN.replace("SELECT", "SELCT")])
def test_a_correction_that_cannot_run_does_not_bring_back_the_first_query(amendment):
    assert extract_sql(f"{fenced(ALL)}No:{fenced(amendment)}", "sqlite") == amendment


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        ("```python\nprint(1)\n```", "print(1)"),
        ("Try:\n```py\nx = 1\n```\nOutput:\n```\n1\n```", "x = 1"),
        ("```\nprint(1)", "print(1)"),
        ("print(1)", "print(1)"),
        ("1. Run:\n   ```python\n   if x:\n       y()\n   ```", "if x:\n    y()"),
        ("Hello", None),
        ("The mean is 4 (rounded).", None),
    ],
)
def test_code_is_found_in_any_usual_fence_or_none(reply, code):
    assert extract_code(reply) == code


@pytest.mark.parametrize("reply", ["North (45)", "It is:\n```\ntotal = price * units\n```", "```sql\nSELECT f(1)\n```"])
def test_an_answer_that_happens_to_parse_is_not_a_cell(reply):
    assert extract_code(reply) is None
