import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from calliope.agents.codeact.repairs import repaired
from calliope.store.sessions import Upload

UPLOADS = [
    Upload(path="a.csv", variable="a", table_id="1"),
    Upload(path="c.csv", variable="c", table_id="3", options={"text_columns": ["id"]}),
    Upload(path="año's.xlsx", variable="b", table_id="2", options={"sheet": "Q1", "decimal": ","}),
]


def mended(code, request="Total?"):
    return repaired(code, UPLOADS, request, lambda path: True)


@pytest.mark.parametrize(
    ("written", "run"),
    [
        ("df = pd.read_csv('a.csv')  # again", "df = load_table('a.csv')  # again"),
        ("pandas.read_csv(\n    './a.csv',\n).x", "load_table('./a.csv').x"),
        ("[pd.read_csv('/data/a.csv'), pd.read_csv('a.csv')]", "[load_table('/data/a.csv'), load_table('a.csv')]"),
        ('pd.read_excel("año\'s.xlsx")', "load_table(\"año's.xlsx\", sheet='Q1', decimal=',')"),
        ("pd.read_excel(\"año's.xlsx\", sheet_name='Q2')", "load_table(\"año's.xlsx\", sheet='Q2')"),
        ("pd.read_excel(\"año's.xlsx\", 'Q1')", "load_table(\"año's.xlsx\", sheet='Q1', decimal=',')"),
        ("%ls\nsum(pd.read_csv('a.csv').n  # why\n  != 1\n)", "%ls\nsum(load_table('a.csv').n  # why\n  != 1\n)"),
        ("%ls\nreturn (n  # why\n  != 1\n)", "%ls\nprint((n  # why\n  != 1\n))"),
        ("x = 1\n\n%matplotlib inline\npd.read_csv('a.csv')", "x = 1\n\n%matplotlib inline\nload_table('a.csv')"),
        (
            "for _ in x:\n    n = 'é', pd.read_csv('c.csv')",
            "for _ in x:\n    n = 'é', load_table('c.csv', text_columns=['id'])",
        ),
        ("x = 1\nreturn x, 2", "x = 1\nprint(x, 2)"),
        ("return ('%d'\n    % len(pd.read_csv('a.csv')))", "print(('%d'\n    % len(load_table('a.csv'))))"),
    ],
)
def test_a_cell_is_mended(written, run):
    assert mended(written) == run


@pytest.mark.parametrize(
    "code",
    [
        "pd.read_csv('made.csv')",
        "pd.read_csv('a.csv', dtype=str)",
        "pd.read_csv(name)",
        "duckdb.read_csv('a.csv')",
        'pd.read_excel("año\'s.xlsx", sheet_name=None)',
        "print(\"pd.read_csv('a.csv')\")",
        "print(f\"{len(pd.read_csv('a.csv'))",
        "print(f\"{len(pd.read_csv('a.csv'))}\")",
        "pd.read_csv('a.csv').to_csv('./a.csv')",
        "%%writefile job.py\npd.read_csv('a.csv')",
        "def total():\n    return 1",
        "if x:\n    return 1",
        "return",
        "df['kind'] == 'object'",
        "df['a'].dtype == 'int64'",
        "df.pop('a').dtype == 'object'",
        "print(f'{df.a.dtype == object}')",
        "df.a.dtype == 'object' and df.b.dtype == 'str'",
    ],
)
def test_any_other_cell_stays_as_written(code):
    assert mended(code) == code


@pytest.mark.parametrize(
    "code",
    [
        "[c for c in df if df[c].dtype == 'object']",
        "[c for c in df if df[c].dtypes == object and c]",
        "[c for c in df if not df.dtypes[c] != 'O']",
        '[c for c in df if str(df[c].dtype) == "object"]',
        "[c for c in df if df[c].dtype.name in ['category', 'object']]",
        "[c for c in df if not df[c].dtype not in (object,)]",
        "[c for c, dtype in df.dtypes.items() if (dtype  # why\n  == 'object')]",
        "list(df.columns[df.dtypes == 'object'])",
        "list(df.columns[~(df.dtypes != object)])",
    ],
)
def test_a_test_for_object_columns_finds_the_text_ones_too(code):
    names = {"df": pd.DataFrame({"text": ["a", None], "number": [1, 2], "mixed": [1, "x"]})}
    assert eval(code, names) == ["mixed"]
    assert eval(mended(code), names) == ["text", "mixed"]
    assert mended(mended(code)) == mended(code)


def test_the_user_can_ask_for_pandas_own_reader():
    assert mended("pd.read_csv('a.csv')", "What does read_csv make of it?") == "pd.read_csv('a.csv')"


@given(
    st.text(st.sampled_from("aé北😀 %!\n\f\u2028")),
    st.sampled_from(["\n", "\r\n", "; "]),
    st.sampled_from(["{}", "'é' + {}", "'''é\n''' + {}", "('é'  # é\n  + {})"]),
)
def test_a_mended_cell_does_the_same_but_for_the_reader(text, line_end, place):
    reading = place.format('pd.read_csv("a.csv")')
    names = {"load_table": lambda path: f"table of {path}"}
    exec(mended(f'before = """{text}"""{line_end}read = {reading}{line_end}after = 1'), names)
    assert (names["before"], names["read"].endswith("table of a.csv"), names["after"]) == (text, True, 1)
