"""What users sent for review, and an admin's decision on each."""

from calliope.api.current import principal, services
from calliope.api.routes import Deleted, Routes
from calliope.core.fields import Page
from calliope.core.questions import Question
from calliope.core.reviews import Review
from calliope.core.training import Trained
from calliope.knowledge.reviews import Amendments, TrainingAmendments

blueprint = Routes("reviews", __name__, tag="Training")


@blueprint.get("/rag/reviews")
def list_reviews(query: Page) -> tuple[list[Review], int]:
    """List what waits for review, latest first; for a user who is no admin, their own"""
    return query.of(services().reviews.listed(principal()))


@blueprint.post("/rag/reviews/<review_id>/train", waits=True)
def train(review_id: str, body: TrainingAmendments) -> Trained:
    """Train its question and SQL, and its rule"""
    return services().reviews.train(principal(), review_id, body)


@blueprint.post("/rag/reviews/<review_id>/test", waits=True)
def keep_as_test(review_id: str, body: Amendments) -> Question:
    """Keep its question and SQL as a test question, without training them"""
    return services().reviews.keep_as_test(principal(), review_id, body)


@blueprint.delete("/rag/reviews/<review_id>")
def dismiss(review_id: str) -> Deleted:
    """Dismiss it, with the pair and the rule that it proposes"""
    services().reviews.dismiss(principal(), review_id)
    return Deleted()
