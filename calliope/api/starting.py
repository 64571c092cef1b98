"""What helps with a new datasource: questions to start with, and drafts of missing descriptions."""

from pydantic import BaseModel, Field

from calliope.agents.drafting import Draft
from calliope.api.current import principal, services
from calliope.api.routes import Routes
from calliope.core.fields import Body, Text

blueprint = Routes("starting", __name__, tag="SQL")


class StarterQuestions(BaseModel):
    questions: list[str]


class DraftRequest(Body):
    table: Text


class ReviewRequest(Body):
    confirm: list[str] = Field([], description="The ids of drafts to put into use.")
    edit: dict[str, Text] = Field({}, description="By a draft's id, the description to use in its place.")
    reject: list[str] = Field([], description="The ids of drafts to delete.")


class WaitingDrafts(BaseModel):
    drafts: list[Draft]


@blueprint.get("/sql/datasources/<name>/questions", waits=True)
def starter_questions(name: str) -> StarterQuestions:
    """Suggest questions that a datasource can answer, with no model"""
    return StarterQuestions(questions=services().starters.questions(principal(), name))


@blueprint.get("/sql/datasources/<name>/drafts", waits=True)
def list_drafts(name: str) -> WaitingDrafts:
    """List the drafts of descriptions that wait for review"""
    return WaitingDrafts(drafts=services().drafts.waiting(principal(), name))


@blueprint.post("/sql/datasources/<name>/drafts", waits=True, example={"table": "customers"})
def write_drafts(name: str, body: DraftRequest) -> WaitingDrafts:
    """Have the model draft the descriptions that one table lacks"""
    return WaitingDrafts(drafts=services().drafts.write(principal(), name, body.table))


@blueprint.post("/sql/datasources/<name>/drafts/review", waits=True)
def review_drafts(name: str, body: ReviewRequest) -> WaitingDrafts:
    """Confirm, edit or reject drafts, and list those that still wait"""
    return WaitingDrafts(drafts=services().drafts.review(principal(), name, body.confirm, body.edit, body.reject))
