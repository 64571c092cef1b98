"""Makes a pending item of a rule, for a person to confirm."""

from calliope.core.principal import Principal
from calliope.core.training import ProposedRule
from calliope.knowledge.changes import IncomingItem, TrainingChange


def rule_item(text: str, datasource: str | None, tables: list[str], conditions: list[str]) -> IncomingItem:
    details = {"tables": tables} | ({"conditions": conditions} if conditions else {})
    return IncomingItem(kind="documentation", datasource=datasource, content=text, status="pending", details=details)


def propose(change: TrainingChange, principal: Principal, rule: IncomingItem) -> ProposedRule | None:
    """Stores the proposal, unless this user's is waiting already. None if the rule is in use already."""
    proposer, conditions = None if principal.admin else principal.user, set(rule.details.get("conditions", ()))
    known = [
        record.item
        for record in change.records
        if (record.item.kind, record.item.datasource) == (rule.kind, rule.datasource)
        and (record.item.status == "active" or (record.item.status == "pending" and record.proposed_by == proposer))
        and (
            record.item.content == rule.content or set() < conditions <= set(record.item.details.get("conditions", ()))
        )
    ]
    if any(item.status == "active" for item in known):
        return None
    (item,) = known[:1] or change.train([rule])
    held_to = item.details.get("conditions", [])
    return ProposedRule(id=item.id, text=item.content, conditions=held_to, needs_review=not principal.admin)
