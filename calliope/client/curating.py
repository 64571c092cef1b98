"""Looking after the training: its history, its contradictions, and the rules that corrections propose."""

from calliope.client.transport import Transport, route
from calliope.core.training import Change, CheckedItem, Trained


class CuratingCalls:
    _transport: Transport

    def changes(self, item_id: str | None = None) -> list[Change]:
        """The changes to the training, or to one item, latest first."""
        path = route("rag", "items", item_id, "changes") if item_id else "/rag/changes"
        return [Change(**each) for each in self._transport.every(path, "changes")]

    def undo(self, change: Change | str) -> Trained:
        """Puts the items back as they were before that change. `notes` tells of any that have changed since."""
        change_id = change if isinstance(change, str) else change.id
        return Trained(**self._transport.post(route("rag", "changes", change_id, "undo")))

    def erase_history(self, item_id: str) -> None:
        """Removes an item's earlier versions for good, and all of one that was deleted."""
        self._transport.call("DELETE", route("rag", "items", item_id, "changes"))

    def retire_item(self, item_id: str) -> CheckedItem:
        """Takes it out of use, even if its file is trained again."""
        return CheckedItem(**self._transport.post(route("rag", "items", item_id, "retire")))
