"""Looking after the training: its history, and the items that contradict each other."""

from calliope.api.current import principal, services
from calliope.api.routes import Deleted, Routes
from calliope.core.fields import Page
from calliope.core.training import Change, Contradiction, Trained

blueprint = Routes("curating", __name__, tag="Training")


class ConflictFilter(Page):
    datasource: str | None = None


@blueprint.get("/rag/conflicts", waits=True)
def list_conflicts(query: ConflictFilter) -> tuple[list[Contradiction], int]:
    """List the items that contradict each other"""
    return query.of(services().conflicts.find(principal(), query.datasource))


@blueprint.get("/rag/changes")
def list_changes(query: Page) -> tuple[list[Change], int]:
    """List the changes to the training, latest first"""
    return services().training_history.changes(principal(), query.limit, query.offset)


@blueprint.post("/rag/changes/<change_id>/undo", waits=True)
def undo(change_id: str) -> Trained:
    """Put the items back as they were before a change"""
    return services().training_history.undo(principal(), change_id)


@blueprint.get("/rag/items/<item_id>/changes")
def list_item_changes(item_id: str, query: Page) -> tuple[list[Change], int]:
    """List the changes to one item, even a deleted one, latest first"""
    return services().training_history.changes(principal(), query.limit, query.offset, item_id)


@blueprint.delete("/rag/items/<item_id>/changes")
def erase_item_changes(item_id: str) -> Deleted:
    """Erase an item's history, which cannot be undone"""
    services().training_history.erase(principal(), item_id)
    return Deleted()
