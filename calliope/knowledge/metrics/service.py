"""Lists a datasource's metrics and answers requests for them, with no model."""

from dataclasses import dataclass

from pydantic import BaseModel, Field

from calliope.core.metrics import MetricQuery, MetricTable
from calliope.core.principal import Principal
from calliope.knowledge.retrieval import Retriever
from calliope.sql.catalog import Datasources
from calliope.sql.query import QueryTool
from calliope.store.results import ResultStore


class ListedMetric(BaseModel):
    name: str
    datasource: str
    description: str
    definition: str
    item_id: str
    time: list[str] = Field(description="The columns that put it in a period. With none, it has no periods.")
    groups: list[str] = Field(description="The columns that it can be grouped or filtered by, nearest first.")


@dataclass
class MetricService:
    _datasources: Datasources
    _retriever: Retriever
    _queries: QueryTool
    _results: ResultStore

    def run(self, principal: Principal, query: MetricQuery, datasource: str | None, max_rows: int) -> MetricTable:
        source = self._datasources.seen_by(principal).get(datasource)
        compiled = self._retriever.metrics(source).compile(query, source.today())
        table = self._results.get(principal, self._queries.run(principal, source, compiled.sql).table_id, max_rows)
        return MetricTable(**dict(table), definitions=compiled.definitions)

    def listed(self, principal: Principal, datasource: str | None) -> list[ListedMetric]:
        datasources = self._datasources.seen_by(principal)
        sources = datasources if datasource is None else [datasources.get(datasource)]
        return [
            ListedMetric(
                name=name,
                datasource=source.name,
                description=metric.description,
                definition=metric.sentence,
                item_id=metric.item_id,
                time=[f"{table}.{column}" for table, column in layer.time_columns([name])],
                groups=[group.name for group in layer.groups([name])],
            )
            for source in sources
            for layer in [self._retriever.metrics(source)]
            for name, metric in sorted(layer.metrics.items())
        ]
