import pytest
from hypothesis import given
from hypothesis import strategies as st

from calliope.agents.codeact.cells import extract_code
from calliope.agents.sql.extract import extract_sql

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
