"""What works and what does not. It never waits for a model."""

from typing import Any, Literal

from pydantic import BaseModel

from calliope.compose.context import Backends
from calliope.core.version import VERSION
from calliope.datasources.base import Datasource
from calliope.datasources.catalog import problem_with
from calliope.rag.indexer import Indexer
from calliope.sandbox.kernels import Kernels


class Mode(BaseModel):
    mode: str
    message: str | None


class DatasourceStatus(BaseModel):
    name: str
    dialect: str
    description: str
    status: Literal["ok", "error"]
    message: str | None

    @classmethod
    def of(cls, source: Datasource) -> "DatasourceStatus":
        problem = problem_with(source)
        return cls(
            name=source.name,
            dialect=source.dialect,
            description=source.description,
            status="error" if problem else "ok",
            message=problem,
        )


class Health(BaseModel):
    status: Literal["ok", "degraded"]
    version: str
    model: dict[str, Any]
    sandbox: Mode
    retrieval: Mode
    datasources: list[DatasourceStatus]
    indexing: bool


class HealthCheck:
    def __init__(self, backends: Backends, indexer: Indexer, kernels: Kernels) -> None:
        self._backends = backends
        self._indexer = indexer
        self._kernels = kernels

    def check(self) -> Health:
        model = self._backends.models.health()
        datasources = [DatasourceStatus.of(source) for source in self._backends.datasources]
        indexing, problem = self._indexer.indexing, self._indexer.problem
        lost_embeddings = problem and not indexing and self._backends.settings.embedding_provider != "none"
        degraded = model["status"] != "ready" or lost_embeddings or any(source.message for source in datasources)
        return Health(
            status="degraded" if degraded else "ok",
            version=VERSION,
            model=model,
            sandbox=Mode(mode=self._kernels.mode, message=self._kernels.detail),
            retrieval=Mode(mode="lexical" if problem else "hybrid", message=problem),
            datasources=datasources,
            indexing=indexing,
        )
