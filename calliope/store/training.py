"""Training items. This table is the record; Chroma only indexes it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from calliope.core.errors import Conflict, NotFound
from calliope.core.principal import Principal
from calliope.core.training import Item
from calliope.store.database import read_page
from calliope.store.schema import training_items as items
from calliope.store.schema import training_revision

_REVISION = sa.select(training_revision.c.number)


class TrainingStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def add(self, principal: Principal, added: Iterable[Item]) -> list[str]:
        """Stores all of the items or none. One that is already there is updated, and keeps its id."""
        ids = []
        with self._changing() as connection:
            for item in added:
                values = item.model_dump(exclude={"id"}) | {"fingerprint": _fingerprint(principal, item)}
                # Training a file again must not undo what someone has set since.
                kept = {"status": items.c.status, "always": item.always or items.c.always}
                update = items.update().where(items.c.fingerprint == values["fingerprint"]).values(values | kept)
                known_id = connection.execute(update.returning(items.c.id)).scalar()
                if known_id is None:
                    connection.execute(items.insert(), {"id": item.id, "owner": principal.user, **values})
                ids.append(known_id or item.id)
        return ids

    def get(self, principal: Principal, item_id: str) -> Item:
        found = self._select(sa.select(items).where(items.c.id == item_id, _seen_by(principal)))
        if not found:
            raise NotFound("item_not_found", f"id: there is no training item {item_id!r}.")
        return found[0]

    def replace(self, item: Item) -> None:
        update = items.update().where(items.c.id == item.id).values(fingerprint=item.fingerprint, **item.model_dump())
        try:
            with self._changing() as connection:
                connection.execute(update)
        except sa.exc.IntegrityError:
            raise Conflict("item_exists", "The change would repeat another item. Delete one of the two.") from None

    def delete(self, **matching: str) -> int:
        with self._changing() as connection:
            return connection.execute(items.delete().filter_by(**matching)).rowcount

    def page(self, principal: Principal, limit: int, offset: int, **matching: str) -> tuple[list[Item], int]:
        rows, total = read_page(self._engine, self._oldest_first(**matching).where(_seen_by(principal)), limit, offset)
        return [Item(**row) for row in rows], total

    def all(self, principal: Principal, **matching: str) -> list[Item]:
        return self._select(self._oldest_first(**matching).where(_seen_by(principal)))

    def active(self, **matching: str) -> list[Item]:
        return self._select(self._oldest_first(status="active", **matching))

    def revision(self) -> object:
        """Differs after any change."""
        with self._engine.connect() as connection:
            return connection.scalar(_REVISION)

    @contextmanager
    def _changing(self) -> Iterator[sa.Connection]:
        """The count's lock makes changes take turns, across replicas too: else two could both find an item new."""
        with self._engine.begin() as connection:
            connection.execute(training_revision.update().values(number=training_revision.c.number + 1))
            yield connection

    @staticmethod
    def _oldest_first(**matching: str) -> sa.Select[Any]:
        return sa.select(items).filter_by(**matching).order_by(items.c.created_at, items.c.id)

    def _select(self, query: sa.Select[Any]) -> list[Item]:
        with self._engine.connect() as connection:
            return [Item(**row) for row in connection.execute(query).mappings()]


def _seen_by(principal: Principal) -> sa.ColumnElement[bool]:
    seen = sa.true() if principal.admin else (items.c.status == "active") | (items.c.owner == principal.user)
    if principal.datasources is None:
        return seen
    return seen & (items.c.datasource.is_(None) | items.c.datasource.in_(principal.datasources))


def _fingerprint(principal: Principal, item: Item) -> str:
    """What waits for an admin is its author's alone, even if someone else has proposed the same."""
    return item.fingerprint if principal.admin else f"{item.fingerprint} {principal.user}"
