from dataclasses import dataclass

from calliope.agents.catalog import Agents
from calliope.agents.drafting import Drafts
from calliope.agents.feedback import Feedback
from calliope.agents.sql.afterwards import Afterwards
from calliope.agents.sql.direct import Sql
from calliope.api.health_check import HealthCheck
from calliope.boards.boards import Boards
from calliope.exports.exporter import Exporter
from calliope.knowledge.conflicts.listing import Conflicts
from calliope.knowledge.history import TrainingHistory
from calliope.knowledge.metrics.service import MetricService
from calliope.knowledge.questions import Questions
from calliope.knowledge.reviews import Reviews
from calliope.knowledge.starters import Starters
from calliope.knowledge.training import Training
from calliope.runs.history import History
from calliope.runs.metrics import Metrics
from calliope.runs.runs import Runs
from calliope.runs.subscriptions import Subscriptions
from calliope.sessions.archives import Archives
from calliope.sessions.files import Files
from calliope.sessions.sessions import Sessions
from calliope.sessions.uploads import Uploads
from calliope.store.keys import Keys
from calliope.store.results import ResultStore
from calliope.store.sessions import SessionStore


@dataclass(frozen=True)
class Services:
    """All that the HTTP layer may call."""

    afterwards: Afterwards
    agents: Agents
    archives: Archives
    boards: Boards
    business_metrics: MetricService
    conflicts: Conflicts
    drafts: Drafts
    exporter: Exporter
    feedback: Feedback
    files: Files
    uploads: Uploads
    health: HealthCheck
    history: History
    keys: Keys
    metrics: Metrics
    questions: Questions
    reviews: Reviews
    runs: Runs
    sessions: Sessions
    session_store: SessionStore
    sql: Sql
    starters: Starters
    subscriptions: Subscriptions
    tables: ResultStore
    training: Training
    training_history: TrainingHistory
