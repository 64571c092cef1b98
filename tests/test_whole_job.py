"""An analyst's job from start to end, over HTTP."""

import io
import random
import sqlite3
from contextlib import closing
from datetime import date

import pandas as pd
from scipy import stats

from tests.harness import python
from tests.ingest.files import workbook

CLEAN = """
visits = load_table("{folder}/visits-*.xlsx").drop_duplicates(["Day", "Customer", "Spend Net"])
visits = visits.dropna(subset="Spend Net")
print(len(visits))
"""
JOIN_AND_TEST = """
from scipy import stats
joined = visits.merge(query("SELECT id AS Customer, country FROM customers"))
by_country = joined.groupby("country")["Spend Net"]
print(round(stats.f_oneway(*(spend for _, spend in by_country)).pvalue, 6))
"""
CHART_AND_SAVE = """
totals = by_country.sum().round(2).reset_index()
px.bar(totals, x="country", y="Spend Net").show()
totals.to_excel("/data/totals.xlsx", index=False)
totals
"""


def messy_month(month, visits):
    """Each month is saved in another way. January's dates alone could be read with the month first."""
    spell_day = [lambda day: f"{day:%d/%m/%Y}", lambda day: day, lambda day: f"{day:%d/%m/%Y}"][month - 1]
    spell_amount = [lambda n: n, lambda n: n, lambda n: f"{n:.2f}".replace(".", ",")][month - 1]
    rows = [[spell_day(day), customer, spell_amount(net), 1] for day, customer, net in visits]
    rows += [rows[0], [spell_day(date(2026, month, 2)), 1, "n/a", 1]]
    total = ["Total", "", spell_amount(round(sum(net for *_, net in [*visits, visits[0]]), 2)), len(rows)]
    head = [[f"Visits in month {month}"], [], ["Day", "Customer" if month < 3 else "customer "], ["", "", "Net", "Tip"]]
    return workbook(
        {"Visits": [*head, *rows[:5], [], *rows[5:], total]},
        lambda sheet: sheet.merge_range("C3:D3", "Spend", sheet.default_url_format),
    )


def test_messy_workbooks_are_stacked_joined_tested_charted_and_downloaded(serve, tmp_path):
    (folder := tmp_path / "exports").mkdir()
    chance, visits = random.Random(4), []
    for month, last_day in ((1, 12), (2, 28), (3, 31)):
        days = (date(2026, month, chance.randint(1, last_day)) for _ in range(60))
        monthly = [(day, chance.randint(1, 1200), chance.randint(100, 90_000) / 100) for day in days]
        (folder / f"visits-{month}.xlsx").write_bytes(messy_month(month, monthly))
        visits += monthly
    server = serve(sql_datasources_json=None, folders_json={"exports": folder})
    with closing(sqlite3.connect(server.settings.data_dir / "demo.db")) as demo:
        countries = dict(demo.execute("SELECT id, country FROM customers"))
    spend = {}
    for _, customer, net in visits:
        spend.setdefault(countries[customer], []).append(net)
    totals = [[country, round(sum(amounts), 2)] for country, amounts in sorted(spend.items())]
    p_value = round(stats.f_oneway(*spend.values()).pvalue, 6)

    server.model.script(
        "codeact",
        "1. Stack and clean\n2. Join and test\n3. Chart and save",
        *(python(CLEAN.format(folder=folder)), "NEXT: join and test"),
        *(python(JOIN_AND_TEST), "NEXT: chart and save"),
        *(python(CHART_AND_SAVE), f"Over 180 visits, p is {p_value}."),
    )
    run = server.chat("Stack the visits in exports. Join the customers. Test spend by country. Save it, with bars.")

    assert (run["status"], run["warnings"]) == ("completed", [])
    assert "visits-1.xlsx, visits-2.xlsx" in server.prompt(1)
    assert f"\n180\n{p_value}\n" in run["stdout"]
    assert run["tables"][-1]["rows"] == totals
    assert run["charts"][0]["figure"]["data"][0]["x"] == [country for country, _ in totals]
    saved = server.http.get(f"/sessions/{run['session_id']}/files/totals.xlsx").content
    assert pd.read_excel(io.BytesIO(saved), engine="calamine").to_numpy().tolist() == totals
    days = server.execute(run["session_id"], "print(sorted(map(str, visits.Day.dt.date)))")["stdout"].strip()
    assert days == str(sorted(str(day) for day, *_ in visits))
