"""What users have sent for review. Of several pieces of feedback on one answer, the last counts."""

from datetime import datetime

import sqlalchemy as sa
from pydantic import BaseModel

from calliope.core.ids import new_id
from calliope.core.principal import Principal
from calliope.core.reviews import ReviewDecision, Sent
from calliope.store.database import Store
from calliope.store.schema import reviews


class Submission(BaseModel):
    id: str
    owner: str
    created_at: datetime
    run_id: str
    sent: Sent
    item_ids: list[str]


class ReviewStore(Store):
    def add(self, principal: Principal, run_id: str, sent: Sent | None, item_ids: list[str]) -> str:
        row = {"id": new_id(), "owner": principal.user, "run_id": run_id, "item_ids": item_ids}
        content = {"sent": sent.model_dump()} if sent else {"sent": {}, "decision": "trained"}
        self._write(reviews.insert().values(row | content))
        return str(row["id"])

    def undecided(self) -> list[Submission]:
        later = reviews.alias()
        is_overtaken = sa.exists().where(later.c.run_id == reviews.c.run_id, later.c.created_at > reviews.c.created_at)
        query = sa.select(reviews).where(reviews.c.decision.is_(None), ~is_overtaken)
        return [Submission(**row) for row in self._rows(query)]

    def decision(self, principal: Principal, review_id: str) -> ReviewDecision | None:
        found: ReviewDecision | None = self._value(
            sa.select(reviews.c.decision).filter_by(id=review_id, owner=principal.user)
        )
        return found

    def decide(self, run_id: str, decision: ReviewDecision) -> None:
        """Closes all feedback on that run, and forgets what it said."""
        self._write(reviews.update().filter_by(run_id=run_id, decision=None).values(decision=decision, sent={}))

    def withdraw(self, principal: Principal, review_id: str) -> None:
        self._write(reviews.delete().filter_by(id=review_id, owner=principal.user))
