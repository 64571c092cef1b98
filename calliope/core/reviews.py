"""What users send to the admins for review, as the API shows it."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import BaseModel, Field

from calliope.core.table import OR_NEWER

ReviewDecision = Literal["trained", "test_question", "dismissed"]


class Sent(BaseModel):
    """All that an admin learns of a conversation. It holds no result, and no other turn."""

    kind: Annotated[Literal["right", "wrong", "corrected", "proposed"], OR_NEWER] = Field(
        description="What the user said of the answer. `proposed` is a rule or a pair that comes with no answer."
    )
    datasource: str | None = None
    question: str | None = None
    hint: str | None = None
    answered_with: str | None = Field(None, description="The SQL or Python of an answer that was wrong.")
    sql: str | None = Field(None, description="The query that the user holds to be right.")
    code: str | None = Field(None, description="The Python that the user holds to be right.")
    comment: str | None = None


class Review(Sent):
    id: str
    user: str
    created_at: datetime
    rule: str | None = Field(None, description="The rule that it proposes.")
    conditions: list[str] = Field([], description="What that rule would hold queries to.")
    may_decide: bool = Field(description="Whether the caller is an admin.")
