"""`eval` as a step of a team's CI."""

import json
from pathlib import Path

import pytest

from calliope.core.errors import ModelError
from tests.daemons import free_port
from tests.harness import sql

CASES = [{"question": "One?", "sql": "SELECT 1"}, {"question": "Two?", "sql": "SELECT 2"}]


def write(cases):
    Path("q.jsonl").write_text("\n".join(map(json.dumps, cases)))


@pytest.fixture
def gate(server, run_eval):
    """Has the model answer with these numbers, and gives the exit code and the report."""
    write(CASES)

    def run(numbers, *options, **environment):
        server.model.script(*(sql(f"SELECT {each}") if isinstance(each, int) else each for each in numbers))
        done = run_eval("q.jsonl", *options, **environment)
        assert isinstance(done.exception, SystemExit | None), done.exception
        return done.exit_code, done.output

    return run


def test_the_share_right_must_reach_the_minimum_and_kept_results_do_not_count(gate):
    assert gate([1, 2])[0] == 0
    code, report = gate([1, 9], "--min-accuracy", "0.51")
    assert (code, "FAILED: 1 of 2 right is under --min-accuracy 0.51.\nGate: FAILED" in report) == (1, True)
    code, report = gate([1, 9], "--min-accuracy", "0.5")
    assert (code, "Gate: PASSED" in report) == (0, True)


@pytest.mark.parametrize("share", ["nan", "80", "-0.1", "80%"])
def test_a_minimum_that_is_no_share_is_refused(gate, share):
    assert gate([], "--min-accuracy", share)[0] == 2


def test_an_item_that_was_right_must_stay_so_even_if_the_share_is_the_same(gate):
    gate([1, 9], "--results", "base.jsonl")
    saved = b"\xef\xbb\xbf" + Path("base.jsonl").read_bytes().replace(b"\n", b"\r\n").rstrip()  # as an editor may
    Path("base.jsonl").write_bytes(saved)
    assert gate([1, 9], "--against", "base.jsonl")[0] == 0

    code, report = gate([9, 2], "--against", "base.jsonl", "--min-accuracy", "0.5")
    assert (code, "Right before and wrong now: 1 of 2 compared. Newly right: 1." in report) == (1, True)
    assert "One?\n        before: SELECT 1\n        now: SELECT 9" in report

    write([CASES[0] | {"sql": "SELECT 2 - 1"}, {"question": "Three?", "sql": "SELECT 3"}])
    code, report = gate([9, 3], "--against", "base.jsonl")
    assert (code, "1 of 1 compared. Newly right: 0. New: 1. No longer asked: 1." in report) == (1, True)
    assert Path("base.jsonl").read_bytes() == saved


def test_what_cannot_be_decided_never_passes(gate):
    def undecided(words, *arguments, **environment):
        code, report = gate(*arguments, **environment)
        assert (code, words in report, "Gate: UNDECIDED" in report) == (2, True, True), report

    any_share = ("--min-accuracy", "0")
    gate([1, 2])
    kept = Path("q.results.jsonl").read_text()
    away = f"http://127.0.0.1:{free_port()}"
    undecided(away, [], *any_share, CALLIOPE_URL=away)
    undecided("would overwrite", [], "--against", "./q.results.jsonl")
    assert Path("q.results.jsonl").read_text() == kept

    for text, words in (("", "none of these"), (kept[:-20], "not a whole file"), (json.dumps(CASES[0]), "not a whole")):
        Path("base.jsonl").write_text(text)
        undecided(words, [], "--against", "base.jsonl")
    undecided("No key.", [1, ModelError("model_key_invalid", "No key.")], *any_share)

    broken = {"question": "Gone?", "sql": "SELECT absent FROM customers"}
    write([CASES[0], broken])
    undecided("Gold queries that could not be run: 1", [1], *any_share)
    write([broken])
    undecided("No gold query could be run", [], *any_share)
    Path("base.jsonl").write_text(kept)
    undecided("none of these", [], "--against", "base.jsonl")
    write([])
    undecided("q.jsonl", [], *any_share)


def test_a_database_without_rows_passes_no_gate(gate):
    gone = ["SELECT id FROM customers WHERE id < 0", "SELECT COUNT(*), SUM(id) FROM customers WHERE id < 0"]
    blank = [{"question": f"Blank {at}?", "sql": each} for at, each in enumerate(gone)]
    write([CASES[0], *blank])
    code, report = gate([1, *map(sql, gone)], "--min-accuracy", "1")
    assert (code, "2 of 3 gold queries give no rows" in report) == (2, True), report
    write([CASES[0], blank[1]])
    assert gate([1, sql(gone[1])], "--min-accuracy", "1")[0] == 0
