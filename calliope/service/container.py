from dataclasses import dataclass

from calliope.service.agents import Agents
from calliope.service.archives import Archives
from calliope.service.export import Export
from calliope.service.files import Files
from calliope.service.health import HealthCheck
from calliope.service.history import History
from calliope.service.metrics import Metrics
from calliope.service.notebook import Notebooks
from calliope.service.runs import Runs
from calliope.service.sessions import Sessions
from calliope.service.sql import Sql
from calliope.service.subscriptions import Subscriptions
from calliope.service.training import Training
from calliope.store.results import ResultStore


@dataclass(frozen=True)
class Services:
    """All that the HTTP layer may call."""

    agents: Agents
    archives: Archives
    export: Export
    files: Files
    health: HealthCheck
    history: History
    metrics: Metrics
    notebooks: Notebooks
    runs: Runs
    sessions: Sessions
    sql: Sql
    subscriptions: Subscriptions
    tables: ResultStore
    training: Training
