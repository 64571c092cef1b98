"""Deciding on what users sent for review. It needs an admin's key."""

from typing import Any

from calliope.client.transport import Transport, route
from calliope.core.questions import Question
from calliope.core.reviews import Review
from calliope.core.training import Trained


class ReviewCalls:
    _transport: Transport

    def reviews(self) -> list[Review]:
        """What waits, latest first. With any other key than an admin's, what that user has sent."""
        return [Review(**each) for each in self._transport.every("/rag/reviews", "reviews")]

    def train_review(self, review: Review, **amendments: Any) -> Trained:
        """Trains its pair and its rule as `review` shows them. `sql=None` or `rule=None` leaves that one out."""
        # A user can reword their rule meanwhile, and only what the admin has read may be trained.
        seen = review.model_dump(include={"question", "sql", "rule", "conditions"})
        return Trained(**self._transport.send("POST", route("rag", "reviews", review.id, "train"), **seen | amendments))

    def keep_review_as_test(self, review: Review, **amendments: Any) -> Question:
        """Makes it a test question, and trains nothing. With `sql=None`, the right reply is to decline."""
        return Question(**self._transport.send("POST", route("rag", "reviews", review.id, "test"), **amendments))

    def dismiss_review(self, review: Review) -> None:
        self._transport.call("DELETE", route("rag", "reviews", review.id))
