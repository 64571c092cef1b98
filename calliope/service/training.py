"""Teaching the SQL agent, and seeing what it would retrieve."""

from collections.abc import Sequence
from typing import Any

from calliope.agents.briefing import prompt_budget, retrieve
from calliope.compose.context import Backends
from calliope.core.errors import CalliopeError, InvalidInput, TooLarge
from calliope.core.principal import Principal
from calliope.datasources.guard import check_query
from calliope.models.gateway import estimate_tokens
from calliope.rag.indexer import Indexer
from calliope.rag.retrieval import Retrieved
from calliope.service.runs import Runs
from calliope.store.training import Item, TrainingStore

INDEX_WAIT_SECONDS = 2
ALWAYS_SHARE = 0.25


class Training:
    def __init__(self, backends: Backends, store: TrainingStore, indexer: Indexer, runs: Runs) -> None:
        self._backends = backends
        self._store = store
        self._indexer = indexer
        self._runs = runs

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
        self._check_room_for_always(checked)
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
        self._check_room_for_always([item])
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
        asked, run = self._runs.asked(principal, run_id), self._runs.get(principal, run_id)
        if asked is None or (correct and not sql and run.outcome != "answered"):
            raise InvalidInput("nothing_to_confirm", "This run did not answer a question with SQL.")
        about: dict[str, Any] = {"datasource": asked.datasource, "question": asked.question}
        confirmed = sql or (asked.sql if correct else None)
        ids = self.train(principal, [Item(kind="sql", content=confirmed, **about)]) if confirmed else []
        for item in self._store.active(kind="sql", **about):
            if item.id not in ids and (confirmed or item.content == asked.sql):
                self._store.delete(id=item.id)
        return ids

    def _check_room_for_always(self, changed: Sequence[Item]) -> None:
        """Too much of it would leave no room for a question."""
        if not any(item.always for item in changed):
            return
        after = {item.id: item for item in (*self._store.active(kind="documentation"), *changed)}
        room = int(prompt_budget(self._backends) * ALWAYS_SHARE)
        for source in [None, *(each.name for each in self._backends.datasources)]:
            texts = {item.content for item in after.values() if item.always and item.datasource in (source, None)}
            if (tokens := sum(map(estimate_tokens, texts))) > room:
                raise TooLarge(
                    "always_too_long",
                    f"always: such items would take {tokens:,} tokens of every prompt, and {room:,} fit. "
                    "Train the less important ones without it, or raise CONTEXT_TOKENS.",
                )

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
