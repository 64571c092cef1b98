import io
import json
from datetime import date
from decimal import Decimal

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from calliope.core.errors import InvalidInput, TooLarge
from tests.ingest.files import workbook, zipped

SALES = {"city": ["Köln", "Rome"], "sales": [1.234, 12.0]}
SALES_ROWS = [["city", "sales"], ["Köln", 1.234], ["Rome", 12]]


def tables(reading):
    return {table.name: table.data.to_pydict() for table in reading.tables}


def codes(reading):
    return {note.code for note in reading.notes}


def test_every_sheet_becomes_a_table(read):
    days = [["Opening days"], [], ["", "day", "zip", "open"], ["", date(2026, 3, 4), "02134", True]]
    reading = read(workbook({"Sales": SALES_ROWS, "Blank": [], "Days": days}, lambda sheet: sheet.hide()), "a.XLSX")
    assert tables(reading) == {"Sales": SALES, "Days": {"day": [date(2026, 3, 4)], "zip": ["02134"], "open": [True]}}
    assert {"empty_sheets", "hidden_sheet", "title_rows"} <= codes(reading)


def test_one_sheet_can_be_chosen(read):
    content = workbook({"First": [["a"], [1]], "Sales": SALES_ROWS})
    assert tables(read(content, "a.xlsx", sheet="sales")) == {"Sales": SALES}
    with pytest.raises(InvalidInput, match="'First', 'Sales'"):
        read(content, "a.xlsx", sheet="Costs")


def test_the_decimal_option_leaves_stored_numbers_alone(read):
    content = workbook({"S": [["stored", "typed"], [1.234, "1.234"]]})
    assert tables(read(content, "a.xlsx", decimal=",")) == {"S": {"stored": [1.234], "typed": [1234]}}


def merge_the_sales(sheet):
    sheet.merge_range("B2:B3", "", sheet.default_url_format)
    sheet.write("B2", 1.234)


@pytest.mark.parametrize(
    ("change", "note"),
    [
        (lambda sheet: sheet.write_formula("B3", "=1/0", None, "#DIV/0!"), "error_cells"),
        (lambda sheet: sheet.write_formula("B3", "=1+1", None, ""), "unsaved_formulas"),
        (merge_the_sales, "merged_cells"),
    ],
)
def test_cells_without_a_value_are_told(read, change, note):
    reading = read(workbook({"S": SALES_ROWS}, change), "a.xlsx")
    assert tables(reading)["S"]["sales"] == [1.234, None]
    assert note in codes(reading)


QUARTERS = {"region": ["North", "South"], "2025 Q1": [1, 4], "2025 Q2": [2, 5], "2026 Q1": [3, 6], "2026 Q2": [7, 9]}
QUARTER_ROWS = [["", "Q1", "Q2", "Q1", "Q2"], ["North", 1, 2, 3, 7], ["South", 4, 5, 6, 9]]


def merged(**ranges):
    def merge(sheet):
        for cells, value in ranges.items():
            sheet.merge_range(cells.replace("_", ":"), value, sheet.default_url_format)

    return merge


def test_a_header_of_two_rows_is_joined(read):
    heads = merged(A1_E1="Sales report", A2_A3="region", B2_C2=2025, D2_E2=2026)
    content = workbook({"S": [[], [], *QUARTER_ROWS]}, heads)
    reading = read(content, "a.xlsx")
    assert tables(reading)["S"] == QUARTERS
    assert {"two_row_header", "title_rows"} <= codes(reading)
    assert tables(read(content, "a.xlsx", header_row=2, header_rows=2))["S"] == QUARTERS
    assert next(iter(tables(read(content, "a.xlsx", header_row=3))["S"].items())) == ("region", ["North", "South"])


