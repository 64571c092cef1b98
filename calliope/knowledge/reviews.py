"""Lists what users sent for review, and turns each into training or a test question, or dismisses it.

A proposed pair or rule is a pending training item, and is read from there. So whoever settles it elsewhere settles
it here too, and one that came with no feedback is listed all the same.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from calliope.core.errors import InvalidInput, NotFound
from calliope.core.fields import Body, Text
from calliope.core.principal import Principal
from calliope.core.questions import Question
from calliope.core.reviews import Review, ReviewDecision, Sent
from calliope.core.training import Trained, TrainingItem
from calliope.knowledge.changes import IncomingItem, Record, TrainingChange
from calliope.knowledge.kinds import checked_changes
from calliope.knowledge.questions import NewQuestion, Questions
from calliope.knowledge.rules.held import is_rule
from calliope.knowledge.store import TrainingStore
from calliope.knowledge.training import Training, require_admin
from calliope.store.reviews import ReviewStore


class Amendments(Body):
    """What is left out is taken as it was sent."""

    question: Text | None = None
    sql: Text | None = Field(None, description="Null trains no pair. In a test, it means that the reply must decline.")
    datasource: str | None = None


class TrainingAmendments(Amendments):
    rule: Text | None = Field(None, description="Null trains no rule.")
    conditions: list[Text] = Field([], description="What the proposed rule is to hold queries to.")
    replace: bool = Field(True, description="With false, it is refused if an item would be replaced.")


@dataclass(frozen=True)
class _Waiting:
    review: Review
    run_id: str | None
    pair: Record | None
    rule: Record | None


@dataclass(frozen=True)
class Reviews:
    _training: Training
    _items: TrainingStore
    _questions: Questions
    _store: ReviewStore

    def send(self, principal: Principal, run_id: str, sent: Sent | None, item_ids: list[str]) -> str:
        """Takes the place of earlier feedback on that run, even if nothing is `sent`. `item_ids` are left pending."""
        return self._store.add(principal, run_id, sent, item_ids)

    def withdraw(self, principal: Principal, review_id: str) -> None:
        self._store.withdraw(principal, review_id)

    def state(self, principal: Principal, review_id: str) -> ReviewDecision | Literal["waiting"] | None:
        """Of the principal's own. None if its items were settled elsewhere."""
        if decision := self._store.decision(principal, review_id):
            return decision
        return "waiting" if any(each.review.id == review_id for each in self._waiting(principal)) else None

    def listed(self, principal: Principal) -> list[Review]:
        """The latest first. A user who is no admin gets only their own."""
        found = (each.review for each in self._waiting(principal))
        return sorted(found, key=lambda each: each.created_at, reverse=True)

    def train(self, principal: Principal, review_id: str, amendments: TrainingAmendments) -> Trained:
        """Puts its pair and its rule into use, in one change."""
        waiting = self._find(principal, review_id)
        review = _amended(waiting.review, amendments)
        # The rule comes first, as the pair must not count as older than its own rule.
        wanted = [(waiting.rule, _rule_of(review, waiting.rule)), (waiting.pair, _pair_of(review))]
        parts = [(pending, item and self._training.checked(principal, item)) for pending, item in wanted]
        if not (items := [item for _, item in parts if item]):
            raise InvalidInput("nothing_to_train", "There is nothing to train yet. Give the right SQL, or a rule.")
        with self._training.change(principal, "confirm", items, replace=amendments.replace) as change:
            ids = [stored.id for pending, item in parts if (stored := _settle(change, pending, item))]
        self._close(waiting, "trained")
        return Trained(ids=ids, removed=change.removed, change_id=change.logged_id)

    def keep_as_test(self, principal: Principal, review_id: str, amendments: Amendments) -> Question:
        """Trains nothing. A rule that it proposes goes on waiting, by itself."""
        waiting = self._find(principal, review_id)
        review = _amended(waiting.review, amendments)
        if not review.question:
            raise InvalidInput("invalid_request", "question: a test needs one.")
        if not review.sql and "sql" not in amendments.model_fields_set:
            raise InvalidInput("invalid_request", "sql: a test needs the right query.")
        new = NewQuestion(question=review.question, sql=review.sql, datasource=review.datasource, hint=review.hint)
        question = self._questions.keep(principal, new)
        self._drop(principal, waiting.pair)
        self._close(waiting, "test_question")
        return question

    def dismiss(self, principal: Principal, review_id: str) -> None:
        waiting = self._find(principal, review_id)
        self._drop(principal, waiting.pair, waiting.rule)
        self._close(waiting, "dismissed")

    def _waiting(self, principal: Principal) -> Iterator[_Waiting]:
        pending = {record.item.id: record for record in self._items.records(principal, status="pending")}
        alone = {key: each for key, each in pending.items() if _is_proposal(each)}
        for each in self._store.undecided():
            own = [pending[key] for key in each.item_ids if key in pending]
            if _may_see(principal, each.owner, each.sent) and (own or not each.item_ids):
                alone = {key: record for key, record in alone.items() if key not in each.item_ids}
                about = {"id": each.id, "user": each.owner, "created_at": each.created_at}
                yield _with_items(Review(**dict(each.sent) | about, may_decide=principal.admin), each.run_id, own)
        for key, origin in self._items.origins(alone).items():
            about = {"id": key, "user": origin.user, "created_at": origin.created_at, "kind": "proposed"}
            review = Review.model_validate(about | {"may_decide": principal.admin})
            yield _with_items(review, None, [alone[key]])

    def _find(self, principal: Principal, review_id: str) -> _Waiting:
        for waiting in self._waiting(principal):
            if waiting.review.id == review_id:
                require_admin(principal, waiting.rule.item if waiting.rule else None)
                return waiting
        raise NotFound("review_not_found", "This does not wait for review. It may have been decided, or taken back.")

    def _drop(self, principal: Principal, *pending: Record | None) -> None:
        with self._training.change(principal, "delete") as change:
            for record in pending:
                _settle(change, record, None)

    def _close(self, waiting: _Waiting, decision: ReviewDecision) -> None:
        if waiting.run_id:
            self._store.decide(waiting.run_id, decision)


