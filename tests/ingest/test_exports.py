"""Neighbours of the files in cases/exports, and look-alikes that must be left alone. Lines are divided by " / "."""

from datetime import timedelta

import pytest

from calliope.core.table import json_value
from calliope.ingest import ReadOptions, read_stacked
from tests.ingest.files import workbook


def text(lines):
    return "\n".join(line.strip(" ") for line in lines.split(" / ")) + "\n"


def column(reading, name, table=0):
    return json_value(reading.tables[table].data[name].to_pylist())


def note(reading, code):
    (found,) = [each for each in reading.notes if each.code == code]
    return found


LAYOUTS = {
    "account lines above a statement": (
        "Account Name:,Everyday / Account Balance:,£1200.00 / Available,£1100.00 /  / Date,Type,Paid out,Paid in / "
        "14 Jan 2026,Card,£4.50, / 15 Jan 2026,Credit,,£900.00",
        "Paid out",
        [4.5, None],
    ),
    "more preamble than table": (
        "IBAN;DE00 1234 / Kontoname;Giro / Bank;Beispiel / Kunde;A. Muster / Zeitraum;01.01.2026 - 31.01.2026 / "
        "Saldo;1.000,00;EUR /  / Buchung;Empfänger;Betrag;Währung / 14.01.2026;Müller, Hans;-4,50;EUR / "
        "15.01.2026;Firma;1.900,00;EUR",
        "Betrag",
        [-4.5, 1900],
    ),
    "an instrument's settings": (
        "Model,X200 / Serial,4471 / Gain,2.5 / Operator,Jo / time,volts,amps / 0.1,5.0,1.2 / 0.2,5.1,1.3",
        "volts",
        [5, 5.1],
    ),
    "a statistics office's series": (
        '"Title","Output index" / "CDID","AB12" / "Unit","%" /  / "Year","Value" / "2023","1.5" / "2024","2.5"',
        "Value",
        [1.5, 2.5],
    ),
    "years under titles, with notes": (
        "Table 4: People by area,,, / Thousands,,, / ,,, / Area,2022,2023,2024 / North,10,11,.. / South,20,21,22 / "
        ",,, / Source: a survey,,, / 1. Figures are rounded to the nearest thousand,,,",
        "2024",
        [None, 22],
    ),
    "a title with as many cells": (
        "Sales of the northern stores in March,all figures before any tax / item,n / a,1 / b,2",
        "n",
        [1, 2],
    ),
    "a footer with commas": ("a,b / x,1 / y,2 / Source: the shop, Leeds, 2026", "b", [1, 2]),
    "a footer with a value": ("a,b,c / x,1,2 / y,2,3 /  / Exported:,2026-01-05", "b", [1, 2]),
    "groups of words": ("Name,Team / Ada,Ops / Bo,Ops /  / Cy,IT / Di,IT", "Name", ["Ada", "Bo", "Cy", "Di"]),
    "words before numbers": ("who,score / Ada,absent / Bo,3 / Cy,4 / Di,5", "who", ["Ada", "Bo", "Cy", "Di"]),
    "a word after a gap": ("who,n / Ada,1 / Bo,2 /  / Cy,absent / Di,3", "who", ["Ada", "Bo", "Cy", "Di"]),
    "units": ("time,speed,mass / s,m/s,kg / 0,1.5,3 / 1,2.5,3", "speed", [1.5, 2.5]),
    "units in brackets": ("site,depth / name,(m) / a,1.5 / b,2.5", "depth", [1.5, 2.5]),
    "a survey's questions": (
        'EndDate,ResponseId,Q1,Q2 / End Date,Response ID,How old are you?,Any remarks? / "{""ImportId"":""endDate""}",'
        '"{""ImportId"":""_recordId""}","{""ImportId"":""QID1""}","{""ImportId"":""QID2""}" / '
        "2026-02-14 10:00:00,R_1,31,Fine / 2026-02-15 10:00:00,R_2,45,",
        "Q1",
        [31, 45],
    ),
    "a survey's choices": (
        "Respondent ID,Happy?,Which do you use?, / ,Response,Web,App / 101,Very,Web, / 102,Not,,App",
        "Which do you use? App",
        [None, "App"],
    ),
    "a rule over the notes": ("area;n / N;1 / S;2 / __________ / © An office, 2026", "n", [1, 2]),
    "a record that starts like a note": ("item,n / Pens,2 / Ink,3 / Notes: blue pads,4", "n", [2, 3, 4]),
    "row names between tabs": ("a\tb / g1\t1\t2 / g2\t3\t4", "a", [1, 3]),
    "numbered row names": ('"who" "n" / "1" "Ada" 3 / "2" "Bo" 4', "n", [3, 4]),
    "subtotals and their total": (
        "region,store,n / N,a,1 / N,b,2 / N Total,,3 / S,c,5 / S Total,,5 / Grand Total,,8",
        "n",
        [1, 2, 5],
    ),
    "totals of sections": (
        "item,n / Rent,10 / Fuel,5 / Total costs,15 / Fees,7 / Tips,2 / Total income,9",
        "n",
        [10, 5, 7, 2],
    ),
    "totals on top": ("area,sex,n / N,Total,30 / N,F,10 / N,M,20 / S,Total,12 / S,F,5 / S,M,7", "n", [10, 20, 5, 7]),
    "German subtotals": (
        "Ort;Ware;Betrag / A;x;1,50 / A;y;1.000,00 / ;Zwischensumme;1.001,50 / B;z;2,00 / ;Gesamtsumme;1.003,50",
        "Betrag",
        [1.5, 1000, 2],
    ),
    "subtotals with no label": ("k,n / a,1 / b,2 / c,4 / ,7 / d,5 / e,6 / ,11", "n", [1, 2, 4, 5, 6]),
    "an invoice": ("item,n / a,10 / b,30 / Subtotal,40 / VAT,8 / Total,48", "n", [10, 30, 8]),
    "statistics": ("who,n / a,1 / b,2 / c,7 / Mean,3.33 / Max,7 / Min,1 / Sum,10", "n", [1, 2, 7]),
    "a man called Max": ("who,n / Ada,1 / Bo,7 / Max,7", "n", [1, 7, 7]),
    "a payee that equals the sum": (
        "date,payee,n / 2026-01-14,Garage,500 / 2026-01-15,Dentist,500 / 2026-01-16,Total Energies,1000",
        "n",
        [500, 500, 1000],
    ),
    "a product with no price": ("product,price / Pens,2 / Ink,3 / Source code book,", "price", [2, 3, None]),
    "a record with only a name": ("k,a,b,c / x,1,2,3 / y,4,5,6 / The new one,,,", "a", [1, 4, None]),
    "a printed product": ("product,price / Pens,2 / Ink,3 / Printed mugs,", "price", [2, 3, None]),
    "a census's labels": ("GEO_ID,B01 / Geography,Estimate!!Total: / US01,50 / US02,7", "B01", [50, 7]),
    "one question": ("id,Q1 / Response ID,How old are you? / R_1,31 / R_2,45", "Q1", [31, 45]),
    "kinds of answer": ("id,Happy?,Age / ,Response,Open-Ended Response / 101,Very,31 / 102,Not,45", "Age", [31, 45]),
    "marked totals": ("k,n / a,1 / b,2 / TOTAL-North,3 / c,4 / d,5 / **Total**,9 / Toplam¹,12", "n", [1, 2, 4, 5]),
    "more statistics": ("who,n / a,1 / b,2 / c,6 / Class average,3 / Std dev,2.65", "n", [1, 2, 6]),
    "a total of flagged numbers": ("k,n / a,45* / b,30 / Total,75", "k", ["a", "b"]),
    "flagged years": ("area,2024,2025 (p) / N,1,2 / S,3,5", "2025 (p)", [2, 5]),
    "an empty column in one table": ("area,Q1,Q2,,n,share / N,1,2,,3,25% / S,4,5,,9,75%", "n", [3, 9]),
    "balances": (
        "Date,Text,n / ,Opening balance,100 / 2026-01-14,Shop,-5 / 2026-01-15,Pay,50 / ,Balance carried forward,145",
        "n",
        [-5, 50],
    ),
}


