import json
import re
from pathlib import Path

import pytest

from calliope.core.errors import InvalidInput
from calliope.core.table import json_value
from calliope.ingest import ReadOptions, read_tables

FOLDER = Path(__file__).parents[1] / "cases"
CASES = json.loads((FOLDER / "files.json").read_text(encoding="utf-8"))
# The cases describe each message in prose; these are the words that tell it.
TELLS = {
    "title-rows.csv": "above the header .* were skipped",
    "money.csv": "Currency text was read as numbers",
    "ambiguous-dates.csv": "day and month cannot be told apart.*day_first",
    "total-row.csv": "total row .* was set aside",
    "empty.csv": "file is empty",
    "really-html.xlsx": "web page.*not a workbook",
}


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "rows" in case])
def test_file_gives_its_table(name):
    reading = read_tables(FOLDER / "files" / name, name, ReadOptions())
    (table,) = reading.tables
    assert table.data.column_names == CASES[name]["columns"]
    assert [json_value(list(row.values())) for row in table.data.to_pylist()] == CASES[name]["rows"]
    if "note" in CASES[name]:
        assert any(re.search(TELLS[name], note.message) for note in reading.notes)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "refused" in case])
def test_file_is_refused_with_the_cause(name):
    with pytest.raises(InvalidInput, match=TELLS[name]):
        read_tables(FOLDER / "files" / name, name, ReadOptions())


EXPORTS = [json.loads(line) for line in (FOLDER / "exports.jsonl").read_text(encoding="utf-8").splitlines()]
# The words that tell each doubt, the option that the note offers, and a column as that option's last value gives it.
DOUBTS = {
    "closing-balance.csv": ("is a balance, not a transaction", "keep_footer", "Amount", [-4.5, 900, -50, 1845.5]),
    "two-tables.xlsx": ("holds a second table, from row 5", "keep_footer", "2024", [10, 20, 2024, 6, 9]),
    "hidden-rows.xlsx": ("has hidden or filtered rows", "skip_hidden", "amount", [100, 50]),
    "year-first.csv": ("year may come first", "year_first", "date", [f"20{year}-03-26" for year in range(14, 18)]),
    "dr-cr.csv": ("Dr and Cr marks give the sign of 'Amount'", "negative", "Amount", [450, -90_000, 1500]),
    "durations.xlsx": ("hold durations: 'worked'", None, "worked", ["37:30:00", "8:00:00", "41:15:00"]),
}


def read_export(name, **options):
    return read_tables(FOLDER / "exports" / name, name, ReadOptions(**options))


@pytest.mark.parametrize("case", [case for case in EXPORTS if "rows" in case], ids=lambda case: case["file"])
def test_export_gives_its_table(case):
    (table,) = read_export(case["file"]).tables
    assert (table.data.num_rows, table.data.column_names) == (case["rows"], case["columns"])
    for check in case["checks"]:
        values = json_value(table.data[check["column"]].to_pylist())
        if "sum" in check:
            assert sum(filter(None, values)) == pytest.approx(check["sum"])
        else:
            assert values == check["values"]


@pytest.mark.parametrize("name", [case["file"] for case in EXPORTS if "tells" in case])
def test_an_ambiguous_export_names_the_doubt_and_the_option_that_settles_it(name):
    words, option, column, values = DOUBTS[name]
    (note,) = [note for note in read_export(name).notes if words in note.message]
    assert (note.doubt and note.doubt.option) == option
    settled = read_export(name, **({option: note.doubt.values[-1]} if option else {}))
    assert json_value(settled.tables[0].data[column].to_pylist()) == values
