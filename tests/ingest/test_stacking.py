from datetime import date, datetime

import pandas as pd
import pytest

from calliope.core.errors import InvalidInput
from calliope.ingest import ReadOptions, read_stacked
from tests.ingest.files import workbook, zipped


@pytest.fixture
def stack(tmp_path):
    def stack(files, **options):
        for name, content in files.items():
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        given = [(tmp_path / name, name) for name in files]
        reading = read_stacked(given, ReadOptions(**options), with_source=False)
        return reading.tables[0].data.to_pydict(), {note.code: note.message for note in reading.notes}

    return stack


def test_one_file_settles_what_another_leaves_in_doubt(stack):
    columns, notes = stack({"a.csv": "day;n\n03/04/2026;1.234\n", "b.csv": "day;n\n25/04/2026;7,5\n"})
    assert columns == {"day": [date(2026, 4, 3), date(2026, 4, 25)], "n": [1234, 7.5], "source": ["a.csv", "b.csv"]}
    assert not {"ambiguous_dates", "ambiguous_numbers"} & notes.keys()


def test_numbers_stored_in_a_workbook_keep_their_value_beside_decimal_commas(stack):
    columns, _ = stack({"a.xlsx": workbook({"S": [["k", "n"], ["x", 1.234]]}), "b.csv": "k;n\ny;1.234,5\n"})
    assert columns["n"] == [1.234, 1234.5]


@pytest.mark.parametrize(
    ("first", "second", "values"),
    [
        ("007", "120", ["007", "120"]),
        ("1.50", "soon", ["1.50", "soon"]),
        ("9007199254740993", "0.5", ["9007199254740993", "0.5"]),
        ("€10", "$10", ["€10", "$10"]),
        ("", "2", [None, 2]),
        ("2026-01-02", "2026-01-02 10:30", [datetime.fromisoformat(f"2026-01-02 {t}") for t in ("00:00", "10:30")]),
    ],
)
def test_a_column_gets_a_type_that_loses_nothing_in_any_file(stack, first, second, values):
    assert stack({"a.csv": f"k,v\nx,{first}\n", "b.csv": f"k,v\ny,{second}\n"})[0]["v"] == values


def test_columns_are_matched_by_name_and_differences_are_told(stack):
    other = pd.DataFrame({"source": ["web"], "unit_price": [2]}).to_parquet()
    columns, notes = stack({"a.csv": "Unit Price,note\n1,x\n", "b.parquet": other})
    assert columns == {
        "Unit Price": [1, 2],
        "note": ["x", None],
        "source": [None, "web"],
        "source_2": ["a.csv", "b.parquet"],
    }
    assert "'a.csv'" in notes["differing_columns"]
    assert "'unit_price'" in notes["respelt_columns"]


def test_other_sheets_are_named_or_stacked_on_request(stack):
    files = {"a.xlsx": workbook({"Jan": [["n"], [1]], "Feb": [["n"], [2]]})}
    columns, notes = stack(files)
    assert (columns, "'Feb'" in notes["other_sheets"]) == ({"n": [1]}, True)
    assert stack(files, sheet="*")[0] == {"n": [1, 2], "source": ["a.xlsx Jan", "a.xlsx Feb"]}


def test_a_cover_sheet_is_passed_over_and_a_short_list_is_not(stack):
    data = {"Data": [["k", "n"], ["x", 1]]}
    columns, notes = stack({"a.xlsx": workbook({"Read me": [["Exported from the shop"], ["Ask Jo first"]]} | data)})
    assert (columns, "not 'Read me'" in notes["other_sheets"]) == ({"k": ["x"], "n": [1]}, True)
    assert stack({"a.xlsx": workbook({"Names": [["name"], ["Jo Smith"]]} | data)})[0] == {"name": ["Jo Smith"]}


def test_the_tables_of_a_zip_are_stacked(stack):
    columns, _ = stack({"all.zip": zipped({"a.csv": "n\n1\n", "b.csv": "n\n2\n"})})
    assert columns == {"n": [1, 2], "source": ["all.zip/a.csv", "all.zip/b.csv"]}


def test_a_damaged_table_stops_the_stack_and_a_file_of_another_kind_is_told(stack):
    good = {"a.csv": "k,n\nx,1\n"}
    with pytest.raises(InvalidInput, match=r"^b\.csv: A quote"):
        stack(good | {"b.csv": 'k,n\n"x,1\ny,2\n'})
    with pytest.raises(InvalidInput, match=r"In 'b\.csv': A quote"):
        stack({"all.zip": zipped(good | {"b.csv": 'k,n\n"x,1\ny,2\n'})})
    assert stack(good | {"b.png": b"\x89PNG"})[1]["not_a_table"].startswith("b.png")
    with pytest.raises(InvalidInput, match=r"^b\.png"):
        stack({"b.png": b"\x89PNG"})


def test_a_doubted_row_leaves_its_own_file_only(tmp_path):
    texts = {"jan.csv": "k,v\na,1\nTotal,9\nb,2\n", "feb.csv": "k,v\nc,10\nd,20\ne,40\n"}
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    files = [(tmp_path / name, name) for name in texts]
    (doubt,) = [note.doubt for note in read_stacked(files, ReadOptions(), with_source=True).notes]
    reading = read_stacked(files, ReadOptions(skip_rows=doubt.values[-1]), with_source=True)
    assert reading.tables[0].data["v"].to_pylist() == [1, 2, 10, 20, 40]