@pytest.mark.parametrize(("lines", "name", "values"), LAYOUTS.values(), ids=LAYOUTS)
def test_only_the_records_are_rows(read, lines, name, values):
    assert column(read(text(lines), "table.txt" if '" "' in lines else "table.csv"), name) == values


@pytest.mark.parametrize(
    ("name", "cells", "values"),
    [
        ("well", "1E1 2E10 7", None),
        ("dose", "1E5 2.5E3", [1e5, 2500]),
        ("release", "1.9 1.10 1.1", None),
        ("version", "1.9 1.10", None),
        ("price", "2.5 2.50", [2.5, 2.5]),
        ("period", "2026.09 2026.10", None),
        ("icd9", "250.00 401.9", None),
        ("dial code", "+44 +1", None),
        ("EAN", "4.00638E+12 5.01234E+12", None),
        ("account", "01.100 02.200", None),
        ("branch", "20-11-45 30-09-62", None),
        ("sort code", "20-11-04 20-11-04", None),
        ("date", "26/03/14 26/03/15", None),
        ("date", "14/01/26 15/01/26", ["2026-01-14", "2026-01-15"]),
        ("booked", "14-01-26 15-02-26", ["2026-01-14", "2026-02-15"]),
        ("DOB", "16-Jul-58 02-Jan-05", ["1958-07-16", "2005-01-02"]),
        ("hired", "16/07/66 13/01/95", ["1966-07-16", "1995-01-13"]),
        ("expires", "31/12/35 30/06/28", ["2035-12-31", "2028-06-30"]),
        ("at", "2026-02-01T00:30+05:30", ["2026-02-01T00:30:00+05:30"]),
        (
            "at",
            "2026-01-31T23:00-05:00 2026-06-30T23:00-04:00",
            ["2026-01-31T23:00:00-05:00", "2026-06-30T23:00:00-04:00"],
        ),
        ("allergy", "None None", None),
        ("rate", "1.5 ... [c] …", [1.5, None, None, None]),
    ],
)
def test_a_column_is_converted_only_if_nothing_is_lost(read, name, cells, values):
    content = f"key,{name}\n" + "".join(f"k,{cell}\n" for cell in cells.split())
    assert column(read(content), name) == (values or cells.split())


