import pytest

from tests.charts.helpers import axis
from tests.harness import sql

# The engine groups by the first column, so the hours come as 9, 7, 10, 8.
HOURS = """SELECT column2 AS hour, SUM(column3) AS n
FROM (VALUES (1, 9, 1), (2, 7, 5), (3, 10, 2), (4, 8, 3)) GROUP BY column1, column2"""
LINE = '{"kind": "line", "x": "hour", "y": "n"}'


@pytest.mark.parametrize(("ending", "expected"), [("", [7, 8, 9, 10]), (" ORDER BY column1", ["9", "7", "10", "8"])])
def test_only_a_query_that_asks_for_no_order_is_sorted(server, ending, expected):
    server.model.script(sql(HOURS + ending), LINE, LINE)
    run = server.post("/sql/ask", question="By hour", chart=True)
    again = server.post("/sql/generate_chart", table_id=run["tables"][0]["id"], question="By hour")
    for figure in (run["charts"][0]["figure"], again["figure"]):
        assert axis(figure["data"], figure["layout"]) == expected
