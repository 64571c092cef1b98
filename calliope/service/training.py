"""Teaching the SQL agent, and seeing what it would retrieve."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from calliope.agents.briefing import prompt_budget, retrieve
from calliope.compose.context import Backends
from calliope.core.errors import CalliopeError, Forbidden, InvalidInput, NotFound, TooLarge
from calliope.core.notice import Notice
from calliope.core.principal import Principal
from calliope.core.training import Item
from calliope.datasources.base import Datasource
from calliope.datasources.scopes import Schema
from calliope.models.gateway import estimate_tokens
from calliope.rag.checks import check_item
from calliope.rag.indexer import Indexer
from calliope.rag.retrieval import Retrieved
from calliope.rag.trained_schema import trained_schema
from calliope.rag.words import phrase
from calliope.service.runs import Runs
from calliope.store.training import TrainingStore

ALWAYS_SHARE = 0.25
BEST_TABLES = 10


class Training:
    def __init__(self, backends: Backends, store: TrainingStore, indexer: Indexer, runs: Runs) -> None:
        self._backends = backends
        self._store = store
        self._indexer = indexer
        self._runs = runs

    def train(self, principal: Principal, items: Sequence[Item]) -> list[str]:
        _require_admin(principal)
        return self._add(principal, self._all_checked(principal, items))

    def train_what_fits(self, principal: Principal, items: Sequence[Item]) -> tuple[list[str], list[Notice]]:
        """Leaves out the items that the database refuses or that name an unknown one, and says which."""
        _require_admin(principal)
        checked, skipped = [], []
        for position, (item, error) in enumerate(self._check_together(principal, items), 1):
            if error is None:
                checked.append(item)
            elif isinstance(error, InvalidInput | NotFound):
                skipped.append(Notice(code=error.code, message=f"Item {position} was left out: {error.message}"))
            else:
                raise error
        return self._add(principal, checked), skipped

    def all(self, principal: Principal, datasource: str | None) -> list[Item]:
        """With no datasource, those that an import would take back: not of one that is no longer configured."""
        if datasource:
            return self._store.all(principal, datasource=datasource)
        return [
            item
            for item in self._store.all(principal)
            if item.datasource in (None, *(s.name for s in self._backends.datasources))
        ]

    def problem_with(self, item: Item) -> str | None:
        return self._indexer.problems.get(item.id)

    def page(
        self, principal: Principal, limit: int, offset: int, search: str = "", **matching: str
    ) -> tuple[list[Item], int]:
        if not (wanted := search.casefold().split()):
            return self._store.page(principal, limit, offset, **matching)
        # Not in SQL, since SQLite knows the case of ASCII letters only.
        found = [
            item for item in self._store.all(principal, **matching) if all(word in _text_of(item) for word in wanted)
        ]
        return found[offset : offset + limit], len(found)

    def get(self, principal: Principal, item_id: str) -> Item:
        return self._store.get(principal, item_id)

    def update(self, principal: Principal, item_id: str, changes: dict[str, Any]) -> Item:
        item = before = self._store.get(principal, item_id)
        _require_admin(principal, item)
        for field, kind in (
            ("question", "sql"),
            ("hint", "sql"),
            ("description", "definition"),
            ("always", "documentation"),
        ):
            if changes.get(field) and item.kind != kind:
                raise InvalidInput("invalid_request", f"{field}: only an item of kind {kind} has one.")
        ((item, error),) = self._check_together(principal, [item.model_copy(update=changes)])
        if error:
            raise error
        self._check_room_for_always([item])
        if item.question and (before.status, item.status) == ("pending", "active"):
            self._drop_pairs(self._store.active(kind="sql", datasource=str(item.datasource)), item)
        self._store.replace(item)
        self._indexer.catch_up()
        return item

    def delete(self, principal: Principal, item_id: str) -> None:
        item = self._store.get(principal, item_id)
        # Of pending items, a user who is no admin sees only their own.
        if principal.admin or item.status != "pending":
            _require_admin(principal, item)
        self._store.delete(id=item.id)
        self._indexer.catch_up()

    def clear(self, principal: Principal, datasource: str | None) -> int:
        """With no datasource, everything. The items of one that is no longer configured can be cleared too."""
        _require_admin(principal)
        if datasource is None and principal.datasources is None:
            return self._store.delete()
        names = [datasource] if datasource is not None else principal.datasources or ()
        removed = sum(self._store.delete(datasource=name) for name in names if principal.may_use(name))
        if datasource is not None and not removed:
            self._backends.datasources.seen_by(principal).get(datasource)
        return removed

    def search(self, principal: Principal, question: str, datasource: str | None, hint: str | None) -> Retrieved:
        return retrieve(self._backends.seen_by(principal), question, datasource, hint=hint or "")

    def best_tables(self, principal: Principal, question: str, datasource: str | None) -> list[tuple[str, str]]:
        return self._backends.seen_by(principal).retriever.rank(question, datasource).tables[:BEST_TABLES]

    def feedback(self, principal: Principal, run_id: str, *, correct: bool, sql: str | None) -> list[str]:
        """Trains on what a person confirmed or corrected. It replaces earlier pairs for that question.

        But for an admin's, it waits for an admin, and replaces only the user's own that wait.
        """
        asked, run = self._runs.asked(principal, run_id), self._runs.get(principal, run_id)
        if asked is None or (correct and not sql and run.outcome != "answered"):
            raise InvalidInput("nothing_to_confirm", "This run did not answer a question with SQL.")
        about: dict[str, Any] = {"datasource": asked.datasource, "question": asked.question, "hint": asked.hint}
        pair = Item(kind="sql", content=sql or asked.sql or "", **about)
        status = "active" if principal.admin else "pending"
        confirmed = self._all_checked(principal, [pair] if sql or (correct and asked.sql) else [])
        ids = self._add(principal, [item.model_copy(update={"status": status}) for item in confirmed])
        earlier = self._store.all(principal, kind="sql", datasource=asked.datasource, status=status)
        self._drop_pairs([each for each in earlier if each.id not in ids and (ids or each.content == asked.sql)], pair)
        return ids

    def _all_checked(self, principal: Principal, items: Sequence[Item]) -> list[Item]:
        checked = []
        for position, (item, error) in enumerate(self._check_together(principal, items), 1):
            if error:
                where = f"Item {position} of {len(items)}: " if len(items) > 1 else ""
                raise CalliopeError(error.code, f"{where}{error.message} Nothing was stored.", status=error.status)
            checked.append(item)
        return checked

    def _drop_pairs(self, pairs: Sequence[Item], like: Item) -> None:
        words = (phrase(like.question or ""), phrase(like.hint or ""))
        for item in pairs:
            if (phrase(item.question or ""), phrase(item.hint or "")) == words:
                self._store.delete(id=item.id)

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

    def _add(self, principal: Principal, items: Sequence[Item]) -> list[str]:
        self._check_room_for_always(items)
        ids = self._store.add(principal, items)
        self._indexer.catch_up()
        return ids

    def _check_together(
        self, principal: Principal, items: Sequence[Item]
    ) -> Iterator[tuple[Item, CalliopeError | None]]:
        """Each with its datasource filled in. One may use a definition that comes later in the batch."""
        datasources = self._backends.datasources.seen_by(principal)
        # DDL for every datasource would then show one's tables to users of another.
        some_keys_are_bounded = any(key.datasources is not None for key in self._backends.settings.api_keys_json or ())

        @cache
        def grounds(source: Datasource) -> tuple[Schema, dict[str, str]]:
            added = [each for each in items if each.datasource in (source.name, None)]
            after = [*self._store.active(kind="definition", datasource=source.name), *added]
            named = {each.name.casefold(): each for each in after if each.name and each.kind == "definition"}
            schema = trained_schema(source.tables(), list(named.values()), source.dialect)
            return schema, {str(each.name): each.content for each in named.values()}

        for item in items:
            is_prose = item.kind in ("ddl", "documentation")
            try:
                # With several datasources, prose that names none is for all of them.
                is_for_all = item.datasource is None and len(datasources) != 1 and principal.datasources is None
                if not (is_prose and is_for_all) or (item.kind == "ddl" and some_keys_are_bounded):
                    source = datasources.get(item.datasource)
                    item = item.model_copy(update={"datasource": source.name})
                    if not is_prose and item.status == "active":
                        check_item(item, source, *grounds(source))
            except CalliopeError as error:
                yield item, error
            else:
                yield item, None


def _require_admin(principal: Principal, item: Item | None = None) -> None:
    if not principal.admin:
        message = "Changing the shared training needs an admin's key. Feedback on an answer proposes it to one."
        raise Forbidden("admin_only", message)
    if item and item.datasource is None and principal.datasources is not None:
        raise Forbidden("admin_only", "This item is for every datasource, and your key is for only some.")


def _text_of(item: Item) -> str:
    return " ".join(filter(None, (item.name, item.question, item.hint, item.description, item.content))).casefold()
