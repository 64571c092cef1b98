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
