import pytest
from hypothesis import given
from hypothesis import strategies as st

from calliope.core.fences import fenced_blocks

README = 'text = """# Use\n```python\nrun()\n```\n"""\nprint(text)'


@pytest.mark.parametrize(
    ("reply", "blocks"),
    [
        ("```python\nprint('```')\nx = 1\n```", [("python", "print('```')\nx = 1")]),
        (f"Saving:\n```python\n{README}\n```\nDone.", [("python", README)]),
        (
            "```python\n# drop the ``` marks, don't keep them\nx()\n```",
            [("python", "# drop the ``` marks, don't keep them\nx()")],
        ),
        ("```sql\nSELECT '```' AS a\n```\nand\n~~~\nb\n~~~", [("sql", "SELECT '```' AS a"), ("", "b")]),
        ("Here: ```SQL\r\nSELECT 1```\r\nDone.", [("sql", "SELECT 1")]),
        ("Run ```SELECT 1``` now.", [("", "SELECT 1")]),
        ("A fence is ``` and more.\n```python\nx()\n```", [("python", "x()")]),
        ("````markdown\n```python\nx()\n```\n````", [("markdown", "```python\nx()\n```")]),
        ("```python title=a.py\nx()", [("python", "x()")]),
        ('```python\nx = """never closed\n```\nSorry.', [("python", 'x = """never closed')]),
    ],
)
def test_a_block_ends_at_its_own_fence(reply, blocks):
    assert fenced_blocks(reply) == blocks


@given(
    st.lists(st.sampled_from(["```", "~~~", "python", "\n", "'", '"', "#", "\\", " a"])).map("".join),
    st.sampled_from(["{}", "Now:\n{}\nThat's it.", "```sql\nSELECT 1\n```\n{}\n```text\nit's 1\n```"]),
)
def test_a_cell_comes_out_whole_whatever_its_strings_hold(text, around):
    long_string = '"""' + text.replace("\\", "\\\\").replace('"', '\\"') + '"""'
    cell = f"a = {text!r}\nb = {long_string}\nprint(a, b)"
    blocks = fenced_blocks(around.format(f"```python\n{cell}\n```"))
    (found,) = [body for language, body in blocks if language == "python"]
    assert found.split() == cell.split()