@pytest.mark.parametrize("upper", ["region,2025,,2026,", "region,2025,2025,2026,2026"])
def test_it_is_joined_in_an_export_of_that_sheet_too(read, upper):
    assert tables(read(f"{upper}\n,Q1,Q2,Q1,Q2\nNorth,1,2,3,7\nSouth,4,5,6,9\n"))[None] == QUARTERS


def test_a_row_of_data_is_not_joined_to_the_header(read):
    for text in ("name,tag,\nAda,x,x\nBo,y,z\nCy,z,z\n", "name,score,,team\nAda,n/a,out,\nBo,1,2,x\nCy,3,4,y\n"):
        assert tables(read(text))[None]["name"] == ["Ada", "Bo", "Cy"]
    rows = [["", "", "note"], ["Ada", "Lee"], ["Bo", "Ng", "x"], ["Cy", "Oh", "y"]]
    assert tables(read(workbook({"S": rows}, merged(A1_B1="name")), "a.xlsx"))["S"]["name"] == ["Ada", "Bo", "Cy"]


@pytest.mark.parametrize(("top", "title"), [([], "B1_C1"), (["", "", "", "Printed today"], "A1_C1")])
def test_a_merged_title_is_not_joined_to_the_header(read, top, title):
    content = workbook(
        {"S": [top, ["region", "qty", "price"], ["N", 1, 2], ["S", 3, 4]]}, merged(**{title: "Sales Jan"})
    )
    assert tables(read(content, "a.xlsx"))["S"] == {"region": ["N", "S"], "qty": [1, 3], "price": [2, 4]}


@pytest.mark.parametrize("amount", [50, "50,00 €"])
def test_a_merged_amount_is_counted_once(read, amount):
    content = workbook(
        {"S": [["region", "n", "k"], *[["", "", "x"]] * 4]}, merged(B2_B3=amount, B4_B5=amount, A2_A5="N")
    )
    assert tables(read(content, "a.xlsx"))["S"]["n"] == [50, None, 50, None]


def test_a_row_of_units_is_joined_on_request(read):
    assert tables(read("Sales report\n\na,b\nm,kg\n1,2\n", header_rows=2))[None] == {"a m": [1], "b kg": [2]}


def test_a_label_that_is_merged_down_is_repeated(read):
    content = workbook({"S": [["region", "n"], ["", 1], ["", 2], ["South", 4]]}, merged(A2_A3="North"))
    assert tables(read(content, "a.xlsx"))["S"] == {"region": ["North", "North", "South"], "n": [1, 2, 4]}
    assert tables(read(content, "a.xlsx", fill_merged=False))["S"]["region"] == ["North", None, "South"]


def test_a_sheet_with_a_far_cell_is_refused_before_it_is_laid_out(read):
    with pytest.raises(TooLarge, match="1,048,576 rows and 52 columns"):
        read(workbook({"S": SALES_ROWS}, lambda sheet: sheet.write("AZ1048576", "x")), "a.xlsx")


def test_a_format_whose_hidden_rows_cannot_be_seen_says_so(read):
    row = '<table:table-row table:visibility="{}"><table:table-cell office:value-type="float" office:value="{}"/>'
    rows = "".join(row.format(*each) + "</table:table-row>" for each in (("visible", 5), ("filter", 7)))
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f'<office:spreadsheet><table:table table:name="S">{rows}</table:table></office:spreadsheet>',
    }
    reading = read(zipped(members), "a.ods")
    assert tables(reading) == {"S": {"column_1": [5, 7]}}
    assert "unseen_formats" in codes(reading) - codes(read(workbook({"S": SALES_ROWS}), "a.xlsx"))


def test_content_counts_for_more_than_the_name(read):
    assert tables(read(workbook({"S": SALES_ROWS}), "a.csv")) == {"S": SALES}
    assert tables(read("city\tsales\nKöln\t1.234\nRome\t12\n", "a.xls")) == {None: SALES}
    assert tables(read(pd.DataFrame(SALES).to_parquet(), "export")) == {None: SALES}


