"""The log of changes to the training: a row for each item that a change touched, with its version before and after."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from calliope.core.principal import Principal
from calliope.core.training import Change, ChangedItem, TrainingItem
from calliope.knowledge.changes import Record, Source, TrainingChange
from calliope.store.database import Store
from calliope.store.schema import now
from calliope.store.schema import training_changes as log

LISTED_ITEMS = 20


@dataclass(frozen=True)
class Versions:
    """One item on both sides of a change. None where it did not exist."""

    item_id: str
    before: Record | None
    after: Record | None


def write_log(connection: sa.Connection, who: Principal, change: TrainingChange, touched: Sequence[Versions]) -> None:
    about: dict[str, Any] = {"change_id": change.id, "action": change.action, "run_id": change.run_id}
    about |= {"owner": who.user, "created_at": now(), "proposed_by": None if who.admin else who.user}
    rows = [
        about | {"item_id": each.item_id} | _side("before", each.before) | _side("after", each.after)
        for each in touched
    ]
    connection.execute(log.insert(), rows)


def erase_log(connection: sa.Connection, datasource: str | None) -> None:
    """Erases what the log holds of one datasource, or with None, of all."""
    held = (log.c.datasource_before == datasource) | (log.c.datasource_after == datasource)
    connection.execute(log.delete().where(sa.true() if datasource is None else held))


class ChangeLog(Store):
    def page(self, principal: Principal, limit: int, offset: int, item_id: str | None) -> tuple[list[Change], int]:
        """The changes, latest first. With an item, those that touched it, and only what they did to it."""
        wanted = _seen_by(principal) & (sa.true() if item_id is None else log.c.item_id == item_id)
        listed = sa.select(log.c.change_id).where(wanted).group_by(log.c.change_id)
        found, total = self._page(listed.order_by(sa.func.max(log.c.id).desc()), limit, offset)
        rows: dict[str, list[sa.RowMapping]] = {each["change_id"]: [] for each in found}
        for row in self._rows(sa.select(log).where(wanted, log.c.change_id.in_(rows)).order_by(log.c.id)):
            rows[row["change_id"]].append(row)
        return [_change(each, principal) for each in rows.values() if each], total

    def touched_by(self, principal: Principal, change_id: str) -> list[Versions]:
        query = sa.select(log).where(log.c.change_id == change_id, _seen_by(principal)).order_by(log.c.id)
        return list(map(_versions, self._rows(query)))

    def erase(self, principal: Principal, item_id: str) -> None:
        self._write(log.delete().where(log.c.item_id == item_id, _seen_by(principal)))


def _seen_by(principal: Principal) -> sa.ColumnElement[bool]:
    """An earlier version is like a retired item: a user who is no admin sees only those of their own proposals."""
    seen = sa.true() if principal.admin else log.c.proposed_by == principal.user
    if principal.datasources is not None:
        for name in (log.c.datasource_before, log.c.datasource_after):
            seen &= name.is_(None) | name.in_(principal.datasources)
    return seen


def _side(side: str, record: Record | None) -> dict[str, Any]:
    return {side: record and record.as_row(), f"datasource_{side}": record and record.item.datasource}


def _versions(row: Mapping[Any, Any]) -> Versions:
    return Versions(row["item_id"], *(row[side] and Record.of_row(row[side]) for side in ("before", "after")))


def _change(rows: Sequence[sa.RowMapping], principal: Principal) -> Change:
    touched, first = list(map(_versions, rows)), rows[0]
    files = {source.file for each in touched for source in _sources_behind(each, first["action"]) if source.file}
    return Change(
        id=first["change_id"],
        action=first["action"],
        user=first["owner"],
        created_at=first["created_at"],
        run_id=first["run_id"],
        files=sorted(files) if principal.admin else [],
        item_count=len(touched),
        items=[
            ChangedItem(id=each.item_id, before=_item(each.before), after=_item(each.after))
            for each in touched[:LISTED_ITEMS]
        ],
    )


def _sources_behind(versions: Versions, action: str) -> set[Source]:
    """The sources whose training did this: those that came or went, or else those that hold the new version."""
    if action not in ("train", "forget"):
        return set()
    before, after = (each.sources if each else set() for each in (versions.before, versions.after))
    is_new_version = versions.after is not None and versions.after.item.status != "retired"
    return (after - before or before - after or after) if is_new_version else before - after


def _item(record: Record | None) -> TrainingItem | None:
    return record.item if record else None
