"""The question set that `eval` asks, as the API shows it."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from calliope.core.table import OR_NEWER


class Question(BaseModel):
    id: str = Field(description="The same for the same words, hint and datasource.")
    datasource: str
    question: str
    hint: str | None = None
    sql: str | None = Field(description="The gold query. Null: the right reply is to decline.")
    origin: Annotated[Literal["test", "confirmed"], OR_NEWER] = Field(
        "test", description="`test`: kept without being trained. `confirmed`: a pair that a person trained."
    )
    problem: str | None = Field(None, description="Why it cannot judge an answer. Such a question is not exported.")
