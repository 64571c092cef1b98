"""A conversation up to one of its runs, as the queries and cells that it ran."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from calliope.core.errors import NotFound
from calliope.core.metrics import MetricQuery
from calliope.core.principal import Principal
from calliope.core.table import Table
from calliope.core.table_views import table_as_text
from calliope.sessions.notebook.actions import Queried, Ran, actions_of
from calliope.sessions.notebook.failed_cells import trim_failed_cells
from calliope.store.archive import ArchivedEvent
from calliope.store.results import ResultStore
from calliope.store.runs import Job, RunRecord, RunStore
from calliope.store.sessions import SessionStore

EVENTS = ("question", "metrics", "query", "table", "corrected", "chart", "cell", "cell_ended", "step_failed")
CELL_EVENTS = ("stdout", "file", "download", "call")
REMEMBERED_ACTIONS = 20


@dataclass
class Exchange:
    """One run, or one query that the user sent without a run."""

    said: list[str]  # the user's words, then as they were made to stand alone
    asked_at: datetime
    events: list[ArchivedEvent]
    actions: list[Queried | Ran]
    job: Job

    @property
    def cells(self) -> list[Ran]:
        """Less those that failed, or were cut off, and that nothing builds on."""
        return [each for each in self.actions if isinstance(each, Ran) and each.finished and each.code]

    @property
    def metric_requests(self) -> list[MetricQuery]:
        return [MetricQuery(**each.data) for each in self.events if each.type == "metrics"]

    def as_written(self, table_id: str) -> dict[str, str] | None:
        """The `code` and `datasource` of the query that gave this table."""
        latest: dict[str | None, dict[str, str]] = {}
        for event in self.events:
            if event.type == "query":
                latest[event.data.get("step_id")] = event.data
            elif event.type == "table":
                query = latest.pop(event.data.get("step_id"), None)
                if event.data["id"] == table_id:
                    return query
        return None


class Record:
    def __init__(
        self, principal: Principal, last: RunRecord, runs: RunStore, sessions: SessionStore, results: ResultStore
    ) -> None:
        self._principal, self._results = principal, results
        logs = defaultdict(list)
        for event in sessions.events_of(last.session_id, *EVENTS, *CELL_EVENTS):
            logs[event.run_id].append(ArchivedEvent(run_id=event.run_id, type=event.type, data=event.data))

        def of_run(run: RunRecord, said: list[str]) -> Exchange:
            events = logs[run.id]
            said += [each.data["question"] for each in events if each.type == "question"][-1:]
            return Exchange(said, run.created_at, events, actions_of(events), run.job)

        found: dict[str, Exchange] = {}
        words: list[str] = []
        for message in sessions.recent_messages(last.session_id, None):
            words = [message.content] if message.role == "user" else words
            if message.run_id and message.run_id not in found:
                found[message.run_id] = of_run(runs.get(principal, message.run_id), list(words))
            elif message.table_id and message.role == "user":
                asked_at = message.created_at or last.created_at
                found[message.table_id] = Exchange(words, asked_at, [], [Queried(message.table_id)], Job())
            if last.id in found:
                break
        # A reset forgets the messages, and the variables with them.
        self.exchanges = list(found.values()) if last.id in found else [of_run(last, [])]
        trim_failed_cells([each for each in self._actions() if isinstance(each, Ran)])

    def table(self, table_id: str) -> Table | None:
        with suppress(NotFound):
            return self._results.get(self._principal, table_id)
        return None

    def exchange_of(self, action: Queried | Ran) -> Exchange:
        return next(each for each in self.exchanges if any(one is action for one in each.actions))

    def query_of(self, table_id: str) -> Queried | Ran | None:
        """The action that made that table."""
        return next((each for each in self._actions() if table_id in _table_ids(each)), None)

    def asked_before(self, exchange: Exchange) -> list[str]:
        """Its question, and then the earlier ones, the latest first."""
        at = next(at for at, each in enumerate(self.exchanges) if each is exchange)
        return [words for each in self.exchanges[at::-1] for words in each.said]

    def seen_before(self, action: Queried | Ran) -> str:
        """The results that a model may have read when it wrote this."""
        actions = list(self._actions())
        earlier = actions[: next(at for at, each in enumerate(actions) if each is action)][-REMEMBERED_ACTIONS:]
        tables = filter(None, (self.table(table_id) for each in earlier for table_id in _table_ids(each)))
        printed = (each.stdout for each in earlier if isinstance(each, Ran))
        return "\n".join([*map(table_as_text, tables), *printed]).strip()

    def _actions(self) -> Iterator[Queried | Ran]:
        return (action for each in self.exchanges for action in each.actions)


def _table_ids(action: Queried | Ran) -> list[str]:
    return [action.table_id] if isinstance(action, Queried) else [table_id for _, table_id in action.queries]
