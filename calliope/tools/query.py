"""The one way that SQL reaches a datasource, whoever wrote it."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from calliope.core.cancel import CancelToken
from calliope.core.principal import Principal
from calliope.datasources.base import Datasource
from calliope.datasources.guard import check_query
from calliope.datasources.rewriting import with_definitions
from calliope.store.results import ResultStore
from calliope.store.training import TrainingStore


@dataclass(frozen=True)
class Executed:
    table_id: str
    sql: str  # as it ran, with its definitions in front
    definition_ids: list[str]


class QueryTool:
    def __init__(self, training: TrainingStore, results: ResultStore) -> None:
        self._training = training
        self._results = results

    def run(
        self,
        principal: Principal,
        datasource: Datasource,
        sql: str,
        *,
        params: Mapping[str, Any] | None = None,
        session_id: str | None = None,
        cancel: CancelToken | None = None,
    ) -> Executed:
        datasource.tables()  # an unreachable database is the first thing to say
        definitions = {
            str(item.name): item for item in self._training.active(kind="definition", datasource=datasource.name)
        }
        query, used = with_definitions(
            check_query(sql, datasource.dialect),
            {name: item.content for name, item in definitions.items()},
            datasource.dialect,
        )
        names, batches = datasource.execute(query, params, cancel or CancelToken())
        table_id = self._results.store_query(
            principal, names, batches, sql=query.sql, datasource=datasource.name, session_id=session_id
        )
        return Executed(table_id, query.sql, [definitions[name].id for name in used])
