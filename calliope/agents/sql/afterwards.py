"""What can be added to an answer that is already shown: a chart, the count of its rows, and questions to ask next.

Each is kept with the conversation, so it is paid for once.
"""

from contextlib import closing, suppress
from dataclasses import dataclass

import pyarrow.parquet as pq

from calliope.agents.sql.direct import AboutTable, Sql
from calliope.charts import Chart
from calliope.charts.inert import inert_figure
from calliope.core.cancel import CancelToken
from calliope.core.errors import CalliopeError, InvalidInput
from calliope.core.principal import Principal
from calliope.runs.context import Resources
from calliope.runs.runs import Runs

COUNT_SECONDS = 10


@dataclass(frozen=True)
class Afterwards:
    _resources: Resources
    _sql: Sql
    _runs: Runs

    def chart(self, principal: Principal, table_id: str, cancel: CancelToken) -> Chart:
        chart = self._sql.chart(principal, AboutTable(table_id=table_id), cancel)
        chart.figure = inert_figure(chart.figure)
        cancel.raise_if_cancelled()
        for_a_card = {"drawing": chart.drawing and chart.drawing.model_dump()}
        self._resources.results.keep(table_id, chart=chart.model_dump(mode="json") | for_a_card)
        return chart

    def count(self, principal: Principal, table_id: str) -> int | None:
        """How many rows a query gave. The database counts those of a capped result, and None says that it could not."""
        resources = self._resources
        if (total := resources.results.total_rows(principal, table_id)) is not None:
            return total
        table = resources.results.get(principal, table_id, 0)
        with suppress(CalliopeError):
            source = resources.datasources.seen_by(principal).get(table.datasource)
            counting, cancel = f"SELECT COUNT(*) FROM (\n{table.sql}\n) AS counted", CancelToken(seconds=COUNT_SECONDS)
            _, batches = resources.queries.read(principal, source, counting, cancel, table.params)
            with closing(batches):
                counted = int(next(batches)[0][0])
            # With no more than are stored, the data or the user's filters have changed, and it is another result.
            if counted > pq.read_metadata(resources.results.snapshot(principal, table_id, allow_partial=True)).num_rows:
                resources.results.keep(table_id, counted_rows=counted)
                return counted
        return None

    def followups(self, principal: Principal, run_id: str, cancel: CancelToken) -> list[str]:
        run = self._runs.get(principal, run_id)
        if run.followups:
            return run.followups
        if not (run.outcome == "answered" and run.tables):
            raise InvalidInput("nothing_to_follow", "This run did not answer with a table.")
        about = AboutTable(table_id=run.tables[-1].id, question=run.question, allow_partial=True)
        questions = self._sql.followups(principal, about, cancel)
        self._runs.annotate(principal, run_id, "result", {"followups": questions})
        return questions
