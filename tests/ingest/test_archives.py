import gzip

import pytest

from calliope.core.errors import InvalidInput, TooLarge
from tests.ingest.files import workbook, zipped

CSV = "a;b\n1,5;x\n"
ROWS = {"a": [1.5], "b": ["x"]}


@pytest.mark.parametrize(
    ("name", "content"),
    [("t.csv.gz", gzip.compress(CSV.encode())), ("t.CSV.GZ", CSV), ("t.csv", gzip.compress(CSV.encode()))],
    ids=["packed", "unpacked by a browser", "packed without saying so"],
)
def test_gzip_gives_the_table_inside(read, name, content):
    assert [table.data.to_pydict() for table in read(content, name).tables] == [ROWS]


def test_a_zip_gives_each_table_and_tells_of_the_rest(read):
    members = {"../up/t.csv": CSV, "in/t.csv": CSV, "b.xlsx": workbook({"S": [["n"], [1]]}), "empty.csv": ""}
    reading = read(zipped(members | {"__MACOSX/._t.csv": b"\0\5", "~$b.xlsx": b"\0", "logo.png": b"\x89"}), "all.zip")
    assert [(table.member, table.data.to_pydict()) for table in reading.tables] == [
        ("../up/t.csv", ROWS),
        ("b.xlsx", {"n": [1]}),
        ("in/t.csv", ROWS),
    ]
    notes = {note.code: note.message for note in reading.notes}
    assert notes["other_members"].endswith("'empty.csv', 'logo.png'.")
    assert notes["empty_file"].startswith("In 'empty.csv'")


@pytest.mark.parametrize("name", ["t.zip", "t.csv.gz"])
def test_an_archive_that_is_cut_short_or_too_large_is_refused(read, monkeypatch, name):
    text = b"a,b\n" * 1000
    content = zipped({"t.csv": text}) if name == "t.zip" else gzip.compress(text)
    with pytest.raises(InvalidInput, match="cannot be unpacked"):
        read(content[:-12], name)
    monkeypatch.setattr("calliope.ingest.archives.MAX_ARCHIVE_BYTES", len(text) - 1)
    with pytest.raises(TooLarge):
        read(content, name)
