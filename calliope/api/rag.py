from collections.abc import Iterator
from typing import Self

from apiflask import APIBlueprint
from pydantic import BaseModel, Field, model_validator

from calliope.api.current import may_wait, principal, services
from calliope.api.fields import Body, Deleted, MaxRows, Page, Params, Text
from calliope.core.table import DEFAULT_PAGE_ROWS, Table
from calliope.rag.values import CellValue
from calliope.store.training import Item, ItemKind, ItemStatus

blueprint = APIBlueprint("rag", __name__, tag="Training")


class Definition(Body):
    name: str = Field(pattern=r"^[^\W\d]\w*$", max_length=63)
    sql: Text
    description: Text | None = None


class Lesson(Body):
    datasource: str | None = None
    ddl: Text | None = None
    documentation: Text | None = None
    always: bool = Field(False, description="Put this documentation into every prompt.")
    question: Text | None = None
    sql: Text | None = None
    definition: Definition | None = None

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.question and not self.sql:
            raise ValueError("sql: required with a question")
        if self.always and not self.documentation:
            raise ValueError("documentation: required with always")
        if not any(self.as_items(None)):
            raise ValueError("Nothing to train on: give ddl, documentation, question and sql, definition, or items")
        return self

    def as_items(self, default_datasource: str | None) -> Iterator[Item]:
        source = default_datasource if self.datasource is None else self.datasource
        if self.ddl:
            yield Item(kind="ddl", datasource=source, content=self.ddl)
        if self.documentation:
            yield Item(kind="documentation", datasource=source, content=self.documentation, always=self.always)
        if self.sql:
            yield Item(kind="sql", datasource=source, content=self.sql, question=self.question)
        if named := self.definition:
            yield Item(
                kind="definition", datasource=source, content=named.sql, name=named.name, description=named.description
            )


class TrainRequest(Lesson):
    items: list[Lesson] = Field([], description="A batch: all of it is stored, or none.")

    def as_items(self, default_datasource: str | None) -> Iterator[Item]:
        yield from super().as_items(default_datasource)
        for lesson in self.items:
            yield from lesson.as_items(self.datasource)


class ItemChanges(Body):
    content: Text | None = None
    question: Text | None = None
    description: Text | None = None
    datasource: str | None = None
    always: bool | None = None
    status: ItemStatus | None = None


class ItemFilter(Page):
    datasource: str | None = None
    kind: ItemKind | None = None
    status: ItemStatus | None = None


class RunItemRequest(Body):
    params: Params | None = None
    max_rows: MaxRows = DEFAULT_PAGE_ROWS


class SearchRequest(Body):
    question: Text
    datasource: str | None = None


class ClearRequest(Body):
    datasource: str | None = None
    all: bool = False

    @model_validator(mode="after")
    def _says_what(self) -> Self:
        if self.all == (self.datasource is not None):
            raise ValueError('Give either datasource or "all": true')
        return self


class Trained(BaseModel):
    ids: list[str]


class ItemList(BaseModel):
    items: list[Item]
    total: int


class Found(BaseModel):
    datasource: str
    tables: list[str]
    values: list[CellValue]
    items: list[Item]


class Cleared(BaseModel):
    removed: int


@blueprint.post("/rag/train")
@blueprint.input(TrainRequest, arg_name="body", example={"documentation": "Prices are in euros."})
@blueprint.output(Trained)
def train(body: TrainRequest) -> Trained:
    """Train on DDL, documentation, question-SQL pairs or definitions"""
    return Trained(ids=services().training.train(principal(), list(body.as_items(None))))


@blueprint.get("/rag/items")
@blueprint.input(ItemFilter, location="query", arg_name="query")
@blueprint.output(ItemList)
def list_items(query: ItemFilter) -> ItemList:
    """List the training items"""
    items, total = services().training.page(principal(), **query.model_dump(exclude_none=True))
    return ItemList(items=items, total=total)


@blueprint.get("/rag/items/<item_id>")
@blueprint.output(Item)
def get_item(item_id: str) -> Item:
    """Get an item"""
    return services().training.get(principal(), item_id)


@blueprint.patch("/rag/items/<item_id>")
@blueprint.input(ItemChanges, arg_name="body")
@blueprint.output(Item)
def update_item(item_id: str, body: ItemChanges) -> Item:
    """Change an item"""
    return services().training.update(principal(), item_id, body.model_dump(exclude_none=True))


@blueprint.delete("/rag/items/<item_id>")
@blueprint.output(Deleted)
def delete_item(item_id: str) -> Deleted:
    """Delete an item"""
    services().training.delete(principal(), item_id)
    return Deleted()


@blueprint.post("/rag/items/<item_id>/run")
@may_wait
@blueprint.input(RunItemRequest, arg_name="body")
@blueprint.output(Table)
def run_item(item_id: str, body: RunItemRequest) -> Table:
    """Run an item's SQL, with no model call"""
    item = services().training.get(principal(), item_id)
    return services().sql.run_item(principal(), item, body.params, body.max_rows)


@blueprint.post("/rag/search")
@blueprint.input(SearchRequest, arg_name="body")
@blueprint.output(Found)
def search(body: SearchRequest) -> Found:
    """Show what the model would be given for a question"""
    found = services().training.search(principal(), body.question, body.datasource)
    return Found(
        datasource=found.datasource.name,
        tables=[table.name for table in found.ranked_tables],
        values=found.values,
        items=[*found.always, *found.items],
    )


@blueprint.post("/rag/clear")
@blueprint.input(ClearRequest, arg_name="body")
@blueprint.output(Cleared)
def clear(body: ClearRequest) -> Cleared:
    """Delete the items of one datasource, or all items"""
    return Cleared(removed=services().training.clear(principal(), body.datasource))
