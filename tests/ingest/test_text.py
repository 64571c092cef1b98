import math
from datetime import UTC, date, datetime

import pytest
from pydantic import ValidationError

from calliope.core.errors import InvalidInput, TooLarge
from calliope.ingest import ReadOptions
from calliope.sandbox.guest.tables import as_frame

CLEAN = {"city": ["Köln", "São Paulo"], "sales": [30, 12]}
MARCH_13 = date(2026, 3, 13)


def columns(reading):
    (table,) = reading.tables
    return table.data.to_pydict()


def codes(reading):
    return {note.code for note in reading.notes}


@pytest.mark.parametrize(
    ("content", "notes"),
    [
        ("city,sales\nKöln,30\nSão Paulo,12", ""),
        ("city,sales\rKöln,30\rSão Paulo,12\r", ""),
        ("\n\ncity,sales\r\r\nKöln,30\r\r\nSão Paulo,12\n\n", "blank_rows"),
        ("city,sales\nKöln,30\nSão Paulo,12\n\x1a", ""),
        ("city,sales\nKo\u0308ln,30\nSa\u0303o Paulo,12\n", "accents"),
        ("city,sales\nKöln,30\nSão Paulo,12\n".encode("utf-16"), "encoding"),
        ("city,sales\nKöln,30\nSão Paulo,12\n".encode("utf-16-le"), "encoding"),
        ("city,sales\nKöln,30\nSão Paulo,12\n".encode("cp1252"), "encoding"),
        ("city , sales\n Köln , 30\nSão Paulo,12\n", "trimmed"),
        ('"city", "sales"\n"Köln", "30"\n"São Paulo", "12"\n', ""),
        (",city,sales,\n,Köln,30,\n,São Paulo,12,\n", ""),
        ("city,sales\nKöln,30,\nSão Paulo,12,,\n", ""),
        ("| city | sales |\n|---|---:|\n| Köln | 30 |\n| São Paulo | 12 |\n", "separator trimmed"),
        ("city|sales\n----+-----\nKöln|30\nSão Paulo|12\n(2 rows)\n", "rules separator footnotes"),
        ("+--+--+\r\n|city|sales|\r\n+--+--+\r\n|Köln|30|\r\n|São Paulo|12|\r\n+--+--+", "rules separator"),
        ("```csv\ncity,sales\nKöln,30\nSão Paulo,12\n```\n", ""),
        ("Sales, by city\n\ncity;sales\nKöln;30\nSão Paulo;12\n", "separator title_rows"),
        ("Report:,Sales\nDate:,2026-01-05\ncity,sales\nKöln,30\nSão Paulo,12\n", "title_rows"),
        ("Report,Sales\nAuthor,Ada\n\ncity,sales\nKöln,30\nSão Paulo,12\n", "title_rows"),
        ("# made by hand, in haste\ncity,sales\nKöln,30\nSão Paulo,12\n", "title_rows"),
        ("city,sales\nKöln,30\ncity,sales\nSão Paulo,12\n", "repeated_header"),
        ("city,sales\nKöln,30\nSão Paulo,12\nSumme,42\n\nSource: the shop\n", "footnotes total_row"),
        ("city,sales\nKöln,30\nSão Paulo,12\n,figures are provisional\n", "footnotes"),
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_table(read, content, notes):
    reading = read(content)
    assert columns(reading) == CLEAN
    assert codes(reading) == set(notes.split())


@pytest.mark.parametrize(
    ("cells", "values", "note"),
    [
        (["1", "+2", "-3"], [1, 2, -3], None),
        (["1e3", ".5", "inf"], [1000.0, 0.5, math.inf], None),
        (["1,234.5", "1,00,000"], [1234.5, 100000.0], "number_format"),
        (["1'234", "1\u202f000", "5-", "−7", "(8)"], [1234, 1000, -5, -7, -8], "number_format"),
        (["1.234,5 €", "-3 €"], [1234.5, -3.0], "currency"),
        (["$1,200.50", " $ -   ", "$(3.00)"], [1200.5, 0.0, -3.0], "zero_dashes"),
        (["- €", "2,50 €"], [0.0, 2.5], "zero_dashes"),
        (["１２３４．５", "2"], [1234.5, 2.0], "wide_digits"),
        (["２０２６年３月１３日"], [MARCH_13], "wide_digits"),
        (['="007"', '=""', '="12"', "13"], ["007", None, "12", "13"], "text_guards"),
        (["'02134", "'+15551234567", "K1A 0B1"], ["02134", "+15551234567", "K1A 0B1"], "text_guards"),
        (["15.17%", "100 %"], [0.1517, 1.0], "percent"),
        (["1", "#DIV/0!", "-"], [1, None, None], "missing_values"),
        (["TRUE", "false"], [True, False], None),
        (["007", "NA", "12"], ["007", None, "12"], "codes"),
        (["13/03/2026", "2026-03-13", "Mar 13, 2026", "13. März 2026"], [MARCH_13] * 4, "day_first"),
        (["Friday, March 13th, 2026", "2026/3/13", "2026年3月13日"], [MARCH_13] * 3, "dates"),
        (["13-Mar-26", "3/13/26"], [MARCH_13] * 2, "short_years"),
        (["01.04.2026"], [date(2026, 4, 1)], "day_first"),
        (
            ["3/13/2026 12:05 AM", "3/13/2026 1:05:09.5 pm"],
            [datetime.fromisoformat("2026-03-13T00:05"), datetime.fromisoformat("2026-03-13T13:05:09.5")],
            "month_first",
        ),
        (["2026-03-13T01:00+01:00", "2026-03-13 00:00 UTC"], [datetime(2026, 3, 13, tzinfo=UTC)] * 2, "zone"),
    ],
)
def test_values_are_read_however_they_are_spelt(read, cells, values, note):
    reading = read("key;value\n" + "".join(f"k;{cell}\n" for cell in cells))
    assert columns(reading)["value"] == values
    assert list(map(type, columns(reading)["value"])) == list(map(type, values))
    assert note in codes(reading) if note else codes(reading) == {"separator"}


@pytest.mark.parametrize(
    ("cells", "note"),
    [
        (["1.234", "5"], "ambiguous_numbers"),
        (["1,234", "5"], "ambiguous_numbers"),
        (["03/04/2026", "13 May 2026"], "ambiguous_dates"),
        (["12345678901234567890123", "1"], "codes"),
        (["+4915112345678", "+14155550100"], "codes"),
        (["192.168.100.101", "192.168.100.102"], "codes"),
        (["9007199254740993", "1.5"], "mixed_values"),
        (["$5", "€5"], "mixed_values"),
        (["5%", "0.5"], "mixed_values"),
        (["1.5", "2,5"], "mixed_values"),
        (["1", "2", "about 3"], "mixed_values"),
        (["13/01/2026", "01/13/2026"], "mixed_values"),
        (["2026-02-30", "2026-02-01"], "mixed_values"),
        (["2026-03-13T01:00Z", "2026-03-13T01:00"], "mixed_values"),
        (["0000-01-01", "2026-02-01"], "mixed_values"),
        (["1.2.10", "1.3.11"], "mixed_values"),
        (["Dr", "Cr"], "sign_column"),
        (["37:30", "8:00"], "durations"),
        (["0x10", "0x1F"], "separator"),
        (["'90", "'s-Hertogenbosch", "=A1"], "separator"),
        (["銀座４丁目", "Ｂ１"], "separator"),
        (["None", "NA", "some"], "separator"),
    ],
)
def test_what_a_type_would_change_stays_text(read, cells, note):
    reading = read("key;value\n" + "".join(f"k;{cell}\n" for cell in cells))
    assert columns(reading)["value"] == cells
    assert note in codes(reading)


@pytest.mark.parametrize(
    ("early", "late", "first", "last"),
    [
        ("1", "007", "1", "007"),
        ("1", "2.5", 1.0, 2.5),
        ("1", "2,5", 1.0, 2.5),
        ("1", "Köln", "1", "Köln"),
        ("", "4", None, 4),
        ("1.234", "1.234,5", 1234.0, 1234.5),
        ("01/02/2026", "01/13/2026", date(2026, 1, 2), date(2026, 1, 13)),
    ],
)
def test_a_value_far_down_the_file_counts(read, early, late, first, last):
    values = columns(read("key;value\n" + f"a long enough key;{early}\n" * 12_000 + f"k;{late}\n"))["value"]
    assert (len(values), values[0], values[-1]) == (12_001, first, last)


@pytest.mark.parametrize(
    ("content", "expected", "note"),
    [
        ("a;b\n1.234;2,5\n", {"a": [1234], "b": [2.5]}, "decimal_comma"),
        ('a,b\n1.234,"1,234"\n', {"a": [1.234], "b": [1234]}, "number_format"),
        ("a\tb\n1.234\tx\n", {"a": [1.234], "b": ["x"]}, "decimal_point"),
        ("a,b\n01/02/2026,13/03/2026\n", {"a": [date(2026, 2, 1)], "b": [MARCH_13]}, "day_first"),
        ("day,n\n46094,1\n", {"day": [46094], "n": [1]}, "serial_dates"),
        ("price\n1,5\n2,25\n", {"price": [1.5, 2.25]}, "decimal_comma"),
        ("name\nNorth, Ada\nSouth, Bo\n", {"name": ["North, Ada", "South, Bo"]}, "one_column"),
        ("Ada,3\nBo,4\n", {"column_1": ["Ada", "Bo"], "column_2": [3, 4]}, "no_header"),
        ("1,2\n", {"column_1": [1], "column_2": [2]}, "no_header"),
        ("area,2024,2025\nN,3,4\n", {"area": ["N"], "2024": [3], "2025": [4]}, None),
        ("0,1\n7,8\n", {"0": [7], "1": [8]}, None),
        ("BMI,age\n21.5,30\n", {"BMI": [21.5], "age": [30]}, None),
        ("a,b\n\x1b[32mx\x1b[0m,1\n", {"a": ["\x1b[32mx\x1b[0m"], "b": [1]}, None),
        ("#,tag\n#1,a\n", {"#": ["#1"], "tag": ["a"]}, None),
        (",a\n0,5\n", {"column_1": [0], "a": [5]}, "renamed_columns"),
        ("a,a,a_2\n1,2,3\n", {"a": [1], "a_3": [2], "a_2": [3]}, "renamed_columns"),
        ("a,b", {"a": [], "b": []}, "no_rows"),
        ("a,b\nx,1\ny\nz,3\n", {"a": ["x", "y", "z"], "b": [1, None, 3]}, "short_rows"),
        ("a,b\nx,1\nNew York,\n", {"a": ["x", "New York"], "b": [1, None]}, None),
        ("a,b\nx,1\ny,2\nTotal,9\n", {"a": ["x", "y", "Total"], "b": [1, 2, 9]}, "total_kept"),
        ("a,b\nx,1\ny,2\nz,3\n", {"a": ["x", "y", "z"], "b": [1, 2, 3]}, None),
        ("a,b\nx,1\ny,2\nz,3\n,6\n", {"a": ["x", "y", "z"], "b": [1, 2, 3]}, "total_row"),
        ("a,b\n7,1\n8,2\nTotal,\n", {"a": [7, 8], "b": [1, 2]}, "total_row"),
        ("a,b\nShell,1\nTotal,\n", {"a": ["Shell", "Total"], "b": [1, None]}, "total_kept"),
        ("a,n,mean\nx,1,4\ny,2,7\n,3,6\n", {"a": ["x", "y", None], "n": [1, 2, 3], "mean": [4, 7, 6]}, "total_kept"),
        ("id,who\n#1,Jo\n#2,\n", {"id": ["#1", "#2"], "who": ["Jo", None]}, None),
        ("id,who\n#1,Jo\n# the end,\n", {"id": ["#1"], "who": ["Jo"]}, "footnotes"),
        ("a,b\n-,kg\n1,2\n3,4\n", {"a": [1, 3], "b": [2, 4]}, "column_notes"),
        ("k,a,b\nx,m,kg\ny,1,2\nz,3,4\n", {"k": [*"xyz"], "a": [*"m13"], "b": ["kg", "2", "4"]}, "second_header"),
        ('a,b\n"x\n\ny",5" disk\n', {"a": ["x\n\ny"], "b": ['5" disk']}, None),
        ('a,b\n"say \\"hi\\", Bo",1\n', {"a": ['say "hi", Bo'], "b": [1]}, "escaped_quotes"),
        ('a,b\n"C:\\",1\n', {"a": ["C:\\"], "b": [1]}, None),
    ],
)
def test_inferences_are_told(read, content, expected, note):
    reading = read(content)
    assert columns(reading) == expected
    assert note in codes(reading) if note else not reading.notes


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a\nЯ\n".encode("koi8-r"), {"encoding": "koi8-r"}, {"a": ["Я"]}),
        ("a:b\n1:x,y\n", {"separator": ":"}, {"a": [1], "b": ["x,y"]}),
        ('a,b\n"x,1\ny,2\n', {"quote": ""}, {"a": ['"x', "y"], "b": [1, 2]}),
        ("a,b\n'x,y',1\n", {"quote": "'"}, {"a": ["x,y"], "b": [1]}),
        ("x,y\n\na,b\nc,d\n", {"header_row": 3}, {"a": ["c"], "b": ["d"]}),
        ("a\nb\n", {"header_row": 0}, {"column_1": ["a", "b"]}),
        ("a,b\nx,1\nTotal,1\n", {"keep_footer": True}, {"a": ["x", "Total"], "b": [1, 1]}),
        ("a;b\n1.234;1,234\n", {"decimal": ","}, {"a": [1234], "b": [1.234]}),
        ("a\n03/04/2026\n", {"day_first": True}, {"a": [date(2026, 4, 3)]}),
        ("a\n03.04.2026\n", {"day_first": False}, {"a": [date(2026, 3, 4)]}),
        ("a,b\n1.10,1\n NA,2\n", {"text_columns": ["a"]}, {"a": ["1.10", " NA"], "b": [1, 2]}),
    ],
)
def test_options_override_inferences(read, content, options, expected):
    assert columns(read(content, **options)) == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('a,b\n1,2\n"x,3\n4,5\n', {}, "quote opens on line 3"),
        ('a,b\n1,"x\n2,"y"\n3,z\n', {}, "quote opens on line 2"),
        ("a,b\n1,2\nSmith, Jo,3\n4,5\n", {}, "Row 3 has more cells"),
        (",,\n,,\n", {}, "empty"),
        ("sep=;\n", {}, "empty"),
        (b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n", {}, "binary"),
        (b"a\n\xff\n", {"encoding": "utf-8"}, "not valid utf-8"),
        ("a\n1\n", {"header_row": 9}, "Row 9"),
        ("a\n1\n", {"text_columns": ["b"]}, "'b', but the columns are 'a'"),
    ],
)
def test_refusals_name_the_cause(read, content, options, message):
    with pytest.raises(InvalidInput, match=message):
        read(content, **options)


def test_a_table_past_the_limit_is_refused(read):
    with pytest.raises(TooLarge, match="20,000 columns"):
        read("a," * 20_001)


@pytest.mark.parametrize("options", [{"sep": ";"}, {"separator": ";;"}, {"encoding": "zip"}, {"header_row": -1}])
def test_bad_options_are_refused(options):
    with pytest.raises(ValidationError, match=next(iter(options))):
        ReadOptions(**options)


def test_long_ids_with_gaps_reach_pandas_exactly(read):
    frame = as_frame(read("id,n\n9007199254740993,1\n,2\n").tables[0].data)
    assert int(frame["id"][0]) == 9007199254740993
    assert frame["n"].dtype == "int64"
