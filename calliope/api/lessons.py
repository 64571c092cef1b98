"""The form in which training items are sent, imported and exported."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

from pydantic import Field, model_validator

from calliope.api.fields import Body, Text
from calliope.core.training import Item, ItemStatus


class Definition(Body):
    name: str = Field(pattern=r"^[^\W\d]\w*$", max_length=63)
    sql: Text
    description: Text | None = None


class ColumnDescription(Body):
    name: Text = Field(description="`table.column`")
    description: Text


class Lesson(Body):
    datasource: str | None = None
    ddl: Text | None = None
    documentation: Text | None = None
    always: bool = Field(False, description="Put this documentation into every prompt.")
    question: Text | None = None
    sql: Text | None = None
    hint: Text | None = Field(None, description="The hint that the question is asked with.")
    definition: Definition | None = None
    relationship: Text | None = Field(None, description="A join, such as `orders.customer_id = customers.id`.")
    column: ColumnDescription | None = None
    status: ItemStatus = "active"

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.question and not self.sql:
            raise ValueError("sql: required with a question")
        if self.hint and not self.question:
            raise ValueError("question: required with a hint")
        if self.always and not self.documentation:
            raise ValueError("documentation: required with always")
        if not any(self.as_items(None)):
            raise ValueError(
                "Nothing to train on: give ddl, documentation, question and sql, definition, relationship or column"
            )
        return self

    @classmethod
    def of(cls, item: Item) -> Self:
        fields: dict[str, Any] = item.model_dump(include={"datasource", "always", "question", "hint", "status"})
        if item.kind == "definition":
            return cls(
                **fields, definition=Definition(name=str(item.name), sql=item.content, description=item.description)
            )
        if item.kind == "column":
            return cls(**fields, column=ColumnDescription(name=str(item.name), description=item.content))
        return cls.model_validate({**fields, item.kind: item.content})

    def as_items(self, default_datasource: str | None) -> Iterator[Item]:
        item = partial(
            Item, datasource=default_datasource if self.datasource is None else self.datasource, status=self.status
        )
        if self.ddl:
            yield item(kind="ddl", content=self.ddl)
        if self.documentation:
            yield item(kind="documentation", content=self.documentation, always=self.always)
        if self.sql:
            yield item(kind="sql", content=self.sql, question=self.question, hint=self.hint)
        if named := self.definition:
            yield item(kind="definition", content=named.sql, name=named.name, description=named.description)
        if self.relationship:
            yield item(kind="relationship", content=self.relationship)
        if self.column:
            yield item(kind="column", content=self.column.description, name=self.column.name)


class TrainRequest(Lesson):
    items: list[Lesson] = Field([], description="A batch: all of it is stored, or none.")

    def as_items(self, default_datasource: str | None) -> Iterator[Item]:
        yield from super().as_items(default_datasource)
        for lesson in self.items:
            yield from lesson.as_items(self.datasource)
