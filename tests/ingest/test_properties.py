import csv
import io
from datetime import date

import pyarrow.parquet as pq
from hypothesis import given, settings
from hypothesis import strategies as st

from calliope.core.errors import CalliopeError

quick = settings(derandomize=True, database=None, deadline=None, max_examples=40)

words = st.text('abé北 ,;|"\n', max_size=8).map(lambda text: f"x{text}x")
cents = st.integers(-(10**9), 10**9).map(lambda number: number / 100)
days = st.dates(date(1900, 1, 1), date(2100, 1, 1))
records = st.lists(st.tuples(words, st.integers(-(2**63), 2**63 - 1), cents, days), min_size=1, max_size=8)


@quick
@given(
    rows=records,
    separator=st.sampled_from(",;\t|"),
    line_end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    marks=st.sampled_from([",.", ".,", " ,", "'."]),
    spelling=st.sampled_from(["%Y-%m-%d", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y"]),
    title=st.booleans(),
)
def test_the_table_does_not_depend_on_how_it_was_saved(
    read, rows, separator, line_end, encoding, marks, spelling, title
):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=separator, lineterminator=line_end)
    writer.writerows([["Monthly report"], []] * title + [["name", "id", "amount", "day"]])
    for name, number, amount, day in rows:
        writer.writerow([name, number, f"{amount:,.2f}".translate(str.maketrans(",.", marks)), day.strftime(spelling)])
    (table,) = read(file.getvalue().encode(encoding)).tables
    assert [tuple(row.values()) for row in table.data.to_pylist()] == rows


pieces = st.sampled_from(
    [*',,;\t\n\n\r" #-.:%(){}[]\\', "1", "007", "1,234", "a", "é", "NA", "Total", "1/2/2026", "inf"]
)


@settings(quick, max_examples=150)
@given(text=st.lists(pieces, max_size=25).map("".join), name=st.sampled_from(["a.csv", "a.csv", "a.txt", "a.json"]))
def test_any_text_gives_storable_tables_or_a_message(read, text, name):
    try:
        reading = read(text, name)
    except CalliopeError as error:
        outcome = error.message
    else:
        outcome = reading.tables or reading.notes
        for table in reading.tables:
            pq.write_table(table.data, io.BytesIO())
            assert table.data.to_pandas().columns.is_unique
    assert outcome
