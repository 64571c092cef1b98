"""Teaching the SQL agent, and seeing what it would retrieve."""

from collections.abc import Sequence
from typing import Any

from calliope.agents.briefing import retrieve
from calliope.compose.context import Backends
from calliope.core.errors import CalliopeError, InvalidInput
from calliope.core.principal import Principal
from calliope.datasources.guard import check_query
from calliope.rag.indexer import Indexer
from calliope.rag.retrieval import Retrieved
from calliope.service.runs import Runs
from calliope.store.sessions import SessionStore
from calliope.store.training import Item, TrainingStore

INDEX_WAIT_SECONDS = 2


class Training:
    def __init__(
        self, backends: Backends, store: TrainingStore, indexer: Indexer, runs: Runs, sessions: SessionStore
    ) -> None:
        self._backends = backends
        self._store = store
        self._indexer = indexer
        self._runs = runs
        self._sessions = sessions

    def train(self, principal: Principal, items: Sequence[Item]) -> list[str]:
        checked = []
        for position, item in enumerate(items, 1):
            try:
                checked.append(self._checked(item))
            except CalliopeError as error:
                where = f"Item {position} of {len(items)}: " if len(items) > 1 else ""
                raise CalliopeError(
                    error.code, f"{where}{error.message} Nothing was stored.", status=error.status
                ) from None
        ids = self._store.add(principal, checked)
        self._indexer.catch_up(INDEX_WAIT_SECONDS)
        return ids

    def page(self, principal: Principal, limit: int, offset: int, **matching: str) -> tuple[list[Item], int]:
        return self._store.page(limit, offset, **matching)

    def get(self, principal: Principal, item_id: str) -> Item:
        return self._store.get(item_id)

    def update(self, principal: Principal, item_id: str, changes: dict[str, Any]) -> Item:
        item = self._store.get(item_id)
        for field, kind in (("question", "sql"), ("description", "definition"), ("always", "documentation")):
            if changes.get(field) and item.kind != kind:
                raise InvalidInput("invalid_request", f"{field}: only an item of kind {kind} has one.")
        item = self._checked(item.model_copy(update=changes))
        self._store.replace(item)
        self._indexer.catch_up(INDEX_WAIT_SECONDS)
        return item

    def delete(self, principal: Principal, item_id: str) -> None:
        self._store.delete(id=self._store.get(item_id).id)

    def clear(self, principal: Principal, datasource: str | None) -> int:
        """With no datasource, everything. The items of one that is no longer configured can be cleared too."""
        removed = self._store.delete() if datasource is None else self._store.delete(datasource=datasource)
        if datasource is not None and not removed:
            self._backends.datasources.get(datasource)
        return removed

    def search(self, principal: Principal, question: str, datasource: str | None) -> Retrieved:
        return retrieve(self._backends, question, datasource)

    def feedback(self, principal: Principal, run_id: str, *, correct: bool, sql: str | None) -> list[str]:
        """Trains on what a person confirmed or corrected. It replaces the pair that the same run taught before."""
        run = self._runs.get(principal, run_id)
        question = self._sessions.question_of(run.session_id, run_id)
        if not (question and run.datasource) or (correct and not sql and run.status != "completed"):
            raise InvalidInput("nothing_to_confirm", "This run did not answer a question with SQL.")
        confirmed = sql or (run.sql if correct else None)
        ids = (
            self.train(principal, [Item(kind="sql", datasource=run.datasource, question=question, content=confirmed)])
            if confirmed
            else []
        )
        for item in self._store.active(kind="sql", datasource=run.datasource, question=question):
            if item.id not in ids and (confirmed or item.content == run.sql):
                self._store.delete(id=item.id)
        return ids

    def _checked(self, item: Item) -> Item:
        datasources = self._backends.datasources
        holds_sql = item.kind in ("sql", "definition")
        # With several datasources, prose that names none is for all of them.
        if item.datasource is None and not holds_sql and len(datasources) != 1:
            return item
        source = datasources.get(item.datasource)
        if holds_sql:
            source.tables()
            check_query(item.content, source.dialect)
        if item.name and item.name.casefold() in {table.name.casefold() for table in source.tables()}:
            raise InvalidInput("invalid_request", f"definition.name: {source.name} already has a table {item.name!r}.")
        return item.model_copy(update={"datasource": source.name})
