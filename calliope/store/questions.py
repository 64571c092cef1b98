"""Test questions. They are kept apart from the training, so that no model is ever shown one."""

import sqlalchemy as sa

from calliope.core.principal import Principal
from calliope.core.questions import Question
from calliope.store.database import Store
from calliope.store.schema import test_questions


class QuestionStore(Store):
    def put(self, principal: Principal, question: Question) -> None:
        values = question.model_dump(exclude={"origin", "problem"})
        self._write(self._upsert(test_questions, **values, owner=principal.user))

    def seen_by(self, principal: Principal) -> list[Question]:
        rows = self._rows(sa.select(test_questions).order_by(test_questions.c.created_at, test_questions.c.id))
        return [Question(**row) for row in rows if principal.may_use(row["datasource"])]

    def delete(self, question_id: str) -> None:
        self._write(test_questions.delete().filter_by(id=question_id))
