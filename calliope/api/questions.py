"""The question set that `eval` asks."""

from flask import Response

from calliope.api.current import principal, services
from calliope.api.routes import Deleted, Routes
from calliope.core.fields import Page, Query
from calliope.core.questions import Question
from calliope.knowledge.questions import NewQuestion

blueprint = Routes("questions", __name__, tag="Training")


class SetFilter(Query):
    datasource: str | None = None


class QuestionFilter(Page, SetFilter):
    pass


@blueprint.post("/rag/questions", waits=True, example={"question": "How many?", "sql": "SELECT COUNT(*) FROM orders"})
def keep_question(body: NewQuestion) -> Question:
    """Keep a test question, without training it"""
    return services().questions.keep(principal(), body)


@blueprint.get("/rag/questions")
def list_questions(query: QuestionFilter) -> tuple[list[Question], int]:
    """List the test questions and the confirmed answers"""
    return query.of(services().questions.listed(principal(), query.datasource))


@blueprint.get("/rag/questions/export")
def export_questions(query: SetFilter) -> Response:
    """Get them as JSON Lines, for `eval`"""
    usable = (each for each in services().questions.listed(principal(), query.datasource) if not each.problem)
    lines = (each.model_dump_json(exclude={"origin"}, exclude_defaults=True) for each in usable)
    return Response("".join(f"{line}\n" for line in lines), mimetype="application/jsonl")


@blueprint.delete("/rag/questions/<question_id>")
def delete_question(question_id: str) -> Deleted:
    """Delete a test question"""
    services().questions.delete(principal(), question_id)
    return Deleted()
