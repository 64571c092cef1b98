"""Looking after the training: its history, its contradictions, and the rules that corrections propose."""

from calliope.client.results import LearntIds
from calliope.client.transport import Transport, route
from calliope.core.errors import NotFound
from calliope.core.runs import Run
from calliope.core.training import Change, CheckedItem, Contradiction, Trained

# A run or a reply to feedback that proposed a rule, or the rule's id.
Proposal = Run | LearntIds | str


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

    def conflicts(self, datasource: str | None = None) -> list[Contradiction]:
        """The items that contradict each other. `retire_item` settles one."""
        return [
            Contradiction(**each)
            for each in self._transport.every("/rag/conflicts", "conflicts", datasource=datasource)
        ]

    def retire_item(self, item_id: str) -> CheckedItem:
        """Takes it out of use, even if its file is trained again."""
        return CheckedItem(**self._transport.post(route("rag", "items", item_id, "retire")))

    def confirm_rule(self, proposal: Proposal, words: str | None = None) -> CheckedItem:
        """Puts a proposed rule into use, in other words if they are given. It needs an admin's key."""
        return CheckedItem(**self._transport.send("PATCH", _route_of(proposal), status="active", content=words))

    def reword_rule(self, proposal: Proposal, words: str) -> CheckedItem:
        """Changes the words of a proposed rule, which still waits to be confirmed."""
        return CheckedItem(**self._transport.send("PATCH", _route_of(proposal), content=words))

    def reject_rule(self, proposal: Proposal) -> None:
        self._transport.call("DELETE", _route_of(proposal))


def _route_of(proposal: Proposal) -> str:
    if isinstance(proposal, str):
        return route("rag", "items", proposal)
    if proposal.proposed_rule is None:
        raise NotFound("no_rule", "No rule was proposed there.")
    return route("rag", "items", proposal.proposed_rule.id)
