"""What works and what does not. It never waits for a model."""

import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Literal

from pydantic import BaseModel

from calliope.compose.context import Backends
from calliope.core.principal import Principal
from calliope.core.version import VERSION
from calliope.datasources.base import Datasource
from calliope.datasources.catalog import ONE_LAYER, problem_with
from calliope.rag.indexer import Indexer
from calliope.sandbox.kernels import Kernels
from calliope.tools.mcp import McpServers


class Mode(BaseModel):
    mode: str
    message: str | None


class DatasourceStatus(BaseModel):
    name: str
    dialect: str
    description: str
    private: bool
    status: Literal["ok", "error"]
    message: str | None
    read_only_layers: list[str]

    @classmethod
    def of(cls, source: Datasource) -> "DatasourceStatus":
        problem = problem_with(source)
        return cls(
            name=source.name,
            dialect=source.engine,
            description=source.description,
            private=source.private,
            status="error" if problem else "ok",
            message=problem or (None if source.enforces_read_only else ONE_LAYER),
            read_only_layers=["parser", "engine"] if source.enforces_read_only else ["parser"],
        )


class Health(BaseModel):
    status: Literal["ok", "degraded"]
    version: str
    model: dict[str, Any]
    sandbox: Mode
    retrieval: Mode
    datasources: list[DatasourceStatus]
    mcp_servers: dict[str, dict[str, str]]
    indexing: bool


class HealthCheck:
    def __init__(self, backends: Backends, indexer: Indexer, kernels: Kernels, mcp_servers: McpServers) -> None:
        self._backends = backends
        self._indexer = indexer
        self._kernels = kernels
        self._probing = threading.Lock()
        self._last_probed: list[DatasourceStatus] | None = None
        self._mcp_servers = mcp_servers

    def check(self, principal: Principal | None) -> Health:
        """With no principal, of every datasource."""
        model = self._backends.models.health()
        datasources = [each for each in self._probe() if principal is None or principal.may_use(each.name)]
        self._indexer.current()
        indexing, problem = self._indexer.indexing, self._indexer.problem
        lost_embeddings = problem and not indexing and self._backends.settings.embedding_provider != "none"
        mcp_servers = self._mcp_servers.health()
        statuses = {*(each.status for each in datasources), *(each["status"] for each in mcp_servers.values())}
        degraded = model["status"] != "ready" or lost_embeddings or statuses - {"ok"}
        return Health(
            status="degraded" if degraded else "ok",
            version=VERSION,
            model=model,
            sandbox=Mode(mode=self._kernels.mode, message=self._kernels.detail),
            retrieval=Mode(mode="lexical" if problem else "hybrid", message=problem),
            datasources=datasources,
            mcp_servers=mcp_servers,
            indexing=indexing,
        )

    def _probe(self) -> list[DatasourceStatus]:
        """While one request waits for a database that is away, others get the last findings and hold no thread."""
        if self._probing.locked() and self._last_probed is not None:
            return self._last_probed
        with self._probing, ThreadPoolExecutor(8) as threads:  # several may be away, and each takes seconds to say so
            self._last_probed = list(threads.map(DatasourceStatus.of, self._backends.datasources))
            return self._last_probed
