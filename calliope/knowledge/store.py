"""Training items. This table is the record; Chroma only indexes it."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import sqlalchemy as sa

from calliope.core.principal import Principal
from calliope.core.training import TrainingItem
from calliope.knowledge.changes import Record, Source, TrainingChange, no_such_item
from calliope.store.database import Store
from calliope.store.schema import training_items as items
from calliope.store.schema import training_revision

_REVISION = sa.select(training_revision.c.number)


class TrainingStore(Store):
    @contextmanager
    def change(self, principal: Principal) -> Iterator[TrainingChange]:
        """Stores all that the block does to the training, or none of it."""
        with self._taking_turns() as connection:
            records = list(map(_record, connection.execute(sa.select(items).order_by(items.c.position)).mappings()))
            before = {record.item.id: _state(record) for record in records}
            yield (change := TrainingChange(records, principal))
            for record in change.records:
                if (stored := before.pop(record.item.id, None)) is None:
                    connection.execute(items.insert(), _row(record) | {"owner": principal.user})
                elif stored != _state(record):
                    connection.execute(items.update().where(items.c.id == record.item.id), _row(record))
            connection.execute(items.delete().where(items.c.id.in_(before)))

    def delete(self, **matching: str) -> int:
        """Deletes the matching items for good, and returns how many of them were not retired."""
        with self._taking_turns() as connection:
            statuses = connection.scalars(items.delete().filter_by(**matching).returning(items.c.status))
            return sum(status != "retired" for status in statuses)

    def get(self, principal: Principal, item_id: str) -> TrainingItem:
        found = self._rows(sa.select(items).where(items.c.id == item_id, _seen_by(principal)))
        if not found:
            raise no_such_item(item_id)
        return TrainingItem(**found[0])

    def page(self, principal: Principal, limit: int, offset: int, **matching: str) -> tuple[list[TrainingItem], int]:
        rows, total = self._page(_listed(**matching).where(_seen_by(principal)), limit, offset)
        return [TrainingItem(**row) for row in rows], total

    def records(self, principal: Principal, **matching: str) -> list[Record]:
        return list(map(_record, self._rows(_listed(**matching).where(_seen_by(principal)))))

    def active(self, **matching: str) -> list[TrainingItem]:
        return [TrainingItem(**row) for row in self._rows(_listed(status="active", **matching))]

    def revision(self) -> object:
        """Returns a value that differs after any change to the training."""
        return self._value(_REVISION)

    @contextmanager
    def _taking_turns(self) -> Iterator[sa.Connection]:
        """Opens a transaction that excludes all other changes, across replicas too, by locking the revision."""
        with self._engine.begin() as connection:
            connection.execute(training_revision.update().values(number=training_revision.c.number + 1))
            yield connection


def _listed(**matching: str) -> sa.Select[Any]:
    """Selects items in the order of training. Retired ones are left out, unless their status is asked for."""
    query = sa.select(items).filter_by(**matching).order_by(items.c.position, items.c.id)
    return query if "status" in matching else query.where(items.c.status != "retired")


def _seen_by(principal: Principal) -> sa.ColumnElement[bool]:
    seen = sa.true() if principal.admin else (items.c.status == "active") | (items.c.proposed_by == principal.user)
    if principal.datasources is None:
        return seen
    return seen & (items.c.datasource.is_(None) | items.c.datasource.in_(principal.datasources))


def _record(row: Mapping[Any, Any]) -> Record:
    return Record(TrainingItem(**row), {Source(**each) for each in row["sources"]}, row["proposed_by"], row["position"])


def _state(record: Record) -> object:
    """What to compare to tell whether a record has changed."""
    return record.item, frozenset(record.sources), record.proposed_by, record.position


def _row(record: Record) -> dict[str, Any]:
    sources = sorted((source.model_dump() for source in record.sources), key=str)
    return record.item.model_dump() | {
        "sources": sources,
        "proposed_by": record.proposed_by,
        "position": record.position,
    }
