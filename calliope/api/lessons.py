"""The form in which training items are sent, imported and exported."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

from pydantic import Field, model_validator

from calliope.api.fields import Body, Text
from calliope.core.training import FLAGS, TYPED, Item, ListedStatus, Source, TaughtItem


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
    status: ListedStatus = "active"
    disputed: bool = Field(False, description="It is pending because its answer was marked wrong.")
    source: Text | None = Field(None, description="The file that it is from. What else that file held is removed.")
    held_by: list[Source] = Field([], description="In an export: what holds it, in place of the export's own file.")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.question or self.hint) and not self.sql:
            raise ValueError("sql: required with a question or a hint")
        if self.always and not self.documentation:
            raise ValueError("documentation: required with always")
        if self.disputed and self.status != "pending":
            raise ValueError("status: must be pending with disputed")
        if not any(self.as_items()):
            raise ValueError(
                "Nothing to train on: give ddl, documentation, question and sql, definition, relationship or column"
            )
        return self

    @classmethod
    def of(cls, item: Item, sources: set[Source]) -> Self:
        fields: dict[str, Any] = item.model_dump(include={"datasource", "question", "hint", *FLAGS})
        fields["held_by"] = sorted(sources, key=str) if sources != {TYPED} else []
        if item.kind == "definition":
            return cls(
                **fields, definition=Definition(name=str(item.name), sql=item.content, description=item.description)
            )
        if item.kind == "column":
            return cls(**fields, column=ColumnDescription(name=str(item.name), description=item.content))
        return cls.model_validate({**fields, item.kind: item.content})

    def as_items(self, batch: "Lesson | None" = None) -> Iterator[TaughtItem]:
        """The datasource and the source of `batch` stand in for those that this lesson leaves out."""
        batch = batch or self
        item = partial(
            TaughtItem,
            datasource=batch.datasource if self.datasource is None else self.datasource,
            file=self.source or batch.source,
            held_by=self.held_by,
            **self._given("status", "disputed"),
        )
        if self.ddl:
            yield item(kind="ddl", content=self.ddl)
        if self.documentation:
            yield item(kind="documentation", content=self.documentation, **self._given("always"))
        if self.sql:
            yield item(kind="sql", content=self.sql, question=self.question, hint=self.hint)
        if named := self.definition:
            yield item(kind="definition", content=named.sql, name=named.name, description=named.description)
        if self.relationship:
            yield item(kind="relationship", content=self.relationship)
        if self.column:
            yield item(kind="column", content=self.column.description, name=self.column.name)

    def _given(self, *flags: str) -> dict[str, Any]:
        """A flag that is left out stays as it is on an item that is already stored."""
        return self.model_dump(include=set(flags), exclude_unset=True)


class TrainRequest(Lesson):
    items: list[Lesson] = Field([], description="A batch: all of it is stored, or none.")

    def as_items(self, batch: Lesson | None = None) -> Iterator[TaughtItem]:
        yield from super().as_items(batch)
        for lesson in self.items:
            yield from lesson.as_items(self)
