"""A team's question set for `eval`: its test questions, and the answers that people have confirmed."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import Field

from calliope.core.errors import Forbidden, InvalidInput, NotFound
from calliope.core.fields import Body, Text
from calliope.core.principal import Principal
from calliope.core.questions import Question
from calliope.core.training import TrainingItem, phrase
from calliope.knowledge.recall import why_only_an_example
from calliope.knowledge.retrieval import Retriever
from calliope.knowledge.training import Training
from calliope.sql.catalog import Datasources
from calliope.store.questions import QuestionStore

NOT_LASTING = (
    "Its query has parameters, or fixed dates for a period that moves, so it is not right on every day. "
    "Name the period in the question, or reckon it from today in the query."
)
OVERRULED = "Its query breaks a rule that was confirmed later."


class NewQuestion(Body):
    question: Text
    sql: Text | None = Field(description="The gold query. Null: the right reply is to decline.")
    datasource: str | None = None
    hint: Text | None = None


@dataclass(frozen=True)
class Questions:
    """Only an admin reaches them."""

    _datasources: Datasources
    _retriever: Retriever
    _training: Training
    _store: QuestionStore

    def keep(self, principal: Principal, new: NewQuestion) -> Question:
        """Stores a test question, in place of any with the same words and hint. Its query is checked, and not run."""
        _require_admin(principal)
        source = self._datasources.seen_by(principal).get(new.datasource)
        if new.sql:
            pair = TrainingItem(kind="sql", datasource=source.name, question=new.question, content=new.sql)
            if why_only_an_example(self._training.checked(principal, pair), source.dialect):
                raise InvalidInput("invalid_request", f"sql: {NOT_LASTING}")
        question = _question(source.name, new.question, new.hint, new.sql)
        self._store.put(principal, question)
        return question

    def listed(self, principal: Principal, datasource: str | None) -> list[Question]:
        """Test questions first. One stands in for a confirmed answer to the same question."""
        _require_admin(principal)
        if datasource is not None:
            self._datasources.seen_by(principal).get(datasource)
        kept = {each.id: each for each in self._store.seen_by(principal) if datasource in (each.datasource, None)}
        for each in kept.values():
            if each.datasource not in self._datasources:
                each.problem = "Its datasource is no longer configured."
        return [*kept.values(), *(each for each in self._confirmed(principal, datasource) if each.id not in kept)]

    def delete(self, principal: Principal, question_id: str) -> None:
        _require_admin(principal)
        if all(each.id != question_id for each in self._store.seen_by(principal)):
            message = f"There is no test question {question_id!r}. A confirmed answer goes with its training item."
            raise NotFound("question_not_found", message)
        self._store.delete(question_id)

    def _confirmed(self, principal: Principal, datasource: str | None) -> Iterator[Question]:
        """A saved query that only a file holds has a title for a question, and nobody has vouched for it."""
        for record in self._training.exported(principal, datasource):
            item, only_in_files = record.item, record.sources and all(each.file for each in record.sources)
            if item.question and item.datasource and item.status == "active" and not only_in_files:
                question = _question(item.datasource, item.question, item.hint, item.content)
                yield question.model_copy(update={"origin": "confirmed", "problem": self._problem_with(item)})

    def _problem_with(self, item: TrainingItem) -> str | None:
        """A query that no longer runs is not left out: `eval` must fail on it, and not quietly ask less."""
        source = self._datasources.get(item.datasource)
        if why_only_an_example(item, source.dialect):
            return NOT_LASTING
        return OVERRULED if self._retriever.habits(source.name).overrule(item) else None


def _question(datasource: str, question: str, hint: str | None, sql: str | None) -> Question:
    digest = hashlib.sha256(ascii((datasource, phrase(question), phrase(hint or ""))).encode()).hexdigest()
    return Question(id=digest[:16], datasource=datasource, question=question, hint=hint, sql=sql)


def _require_admin(principal: Principal) -> None:
    if not principal.admin:
        raise Forbidden("admin_only", "The question set needs an admin's key.")