@pytest.mark.parametrize(
    ("lines", "code", "choice", "values"),
    [
        ("k,v / a,1E5 / b,2E3", "ambiguous_codes", -1, [1e5, 2e3]),
        ("k,v / a,0012.50 / b,0003.00", "codes", -1, [12.5, 3]),
        ("k,v / a,26-03-14 / b,26-03-15", "ambiguous_years", 0, ["2026-03-14", "2026-03-15"]),
        ("k,v / a,16/07/30 / b,17/07/31", "short_years", 0, ["1930-07-16", "1931-07-17"]),
        ("k,v / a,03/04/2026", "ambiguous_dates", 0, ["2026-04-03"]),
        ("k;v / a;1.234", "ambiguous_numbers", -1, [1234]),
        ("k,v / a,4.50DR / b,9.00 CR / c,0.00", "debit_credit", 0, [-4.5, 9, 0]),
        ("k,v / a,1 / Total,9 / b,2", "total_kept", -1, [1, 2]),
        ("day,k,v / 2026-01-14,a,1 / 2026-01-15,b,2 / ,Available funds,9", "total_kept", -1, [1, 2]),
        ("k,day,v / a,2026-01-14,1 / b,2026-01-15,2 / Available funds,,9", "total_kept", -1, [1, 2]),
        ("day,k,v / 2026-01-14,a,1 / 2026-01-15,b,2 / 2026-01-31,Total for January,3", "total_kept", -1, [1, 2]),
        ("k,v / ,3 / a,1 / b,2", "total_kept", -1, [1, 2]),
        ("k,v / England,601 / North,101 / Midlands,200 / South,300", "total_kept", -1, [101, 200, 300]),
        ("area,k,v / N,a,10 / N,b,20 / N,,30 / S,c,5 / S,d,7 / S,,12", "total_kept", -1, [10, 20, 5, 7]),
        ("k,v / a,10 / b,20 / Q1,30 / c,5 / d,7 / Q2,12 / YTD,42", "total_kept", -1, [10, 20, 5, 7]),
        ("k,v / a,10 / Carried forward,10 / Brought forward,10 / b,5", "total_kept", -1, [10, 5]),
        ("k,v / a,12.3 p / b,6.2 / c,: bu / d,45* / e,7 [r]", "flags", -1, [12.3, 6.2, None, 45, 7]),
        ("k;v / a;1.234,5 e / b;6,2", "flags", -1, [1234.5, 6.2]),
        ("k,v / Opening balance,9 / b,2", "total_kept", -1, [2]),
    ],
)
def test_a_doubt_is_settled_by_a_value_that_its_note_offers(read, lines, code, choice, values):
    doubt = note(read(text(lines)), code).doubt
    assert column(read(text(lines), **{doubt.option: doubt.values[choice]}), "v") == values


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        ("k,v / a,<5 / b,<5 / c,30", "mixed_values"),
        ("k,v / a,1.2M / b,300K", "mixed_values"),
        ("k,v / a,x / b,x / c,12", "mixed_values"),
        ("k;v / a;4,50 S / b;9,00 H", "mixed_values"),
        ("n,v / 4,Af / 9,Bij", "sign_column"),
        ("k,v / a,34 / b,-99", "no_answer_codes"),
        ("k,ordered / a,46036", "serial_dates"),
        ("Details,Values / area,n / N,30 / S,12", "second_header"),
        ("area,n,,item,m / N,1,,Pens,5 / S,2,,Ink,7", "side_by_side"),
        ("League,,,, / area,n,,alias,m / N,1,,North,5 / S,2,,South, / E,4,,East,", "side_by_side"),
    ],
)
def test_what_could_make_a_sum_wrong_is_told(read, lines, code):
    assert code in [each.code for each in read(text(lines)).notes]