def _may_see(principal: Principal, owner: str, sent: Sent) -> bool:
    """An answer that names no datasource may have read any."""
    is_in_reach = principal.may_use(sent.datasource) if sent.datasource else principal.datasources is None
    return owner == principal.user or (principal.admin and is_in_reach)


def _is_proposal(record: Record) -> bool:
    """A pending pair that nobody proposed is shared training that an admin has set aside."""
    return is_rule(record.item) or bool(record.proposed_by)


def _with_items(review: Review, run_id: str | None, records: list[Record]) -> _Waiting:
    """Takes the pair and the rule as they are now, since either may have been edited."""
    by_kind = {record.item.kind: record for record in records}
    pair, rule = by_kind.get("sql"), by_kind.get("documentation")
    if rule:
        review.rule, review.conditions = rule.item.content, rule.item.details.get("conditions", [])
        review.datasource = review.datasource or rule.item.datasource
    if pair and not pair.item.disputed:
        review = review.model_copy(update=pair.item.model_dump(include={"datasource", "question", "hint"}))
        review.sql = pair.item.content
    return _Waiting(review, run_id, pair, rule)


def _amended(review: Review, amendments: Amendments) -> Review:
    return review.model_copy(update=amendments.model_dump(exclude_unset=True, exclude={"replace"}))


def _pair_of(review: Review) -> TrainingItem | None:
    if not review.sql:
        return None
    if not review.question:
        raise InvalidInput("invalid_request", "question: the SQL needs the question that it answers.")
    return TrainingItem(kind="sql", content=review.sql, **review.model_dump(include={"datasource", "question", "hint"}))


def _rule_of(review: Review, proposed: Record | None) -> TrainingItem | None:
    if not review.rule:
        return None
    rule = TrainingItem(kind="documentation", datasource=review.datasource, content=review.rule)
    rule.details = proposed.item.details if proposed else {}
    return rule.model_copy(update=checked_changes(rule, {"details": {"conditions": review.conditions or None}}))


def _settle(change: TrainingChange, pending: Record | None, wanted: TrainingItem | None) -> TrainingItem | None:
    """Stores what is wanted in the place of what is pending. A shared pair that was set aside is never deleted."""
    if pending and _is_proposal(pending):
        if wanted and wanted.fingerprint == pending.item.fingerprint:
            return change.edit(pending.item.id, {"status": "active"})
        change.delete(pending.item.id)
    return change.train([IncomingItem(**wanted.model_dump(exclude={"id", "always"}))])[0] if wanted else None
