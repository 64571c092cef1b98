"""What a cell gives back, in every mode."""

import json
import tracemalloc
import uuid

import pandas as pd
import plotly.io
import pytest

from calliope.sandbox.guest import MAX_DESCRIPTION_CHARS, MAX_FIGURES, MAX_VARIABLES
from calliope.sandbox.output import MAX_OUTPUT_BYTES
from tests.support import read_cases


def add_table(session, **columns):
    path = session.workspace.inputs_dir / f"{uuid.uuid4().hex}.parquet"
    pd.DataFrame(columns).to_parquet(path)
    return path


def test_output_comes_in_order_as_plain_text(session):
    code = r"""
import os, sys
print("\x1b[31m红\x1b[0m")
print("10%\r100%", file=sys.stderr)
os.system("echo child")
display("shown")
6 * 7
"""
    assert session.prints(code) == "红\n100%\nchild\n'shown'\n42"
    assert session.prints("6 * 7;") == ""


def test_a_wide_table_keeps_its_columns(session):
    shown = session.prints("pd.DataFrame({f'column_{i}': [i] for i in range(60)})")
    assert {f"column_{i}" for i in range(60)} <= set(shown.split())


@pytest.mark.parametrize("change", ["df['n'].fillna(0, inplace=True)", "df['n'][1] = 0", "df[df.n.isna()]['n'] = 0"])
def test_a_change_that_pandas_would_lose_fails_the_cell(session, change):
    result = session.run(f"df = pd.DataFrame({{'n': [4, None]}})\n{change}\nprint(df.n.mean())")
    assert (result.stdout, "ChainedAssignmentError" in result.error.message) == ("", True)
    assert session.prints("df.fillna({'n': 0}, inplace=True)\ndf.loc[0, 'n'] = 6\nprint(df.n.mean())") == "3.0"


def test_long_output_is_cut_in_the_middle_as_it_arrives(session):
    session.run("pass")
    tracemalloc.start()
    try:
        shown = session.prints("print('first' + 'x' * 50_000_000 + 'last')")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert shown.startswith("first")
    assert shown.endswith("last")
    assert "bytes of output left out" in shown
    assert len(shown) < MAX_OUTPUT_BYTES + 100
    assert peak < 10_000_000


def test_a_traceback_shows_the_cells_lines_and_no_library(session):
    result = session.run("def pick():\n    return pd.DataFrame()['price']\nprint('before')\npick()")
    assert result.stdout == "before\n"
    assert result.error.code == "cell_error"
    assert result.error.message.splitlines() == [
        "Traceback (most recent call last):",
        "  Line 4",
        "    pick()",
        "  Line 2, in pick",
        "    return pd.DataFrame()['price']",
        "KeyError: 'price'",
    ]


@pytest.mark.parametrize(
    ("code", "ending"),
    [
        ("x = (1,", "SyntaxError: "),
        ("if True:\nx = 1", "IndentationError: "),
        ("exit(2)", "SystemExit: 2"),
        ("%nothing", "UsageError: "),
        ("raise ValueError('\\udcff' + 'x' * 10**6)", "ValueError: ?xxx"),
    ],
)
def test_an_error_ends_in_its_name_and_costs_no_kernel(session, code, ending):
    session.run("still_here = 1")
    error = session.run(code).error
    assert error.code == "cell_error"
    assert error.message.splitlines()[-1].startswith(ending)
    assert session.prints("still_here") == "1"


def test_a_table_is_loaded_once_for_each_path(session):
    first = add_table(session, a=[1, 2], b=["x", "y"])
    session.prints("pass", sales=first)
    assert "sales" not in session.variables
    assert session.prints("sales['a'] *= 10\ndef total(): return sales.a.sum()\nprint(total())", sales=first) == "30"
    assert session.variables["sales"] == "DataFrame, 2 rows: a (int64), b (str)"
    assert session.prints("print(sales.a.sum())", sales=first) == "30"
    assert session.prints("print(total())", sales=add_table(session, a=[7])) == "7"


def test_an_unreadable_table_fails_only_the_cells_that_use_it(session):
    gone = session.workspace.inputs_dir / "gone.parquet"
    assert session.prints("1", gone=gone) == "1"
    assert "FileNotFoundError" in session.run("gone.head()", gone=gone).error.message


