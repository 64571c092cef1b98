import csv
import io
import random
from datetime import date

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calliope.core.errors import CalliopeError
from tests.ingest.files import workbook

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


PAYEES = ["Bakery", "Total Fitness", "Note pads", "Smith, Jo", "Max", "Source Ltd", "NA", "Balance Yoga"]
ABOVE = [["Sales report"], ["Figures in EUR, before tax"], ["Account:", "0012"], ["Updated", "2026-07-01"], ["# draft"]]
BELOW = [["Source: the shop, Leeds"], ["* Figures are provisional"], ["Exported on 1 July 2026"]]


def random_export(chance):
    """The rows of an export, its records, and the lines that stand around them. Amounts are in cents."""
    amounts = chance.choice([["net"], ["net", "tax"], ["2024", "2025", "2026"]])
    header = ["day", "payee", "code", *amounts]
    above, below = (chance.sample(lines, chance.randint(0, 3)) for lines in (ABOVE, BELOW))
    rows, records = [*above, *[[]] * chance.randint(0, 2), header], []
    has_subtotals, has_gaps, has_units, repeats = (chance.random() < 0.3 for _ in range(4))

    def total(label, summed):
        cells = ["", "", ""]
        cells[chance.randrange(3)] = label
        return cells + [sum(column) for column in list(zip(*summed, strict=True))[3:]]

    rows += [["", "", "", *["(EUR)"] * len(amounts)]] * has_units
    first = len(rows)
    for number in range(chance.randint(1, 3)):
        group = [
            [
                date(2026, chance.randint(1, 12), chance.randint(13, 28)),
                chance.choice(PAYEES),
                f"0{chance.randrange(999)}",
            ]
            + [chance.randint(1, 10**7) * chance.choice([1, 1, -1]) for _ in amounts]
            for _ in range(chance.randint(2, 5))
        ]
        records += group
        rows += (
            [header] * (repeats and number > 0) + group + [total("Subtotal", group)] * has_subtotals + [[]] * has_gaps
        )
    if label := chance.choice(["", "Total", "Grand total", "Summe"]):
        rows.insert(chance.choice([first, len(rows)]), total(label, records))
    return [*rows, *below], [dict(zip(header, each, strict=True)) for each in records], above + below


def saved(rows, chance):
    if chance.random() < 0.2:
        return workbook({"S": [[cell / 100 if isinstance(cell, int) else cell for cell in row] for row in rows]})
    separator, spelling = chance.choice(",;\t|"), chance.choice(["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y"])
    marks, width = str.maketrans(",.", chance.choice([",.", ".,"])), chance.choice([0, max(map(len, rows))])

    def spelt(cell):
        if isinstance(cell, int):
            return f"{cell / 100:,.2f}".translate(marks)
        return cell.strftime(spelling) if isinstance(cell, date) else cell

    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([*map(spelt, row), *[""] * (width - len(row))] for row in rows)
    return file.getvalue()


@pytest.mark.parametrize("seed", range(60))
def test_an_export_gives_back_its_records_and_the_words_around_them(read, seed):
    chance = random.Random(seed)
    rows, records, remarks = random_export(chance)
    reading = read(saved(rows, chance))
    (table,) = reading.tables
    in_units = [
        {name: cell / 100 if isinstance(cell, int) else cell for name, cell in each.items()} for each in records
    ]
    assert table.data.to_pylist() == in_units
    assert {" ".join(row) for row in remarks} <= {line for note in reading.notes for line in note.lines}


@pytest.mark.parametrize("seed", range(20))
def test_a_pivot_table_gives_back_its_records_with_their_groups(read, seed):
    chance = random.Random(seed)
    depth, step, records = chance.randint(1, 3), chance.choice([1, -1]), []

    def outline(path):
        """The lines of a group, its own first, and its amount."""
        if len(path) > depth:
            records.append((*path, amount := chance.randint(100, 10**6)))
            return [f"{path[-1]},{amount}"], amount
        parts = [outline([*path, f"Part {len(path)}{letter}"]) for letter in "abc"[: chance.randint(2, 3)]]
        amount = sum(each for _, each in parts)
        return [f"{path[-1] if path else 'Grand Total'},{amount}", *(x for lines, _ in parts for x in lines)], amount

    total, *lines = outline([])[0]
    (table,) = read("\n".join(["Row Labels,Sum of sales", *lines[::step], total])).tables
    assert [tuple(row.values()) for row in table.data.to_pylist()] == records[::step]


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
