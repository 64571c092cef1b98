from dataclasses import dataclass

from calliope.agents.catalog import Agents
from calliope.agents.sql.direct import Sql
from calliope.api.health_check import HealthCheck
from calliope.knowledge.training import Training
from calliope.runs.history import History
from calliope.runs.metrics import Metrics
from calliope.runs.runs import Runs
from calliope.runs.subscriptions import Subscriptions
from calliope.sessions.archives import Archives
from calliope.sessions.export import Export
from calliope.sessions.files import Files
from calliope.sessions.notebook import Notebooks
from calliope.sessions.sessions import Sessions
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
