"""Shows how the training came to be as it is, and takes a change back."""

from collections.abc import Sequence
from dataclasses import dataclass

from calliope.core.errors import Conflict, NotFound
from calliope.core.notice import Notice
from calliope.core.principal import Principal
from calliope.core.training import Change, Trained, TrainingItem
from calliope.knowledge.change_log import ChangeLog, Versions
from calliope.knowledge.changes import Record, TrainingChange
from calliope.knowledge.subjects import subject_of
from calliope.knowledge.training import Training, require_admin


@dataclass(frozen=True)
class TrainingHistory:
    _training: Training
    _log: ChangeLog

    def changes(
        self, principal: Principal, limit: int, offset: int, item_id: str | None = None
    ) -> tuple[list[Change], int]:
        changes, total = self._log.page(principal, limit, offset, item_id)
        if item_id is not None and not total:
            self._training.get(principal, item_id)
        return changes, total

    def erase(self, principal: Principal, item_id: str) -> None:
        """Removes an item's earlier versions for good, and all of one that was deleted."""
        latest, _ = self.changes(principal, 1, 0, item_id)
        for item in [each.after or each.before for change in latest for each in change.items] or [None]:
            require_admin(principal, item)
        self._log.erase(principal, item_id)

    def undo(self, principal: Principal, change_id: str, *, own_proposal: bool = False) -> Trained:
        """Puts the items back as they were before a change. What has changed again since is left, and told.

        With `own_proposal` it needs no admin: any other user sees only the changes that they proposed.
        """
        if not (touched := self._log.touched_by(principal, change_id)):
            raise NotFound("change_not_found", f"id: there is no change {change_id!r}.")
        for each in touched if principal.admin or not own_proposal else ():
            for item in _items(each):
                require_admin(principal, item)
        earlier = [each.before.item for each in touched if each.before]
        with self._training.change(principal, "undo", earlier) as change:
            overtaken = _overtaken(change, touched)
            if len(overtaken) == len(touched):
                message = "This was undone already, or its items have changed since. Undo the later change first."
                raise Conflict("changed_since", message)
            undone = [each for each in touched if each.item_id not in overtaken]
            change.put_back({each.item_id: each.before for each in undone})
        left = dict.fromkeys(_items(each)[-1].label for each in overtaken.values())
        return Trained(
            ids=[each.item_id for each in undone if each.before],
            notes=[
                Notice(code="changed_since", message=f"Left as it is, as it changed since: {each}") for each in left
            ],
            change_id=change.logged_id,
        )


def _overtaken(change: TrainingChange, touched: Sequence[Versions]) -> dict[str, Versions]:
    """Those on whose subject a later change has had its say, by id. Half of a replacement must not be undone."""
    current = {record.item.id: record for record in change.records}
    own = {each.item_id for each in touched}
    others: dict[object, list[Record]] = {}
    for record in current.values():
        if record.item.status == "active" and record.item.id not in own:
            others.setdefault(_subject(record.item), []).append(record)

    def has_a_new_rival(earlier: Record | None) -> bool:
        if earlier is None or earlier.item.status != "active":
            return False
        return any(each.is_rival_of(earlier) for each in others.get(_subject(earlier.item), ()))

    moved = (
        each
        for each in touched
        if _meaning(current.get(each.item_id)) != _meaning(each.after) or has_a_new_rival(each.before)
    )
    subjects = {_subject(item) for each in moved for item in _items(each)}
    return {each.item_id: each for each in touched if not subjects.isdisjoint(map(_subject, _items(each)))}


def _meaning(record: Record | None) -> object:
    return record and record.meaning


def _subject(item: TrainingItem) -> object:
    return item.datasource, subject_of(item)


def _items(versions: Versions) -> list[TrainingItem]:
    return [each.item for each in (versions.before, versions.after) if each]
