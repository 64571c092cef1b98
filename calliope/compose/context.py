"""What a graph's nodes reach through `Runtime[Context]`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from calliope.compose.report import Report
from calliope.core.cancel import CancelToken
from calliope.core.principal import Principal
from calliope.core.runs import Decision, RunOptions
from calliope.core.settings import Role, Settings
from calliope.datasources.catalog import Datasources
from calliope.models.catalog import Models
from calliope.models.gateway import ModelGateway
from calliope.models.prompts import Prompts
from calliope.rag.retrieval import Retriever
from calliope.store.results import ResultStore
from calliope.tools.query import Executed, QueryTool
from calliope.tools.workbench import Workbench


@dataclass(frozen=True)
class Backends:
    """The parts that all runs share."""

    settings: Settings
    models: Models
    prompts: Prompts
    datasources: Datasources
    retriever: Retriever
    queries: QueryTool
    results: ResultStore
    agents: Mapping[str, str]  # each name, and what the router is told of it


@dataclass(frozen=True)
class Context:
    """One run's view of the service. `model` and `query` are public; the rest serves the built-in agents."""

    backends: Backends
    principal: Principal
    options: RunOptions
    cancel: CancelToken
    report: Report
    workbench: Workbench
    # Pauses the run until a person decides on a tool's name and arguments.
    approve_call: Callable[[str, dict[str, Any]], Decision]

    def model(self, role: Role = "codeact") -> ModelGateway:
        """A LangChain chat model whose calls are streamed, counted and cancelled with the run."""
        return self.backends.models.for_role(role, self.cancel)

    def query(self, sql: str, datasource: str | None = None, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Runs read-only SQL and gives the whole result. The run shows the query and its table."""
        return self.backends.results.frame(self.principal, self.execute_for_agent(sql, datasource, params).table_id)

    def execute_for_agent(self, sql: str, datasource: str | None, params: Mapping[str, Any] | None) -> Executed:
        source = self.backends.datasources.get(datasource or self.options.datasource)
        source.refuse_if_private("handing rows to an agent")
        return self.execute_sql(sql, source.name, params)

    def execute_sql(self, sql: str, datasource: str | None, params: Mapping[str, Any] | None = None) -> Executed:
        source = self.backends.datasources.get(datasource)
        self.report.query(sql, source.name)
        executed = self.backends.queries.run(
            self.principal, source, sql, params=params, session_id=self.workbench.session_id, cancel=self.cancel
        )
        self.report.table(executed.table_id)
        return executed
