"""The SQL agent's steps, each called alone, and the datasources."""

import warnings
from typing import TYPE_CHECKING, Any

from calliope.client.results import ResultTable
from calliope.client.transport import Transport, route
from calliope.core.table import DEFAULT_PAGE_ROWS, Table

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class SqlCalls:
    """Where a method takes `**options`, they are its route's other fields, as in docs/api.md."""

    _transport: Transport

    def run_sql(
        self, sql: str, *, datasource: str | None = None, params: dict[str, Any] | None = None, **options: Any
    ) -> ResultTable:
        """`params` binds `:name`. With `session_id=client.session_id`, the query is a turn of the conversation."""
        fields = self._transport.post("/sql/run_sql", sql=sql, datasource=datasource, params=params, **options)
        return ResultTable.of(self._transport, fields)

    def table(self, table_id: str, *, max_rows: int = DEFAULT_PAGE_ROWS, offset: int = 0) -> ResultTable:
        fields = self._transport.get(route("tables", table_id), max_rows=max_rows, offset=offset)
        return ResultTable.of(self._transport, fields)

    def generate_sql(self, question: str, **options: Any) -> str:
        return str(self._transport.post("/sql/generate_sql", question=question, **options)["sql"])

    def fix_sql(self, question: str, sql: str, error: str, **options: Any) -> str:
        return str(self._transport.post("/sql/fix_sql", question=question, sql=sql, error=error, **options)["sql"])

    def check_sql(self, sql: str, **options: Any) -> dict[str, Any]:
        """Puts a query through the checks that a model's gets. Gives the `sql` to run, and what they say of it."""
        return dict(self._transport.post("/sql/check_sql", sql=sql, **options))

    def rewrite_question(self, question: str, previous: str | list[str]) -> str:
        return str(self._transport.post("/sql/rewrite_question", question=question, previous=previous)["question"])

    def generate_summary(self, table: Table, question: str | None = None, **options: Any) -> str:
        return str(self._about("summary", table, question, options)["summary"])

    def generate_chart(self, table: Table, question: str | None = None, **options: Any) -> "Figure":
        from plotly.graph_objects import Figure

        chart = self._about("chart", table, question, options)
        for left_out in chart["warnings"]:
            warnings.warn(left_out["message"], stacklevel=2)
        return Figure(chart["figure"], skip_invalid=True)

    def generate_followups(self, table: Table, question: str | None = None, **options: Any) -> list[str]:
        return list(self._about("followups", table, question, options)["questions"])

    def datasources(self) -> list[dict[str, Any]]:
        return self._transport.every("/sql/datasources", "datasources")

    def schema(self, datasource: str, *, refresh: bool = False) -> dict[str, Any]:
        """`refresh` reads it, and samples values, again."""
        if refresh:
            return dict(self._transport.post(route("sql", "datasources", datasource, "refresh")))
        return dict(self._transport.get(route("sql", "datasources", datasource, "schema")))

    def _about(self, what: str, table: Table, question: str | None, options: dict[str, Any]) -> Any:
        return self._transport.post(f"/sql/generate_{what}", table_id=table.id, question=question, **options)
