"""Reports that are laid out for the eye: labels written once, drawn lines, numbered notes, and several sheets."""

import io
import zipfile

import pytest
from pydantic import ValidationError

from calliope.ingest import ReadOptions
from tests.ingest.files import workbook
from tests.ingest.test_exports import column, note, text

PIVOT = "k,item,v / North,Mug,20 / ,Cap,36 / North Total,,56 / South,Mug,40 / ,Pen,30 / South Total,,70 / Total,,126"
LEDGER = "k,item,v / Acme,, / ,Mug,200 / ,Cap,100 / Total for Acme,,300 / Bolt,, / ,Pen,15 / Total for Bolt,,15"


@pytest.mark.parametrize(
    ("lines", "labels", "values"),
    [
        (PIVOT, ["North", "North", "South", "South"], [20, 36, 40, 30]),
        (LEDGER, ["Acme", "Acme", "Bolt"], [200, 100, 15]),
    ],
)
def test_subtotals_prove_that_a_label_stands_for_its_whole_group(read, lines, labels, values):
    reading = read(text(lines))
    assert (column(reading, "k"), column(reading, "v")) == (labels, values)
    assert None in column(read(text(lines), fill_merged=False), "k")


def test_labels_that_may_be_written_once_are_repeated_only_when_asked(read):
    content = text("area,shop,item,v / N,a,Mug,1 / ,,Cap,5 / ,b,Mug,9 / S,,Pen,2 / ,c,Ink,70 / ,,Cap,4")
    reading = read(content)
    assert column(reading, "area") == ["N", None, None, "S", None, None]
    reading = read(content, fill_down=note(reading, "labels_once").doubt.values[-1])
    assert (column(reading, "area"), column(reading, "shop")) == ([*"NNNSSS"], ["a", "a", "b", None, "c", "c"])


@pytest.mark.parametrize(
    ("lines", "values"),
    [
        ('k,v / ****,**** / a,"1,250.00" / b,3.50 / ****,****', [1250, 3.5]),
        ("k,v / a,1 / ====,==== / b,2", [1, 2]),
        ("k,v,w / a,1,4 / b,7,5 /  / Footnotes: / 1,Seasonally adjusted. / 2,Rounded.", [1, 7]),
        ("k,v,w / a,1,4 / Notes:,, / b,7,5", [1, None, 7]),
        ('day,k,v / 2026年3月1日,家賃,"80,000円" / 2026年3月26日,電気,"5,000円" / 合計,,"85,000円"', [80000, 5000]),
        ("k;v / Muki;12,5 / Lakki;30 / Yhteensä;42,5", [12.5, 30]),
        ("k,v / a,Rs. 10.50 / b,Rs. 4 / Total,Rs. 14.50", [10.5, 4]),
        ("k,v / a,2026/03/01 9:15:02 PM GMT+1", ["2026-03-01T21:15:02+01:00"]),
        ("k,v / a,2026/03/01 9:15:02 AM GMT+5:30", ["2026-03-01T09:15:02+05:30"]),
        ("k,v / a,2026/03/01 9:15:02 AM UTC-10", ["2026-03-01T09:15:02-10:00"]),
    ],
)
def test_what_is_drawn_or_written_around_the_values_leaves_them_their_type(read, lines, values):
    assert column(read(text(lines)), "v") == values


def test_a_row_that_is_part_of_the_one_above_is_doubted(read):
    content = text("k,v / Germany,120 / of which: Bavaria,30 / France,80")
    rows = note(read(content), "total_kept").doubt.values[-1]
    assert column(read(content, skip_rows=rows), "v") == [120, 80]


def test_a_word_that_every_row_has_makes_none_a_total(read):
    reading = read(
        "k,what,v\n" + "".join(f'{k},"Population, total",{v}\n' for k, v in zip("abc", (3, 5, 8), strict=True))
    )
    assert (column(reading, "v"), reading.notes) == ([3, 5, 8], [])


def test_a_surveys_choices_are_named_though_a_later_answer_is_a_number(read):
    lines = "Id,Which?,,Age / ,Web,Phone,Open-Ended Response / 101,Web,,34 / 102,,Phone,41 / 103,Web,Phone,29"
    assert column(read(text(lines)), "Which? Phone") == [None, "Phone", "Phone"]


def zipped(parts):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return file.getvalue()


SHEETS = {"Costs": [["k", "v"], ["a", 1], ["Net profit", 9]], "Sales": [["k", "v"], ["a", 4], ["b", 7]]}


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("book.xlsx", lambda: workbook(SHEETS)),
        ("books.zip", lambda: zipped({"book.xlsx": workbook(SHEETS)})),
        ("texts.zip", lambda: zipped({"a.csv": "k,v\na,1\nNet profit,9\n", "b.csv": "k,v\na,4\nb,7\n"})),
    ],
)
def test_leaving_out_a_doubted_row_spares_that_row_of_the_other_tables(read, name, content):
    doubted = note(read(content(), name), "total_kept")
    assert "3 ('Net profit')" in doubted.message
    reading = read(content(), name, skip_rows=doubted.doubt.values[-1])
    assert (column(reading, "v"), column(reading, "v", 1)) == ([1], [4, 7])
    assert "3 ('Net profit')" in note(reading, "rows_skipped").message
    assert column(read(content(), name, skip_rows=[3]), "v", 1) == [4]


@pytest.mark.parametrize("row", ["2-3", "Sales!", -1, 1.5, None])
def test_what_is_no_rows_number_is_refused(row):
    with pytest.raises(ValidationError, match="is not a row's number"):
        ReadOptions(skip_rows=[row])
