"""A gold query's result, and how an answer's rows compare with it."""

from decimal import Decimal

from calliope.client import Client
from calliope.core.errors import CalliopeError
from calliope.core.table import Table
from calliope.evals.scoring import Rows, Verdict, adds_only_ties, is_ordered, judge
from calliope.evals.ties import ranking_query, ranks_of

MOST_ROWS = 1_000_000


class Gold:
    """Runs the query at once, and raises if it cannot be run."""

    def __init__(self, client: Client, sql: str, datasource: str | None) -> None:
        self._client = client
        self._sql = sql
        self._table = client.run_sql(sql, datasource=datasource)
        self._rows = all_rows(client, self._table)

    @property
    def is_blank(self) -> bool:
        """Whether it gives what any query would on a database without rows."""
        return not any(value for row in self._rows for value in row)

    def judge(self, rows: Rows) -> Verdict:
        if len(rows) > len(self._rows) > 0:
            return "right" if adds_only_ties(rows, self._rows, self._ranks()) else "wrong"
        return judge(rows, self._rows, ordered=is_ordered(self._sql))

    def _ranks(self) -> list[Rows]:
        datasource = self._table.datasource
        engine = next(each["dialect"] for each in self._client.datasources() if each["name"] == datasource)
        ranking = ranking_query(self._sql, engine, [column.name for column in self._table.columns], MOST_ROWS)
        if ranking is None:
            return []
        sql, key_places = ranking
        try:
            rows = all_rows(self._client, self._client.run_sql(sql, datasource=datasource))
        except CalliopeError as error:
            if error.status not in (413, 422):
                raise
            return []  # No tie could be shown, so none is allowed.
        return ranks_of(rows, key_places, self._rows)


def all_rows(client: Client, table: Table) -> Rows:
    if table.truncated:
        table = client.table(table.id, max_rows=MOST_ROWS)
    if table.truncated:
        raise CalliopeError("too_many_rows", "The result is too large to compare.", status=413)
    is_decimal = [column.type == "decimal" for column in table.columns]
    return [
        [Decimal(v) if d and v is not None else v for d, v in zip(is_decimal, row, strict=True)] for row in table.rows
    ]