def test_libraries_load_only_when_used_and_uploads_do_not_hide_them(new_sessions):
    (session,) = new_sessions(1)
    for name in ("zmq", "numpy", "helper"):
        (session.workspace.files_dir / f"{name}.py").write_text("mine = True")
    loaded = "import sys; print(sorted({'numpy', 'pandas', 'matplotlib', 'plotly'} & set(sys.modules)))"
    assert session.prints(loaded) == "[]"
    assert session.prints(f"print(np.arange(3).sum()); {loaded}") == "3\n['numpy']"
    assert session.prints("import helper; helper.mine") == "True"
    session.prints("n = 1; names = ['a']; _private = 2")
    assert session.variables == {"n": "int", "names": "list, 1 items"}

    session.prints("wide = pd.DataFrame(np.zeros((1, 500))); globals().update({f'v{i}': i for i in range(500)})")
    assert len(session.variables) == MAX_VARIABLES
    assert session.variables["wide"].endswith("more columns")
    assert len(session.variables["wide"]) <= MAX_DESCRIPTION_CHARS


@pytest.mark.parametrize(
    ("code", "count"),
    [
        ("px.line(y=[1.0, float('nan'), float('inf')])", 1),
        ("forgotten = px.bar(y=[1])", 1),
        ("fig = px.bar(y=[2]); fig.show(renderer='browser'); fig.show(); fig", 1),
        ("figs = [px.bar(y=[i]) for i in range(2)]", 2),
        ("import plotly.graph_objects as go\nfor i in range(25): go.Figure(go.Bar(y=[i])).show()", MAX_FIGURES),
    ],
)
def test_each_chart_comes_back_once(session, code, count):
    result = session.run(code)
    assert result.error is None
    assert len(result.charts) == count
    assert plotly.io.from_json(json.dumps(result.charts[0], allow_nan=False)).data
    assert session.run("pass").charts == []


@pytest.mark.parametrize(
    ("code", "names"),
    [
        ("plt.plot([1])", ["figure"]),
        ("plt.plot([1]); plt.show(); plt.plot([2]); plt.show()", ["figure", "figure"]),
        ("plt.plot([1]); plt.savefig('mine.png'); plt.show()", ["mine"]),
        ("plt.plot([1]); plt.show(); plt.savefig('mine.png')", ["mine"]),
        (
            "%matplotlib inline\nimport matplotlib; matplotlib.use('Agg')\nf, _ = plt.subplots(); f.show(); f",
            ["figure"],
        ),
        ("plt.plot([1]); 1 / 0", []),
    ],
)
def test_each_matplotlib_figure_becomes_one_file(session, code, names):
    files = session.run(code).files
    assert [file.path.removesuffix(".png").partition("-")[0] for file in files] == names
    for file in files:
        with session.workspace.open(file.path) as picture:
            assert picture.read(4) == b"\x89PNG"
        assert file.bytes > 4000  # A blank one is smaller.
    assert session.run("pass").files == []


def test_files_that_a_cell_made_or_changed_are_reported(session):
    code = """
import pathlib, shutil, sqlite3, tempfile
pathlib.Path("out").mkdir()
pathlib.Path("out/a.txt").write_text("1")
pathlib.Path("empty").touch()
shutil.copy2("out/a.txt", "b.txt")
sqlite3.connect("c.db").execute("create table t (a)")
tempfile.mkstemp()
"""
    assert [file.path for file in session.run(code).files] == ["b.txt", "c.db", "empty", "out/a.txt"]
    assert [file.path for file in session.run("pathlib.Path('b.txt').write_text('2')").files] == ["b.txt"]


def test_a_forged_report_costs_the_kernel_and_nothing_else(new_sessions):
    (session,) = new_sessions(1)
    report = '{"traceback": null, "variables": {}, "kept": {}, "tables": [], "charts": [{"data": [NaN]}]}'
    result = session.run(f"get_ipython().kernel._report = lambda _: {report!r}")
    assert (result.error.code, result.charts, session.variables) == ("kernel_died", [], {})


def test_the_shared_cases(session, monkeypatch):
    """Last in the file, because it ends the kernel that the others share."""
    errors = {}
    for case in read_cases("cells.jsonl"):
        # A short limit for the endless cells alone, so that a slow machine fails no other.
        monkeypatch.setattr(session.kernels, "_cell_seconds", 0.2 if case["kind"].startswith("loops") else 60)
        result = session.run(case["code"])
        assert ("failed" if result.error else "completed") == case["status"], (case["kind"], result.error)
        assert case.get("stdout", "") in result.stdout
        assert len(result.files) >= case.get("files", 0)
        assert len(result.charts) >= case.get("charts", 0)
        assert len(result.stdout) < case.get("max_reply_bytes", 1000)
        if result.error:
            errors[case["kind"]] = (result.error.code, "variables were lost" in result.error.message)
    assert errors == {
        "waits for input": ("cell_error", False),
        "loops for ever": ("cell_timeout", False),
        "loops for ever in C": ("cell_timeout", True),
        "ends its own process": ("kernel_died", False),  # The kernel was new, and had none.
    }
