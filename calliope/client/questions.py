"""The question set that `calliope-agents eval` asks. It needs an admin's key."""

from pathlib import Path

from calliope.client.transport import StrPath, Transport, route
from calliope.core.questions import Question


class QuestionCalls:
    _transport: Transport

    def keep_question(
        self, question: str, sql: str | None, *, datasource: str | None = None, hint: str | None = None
    ) -> Question:
        """Keeps a test question, without training it. With `sql=None`, the right reply is to decline."""
        body = {"question": question, "sql": sql, "datasource": datasource, "hint": hint}
        return Question(**self._transport.call("POST", "/rag/questions", json=body))

    def questions(self, datasource: str | None = None) -> list[Question]:
        """The test questions, and then the confirmed answers."""
        return [
            Question(**each) for each in self._transport.every("/rag/questions", "questions", datasource=datasource)
        ]

    def delete_question(self, question_id: str) -> None:
        self._transport.call("DELETE", route("rag", "questions", question_id))

    def export_questions(self, path: StrPath, *, datasource: str | None = None) -> Path:
        """Writes those with no `problem` as JSON Lines."""
        return self._transport.save("/rag/questions/export", path, datasource=datasource)