@pytest.mark.parametrize("orient", ["records", "columns", "split", "lines", "lists", "rows", "envelope", "comments"])
def test_usual_json_shapes_give_the_same_table(read, orient):
    frame = pd.DataFrame(SALES)
    others = {
        "lines": frame.to_json(orient="records", lines=True),
        "comments": f"// exported today\n{frame.to_json(orient='records')}\n/* the\nend */",
        "lists": json.dumps(SALES),
        "rows": json.dumps(SALES_ROWS),
        "envelope": json.dumps({"count": 2, "page": {"results": frame.to_dict("records")}}),
    }
    assert tables(read(others.get(orient) or frame.to_json(orient=orient), "a.json")) == {None: SALES}


def test_nested_and_uneven_records_lose_nothing(read):
    reading = read('{"id": 9007199254740993, "at": {"zip": "007"}}\n\n{"tags": ["é", 1]}\n', "a.jsonl")
    assert tables(reading)[None] == {
        "id": [9007199254740993, None],
        "at.zip": ["007", None],
        "tags": [None, '["é", 1]'],
    }


def test_a_null_in_place_of_an_object_makes_no_column(read):
    reading = read('[{"at": {"n": 1}, "by": {"n": 2}}, {"at": null, "by": "Jo"}, {"at": {}}]', "a.json")
    assert tables(reading)[None] == {"at.n": [1, None, None], "by.n": [2, None, None], "by": [None, "Jo", None]}


def test_several_lists_of_records_are_several_tables(read):
    assert tables(read('{"a": [{"n": 1}], "b": [{"m": 2}]}', "a.json")) == {"a": {"n": [1]}, "b": {"m": [2]}}


def test_parquet_keeps_its_own_types(read):
    table, file = pa.table({"zip": ["1"], "price": [Decimal("1.10")], "tags": [[1, 2]]}), io.BytesIO()
    pq.write_table(table, file)
    assert read(file.getvalue(), "a.parquet").tables[0].data.to_pydict() == table.to_pydict()


@pytest.mark.parametrize("content", ["city,sales\nKöln,1.234\nRome,12\n", "city   sales\n  Köln  1.234\nRome 12 \n"])
def test_a_txt_file_may_be_a_table(read, content):
    assert tables(read(content, "a.txt")) == {None: SALES}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.png", b"\x89PNG\r\n\x1a\n"),
        ("a.py", "a, b = 1, 2\nc, d = 3, 4\n"),
        ("a.tar.gz", b"\x1f\x8b"),
        ("shop", b"SQLite format 3\x00" + bytes(100)),
        ("a.txt", ""),
        ("a.txt", "Dear Bo,\n\nThe figures, at last, are in.\nWe sold 3, maybe 4.\n\nYours, Ada\n"),
        ("a.txt", "First, open the file.\nThen, close it.\n"),
        ("a.txt", 'He said\n"never mind\nand left\n'),
        ("a.json", '{"debug": true, "paths": ["a", "b"], "log": {"level": 1}}'),
        ("a.json", "[1, 2]"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_other_files_are_fine_uploads_with_no_table(read, name, content):
    reading = read(content, name)
    assert not reading.tables
    assert "not_a_table" in codes(reading)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.xlsx", workbook({"S": SALES_ROWS})[:900], "damaged"),
        ("a.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600), "damaged"),
        ("a.xlsx", zipped({"a.csv": "a"}), "not a workbook"),
        ("a.xlsx", workbook({"S": []}), "empty"),
        ("a.parquet", pd.DataFrame(SALES).to_parquet()[:-9], "not a whole Parquet"),
        ("a.jsonl", '{"a": 1}\n{"a": \n', "not valid JSON.*line 3"),
        ("a.json", "[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "bytes",
)
def test_damaged_files_are_refused_with_the_cause(read, name, content, message):
    with pytest.raises(InvalidInput, match=message):
        read(content, name)