@pytest.mark.parametrize("numbers", ["10 20 30", "1 2 3 6", "50 50 50 50 50 50", "20 20 35 35 40 40", "-99 -4 7"])
def test_numbers_that_add_up_by_chance_get_no_note(read, numbers):
    assert not read("k,v\n" + "".join(f"k,{number}\n" for number in numbers.split())).notes


@pytest.mark.parametrize(
    ("lines", "place", "first", "second"),
    [
        ("k,n,,item,m / N,1,,Pens,5 / S,2,,Ink,7 / Total,3,,Pads,9 / ,,,Clips,2", "column D", [1, 2], [5, 7, 9, 2]),
        ("2025,,,,2026, / k,n,,,k,m / N,1,,,N,5 / S,2,,,S,7", "column E", [1, 2], [5, 7]),
        ("k,n,,, / N,1,,item,m / S,2,,Pens,5 / E,4,,Ink,7", "column D", [1, 2, 4], [5, 7]),
        ("area,n,m / N,1,4 / S,2,3 / item,n,m / Pens,6,5 / Ink,9,7", "row 4", [1, 2], [5, 7]),
    ],
)
def test_a_neighbouring_table_is_kept_apart(read, lines, place, first, second):
    reading = read(text(lines))
    assert (column(reading, "n"), reading.tables[1].name, column(reading, "m", 1)) == (first, place, second)
    assert len(read(text(lines), keep_footer=True).tables) == 1


def test_the_words_around_a_table_are_its_notes(read):
    rows = [["Budget"], ["In USD thousands"], [], ["team", "spend"], ["", "(net)"], ["a", 1], ["b", 2], ["* Draft"]]
    reading = read(workbook({"Plan": rows}), "a.xlsx")
    assert column(reading, "spend") == [1, 2]
    lines = [line for each in reading.notes if each.table == "Plan" for line in each.lines]
    assert lines == ["Budget", "In USD thousands", "spend: (net)", "* Draft"]


def test_stacked_tables_are_kept_apart(read):
    reading = read(text("Sales / area,n / N,1 / S,2 / Total,3 /  / Staff / who,age,grade / Ada,31,2 / Bo,45,3"))
    assert (column(reading, "n"), column(reading, "age", 1)) == ([1, 2], [31, 45])
    assert [table.name for table in reading.tables] == [None, "row 8"]


@pytest.mark.parametrize(
    ("shape", "value", "shown"),
    [
        ("000\\-00\\-0000", 12345678, "012-34-5678"),
        ('"INV-"0000', 7, "INV-0007"),
        ("0####", 2134, "02134"),
        ('""0.00" Dr"', 21.5, "21.5 Dr"),
        ("0.00", 7, 7),
        ("[h]:mm", timedelta(hours=25), "25:00:00"),
    ],
)
def test_a_code_or_a_duration_is_read_as_its_sheet_shows_it(read, shape, value, shown):
    content = workbook({"First": [["a"], [1]], "S": [["k", "v"], ["x", value]]}, formats={"B2": shape})
    assert column(read(content, "a.xlsx"), "v", 1) == [shown]


def test_stacked_files_keep_their_local_days_and_their_numbers(tmp_path):
    files = {"a.csv": "at,n\n2026-01-31T23:00-05:00,NA\n", "b.csv": "at,n\n2026-06-30T23:00-04:00,2\n"}
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    reading = read_stacked([(tmp_path / name, name) for name in files], ReadOptions(), with_source=False)
    assert column(reading, "at") == ["2026-01-31T23:00:00-05:00", "2026-06-30T23:00:00-04:00"]
    assert column(reading, "n") == [None, 2]


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("Muñoz Peña España", "cp1252"),
        ("Ibáñez Logroño", "cp1252"),
        ("João Conceição", "cp1252"),
        ("Москва Казань", "cp1251"),
        ("東京 大阪 山田太郎", "cp932"),
    ],
)
def test_a_short_file_keeps_its_letters(read, names, encoding):
    content = "name;n\n" + "".join(f"{name};1\n" for name in names.split())
    assert column(read(content.encode(encoding)), "name") == names.split()


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        ("Gdańsk Kraków Wałęsa", "cp1250"),
        ("Šibenik Čakovec Đakovo", "cp1250"),
        ("Αθήνα Πάτρα Γιώργος", "cp1253"),
        ("Düsseldorf München Köln", "cp850"),
    ],
)
def test_a_lookalike_of_western_text_is_offered_in_a_short_file_and_found_in_a_long_one(read, names, encoding):
    header, rows = b"name;n\n", "".join(f"{name};1\n" for name in names.split()).encode(encoding)
    assert encoding in note(read(header + rows), "encoding").doubt.values
    assert column(read(header + rows * 50), "name") == names.split() * 50


def test_a_stray_nul_is_no_sign_of_utf_16(read):
    assert column(read("name,city\nAda,Köln\0\n" + "Bo,York\n" * 10), "city")[0] == "Köln"
