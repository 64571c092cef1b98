"""What is stored of a pinned answer: all that it takes to work it out again, and none of its figures."""

from typing import Any

from pydantic import BaseModel

from calliope.charts import Drawing


class Query(BaseModel):
    sql: str  # as it was written, so it follows the definitions that it names
    datasource: str
    params: dict[str, Any] | None = None


class Recipe(BaseModel):
    question: str
    query: Query
    drawing: Drawing | None = None
