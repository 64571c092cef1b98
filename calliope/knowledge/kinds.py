"""The kinds of training item, and the form in which items are sent, imported and exported.

A new kind needs a row of `KINDS` and a field of `TrainingInput`. To reach a model it then needs a line in
`prompts/knowledge.jinja`, or a case in `trained_schema.py`. The page's `item-form.js` has a form for each kind.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from calliope.core.errors import InvalidInput
from calliope.core.faults import in_words, invalid_fields
from calliope.core.fields import Body, Text
from calliope.core.training import ListedStatus, TrainingItem
from calliope.knowledge.changes import FLAGS, TYPED, IncomingItem, Source
from calliope.knowledge.ddl import check_ddl
from calliope.knowledge.metrics.checking import check_metric
from calliope.knowledge.metrics.layer import MetricLayer
from calliope.knowledge.rules.held import conditions_of, is_rule
from calliope.knowledge.trained_schema import find_column, find_table, read_relationship, read_unique_key
from calliope.sql.engines.base import Datasource
from calliope.sql.guard import check_query
from calliope.sql.rewriting import with_definitions
from calliope.sql.scopes import Schema

Check = Callable[[TrainingItem, Datasource, Schema, Callable[[], MetricLayer]], object]
PlainName = Annotated[
    str,
    Field(pattern=r"^[^\W\d]\w*$", max_length=63),
    in_words("must be one word of up to 63 letters, digits or _, such as net_sales, and not start with a digit"),
]


@dataclass(frozen=True)
class Kind:
    fields: tuple[str, ...] = ()  # those of an item that it uses, beside `content`
    content_as: str | None = None  # if it is sent as an object: the key that holds its content, beside those fields
    details: tuple[str, ...] = ()  # further keys beside those, which an item keeps in `details`
    most_retrieved: int = 0  # for one question. A kind with none becomes part of the schema.
    is_query: bool = False
    # Raises InvalidInput if an item does not fit its datasource. A kind with none may be for every datasource.
    # Its last argument gives the datasource's metrics, as they are with the item.
    check: Check | None = None
    check_text: Callable[[str], object] = str  # Raises InvalidInput if its content fits no datasource.


def _check_query(item: TrainingItem, source: Datasource, schema: Schema, _metrics: object) -> None:
    source.check(with_definitions(check_query(item.content, source.dialect), schema.definitions, source.dialect)[0])
    if item.name and item.name.casefold() in {table.name.casefold() for table in source.known.tables}:
        raise InvalidInput("invalid_request", f"{item.kind}.name: {source.name} already has a table {item.name!r}.")


KINDS = {
    "ddl": Kind(most_retrieved=3, check_text=check_ddl),
    "documentation": Kind(("always",), details=("tables", "conditions"), most_retrieved=3),
    "sql": Kind(("question", "hint"), most_retrieved=2, is_query=True, check=_check_query),
    "definition": Kind(("name", "description"), "sql", most_retrieved=3, is_query=True, check=_check_query),
    "relationship": Kind(check=lambda item, _source, schema, _: read_relationship(item.content, schema)),
    "column": Kind(
        ("name",), "description", check=lambda item, _source, schema, _: find_column(str(item.name), schema)
    ),
    "table": Kind(("name",), "description", check=lambda item, _source, schema, _: find_table(str(item.name), schema)),
    "unique_key": Kind(check=lambda item, _source, schema, _: read_unique_key(item.content, schema)),
    "accepted_values": Kind(
        ("name",), "values", check=lambda item, _source, schema, _: find_column(str(item.name), schema)
    ),
    "metric": Kind(("name", "description"), "expression", ("table", "filter", "time"), check=check_metric),
}


def check_of(item: TrainingItem) -> Check | None:
    return _check_rule if is_rule(item) and item.details.get("conditions") else KINDS[item.kind].check


def _check_rule(item: TrainingItem, source: Datasource, schema: Schema, metrics: object) -> None:
    conditions_of(item, schema, source.dialect)
    for clause in item.details["conditions"]:
        _check_query(item.model_copy(update={"content": f"SELECT 1 {clause}"}), source, schema, metrics)


class Definition(Body):
    name: PlainName
    sql: Text
    description: Text | None = None


class ColumnDescription(Body):
    name: Text = Field(description="`table.column`")
    description: Text


class TableDescription(Body):
    name: Text
    description: Text


class AcceptedValues(Body):
    name: Text = Field(description="`table.column`")
    values: Text = Field(description="As a list in SQL, such as `'open', 'paid'`.")


class MetricDefinition(Body):
    name: PlainName
    description: Text | None = None
    table: Text | None = None
    expression: Text = Field(description="An aggregate over `table`; with no `table`, arithmetic over other metrics.")
    filter: Text | None = Field(None, description="The rows that count, as a SQL condition.")
    time: Text | None = Field(None, description="The column that puts a row in a period.")


class TrainingInput(Body):
    datasource: str | None = None
    ddl: Text | None = None
    documentation: Text | None = None
    always: bool = Field(False, description="Put this documentation into every prompt.")
    tables: list[Text] | None = Field(None, description="Show this documentation with every question on these tables.")
    conditions: list[Text] | None = Field(
        None, description="Hold queries to this documentation: `FROM accounts WHERE is_test = 0`."
    )
    question: Text | None = None
    sql: Text | None = None
    hint: Text | None = Field(None, description="The hint that the question is asked with.")
    definition: Definition | None = None
    relationship: Text | None = Field(None, description="A join, such as `orders.customer_id = customers.id`.")
    column: ColumnDescription | None = None
    table: TableDescription | None = None
    unique_key: Text | None = Field(None, description="The columns that no two rows share, such as `orders.id`.")
    accepted_values: AcceptedValues | None = None
    metric: MetricDefinition | None = None
    status: ListedStatus = "active"
    disputed: bool = Field(False, description="It is pending because its answer was marked wrong.")
    source: Text | None = Field(None, description="The file that it is from. What else that file held is removed.")
    held_by: list[Source] = Field([], description="In an export: what holds it, in place of the export's own file.")
    problem: str | None = Field(None, description="In an export: why it no longer fits. It is stored all the same.")

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if (self.question or self.hint) and not self.sql:
            raise ValueError("sql: required with a question or a hint")
        for name in ("always", "tables", "conditions"):
            if getattr(self, name) and not self.documentation:
                raise ValueError(f"documentation: required with {name}")
        if self.disputed and self.status != "pending":
            raise ValueError("status: must be pending with disputed")
        if not any(self.as_items()):
            *others, last = ("question and sql" if name == "sql" else name for name in KINDS)
            raise ValueError(f"Nothing to train on: give {', '.join(others)} or {last}")
        return self

    def as_items(self, batch: "TrainingInput | None" = None) -> Iterator[IncomingItem]:
        """The items that this holds. Where it names no datasource or source, those of `batch` are used."""
        # A flag that is left out must stay unset, so that an item which is already stored keeps its own.
        batch, sent = batch or self, self.model_dump(exclude_unset=True, exclude={"items"})
        for name, kind in KINDS.items():
            if sent.get(name):
                own = sent[name] if kind.content_as else sent
                yield IncomingItem(
                    kind=name,
                    content=own[kind.content_as or name],
                    datasource=batch.datasource if self.datasource is None else self.datasource,
                    file=self.source or batch.source,
                    held_by=self.held_by,
                    problem=self.problem,
                    details={key: own[key] for key in kind.details if own.get(key) is not None},
                    **{field: own[field] for field in kind.fields if field in own},
                    **{flag: sent[flag] for flag in ("status", "disputed") if flag in sent},
                )


class TrainRequest(TrainingInput):
    items: list[TrainingInput] = Field([], description="A batch: all of it is stored, or none.")
    replace: bool = Field(True, description="With false, it is refused if an item would be replaced.")

    def as_items(self, batch: TrainingInput | None = None) -> Iterator[IncomingItem]:
        yield from super().as_items(batch)
        for each in self.items:
            yield from each.as_items(self)


def as_input(item: TrainingItem, sources: Collection[Source] = (TYPED,), problem: str | None = None) -> dict[str, Any]:
    """The fields of a `TrainingInput` that would store this item again."""
    kind = KINDS[item.kind]
    own = {name: getattr(item, name) for name in kind.fields} | {kind.content_as or item.kind: item.content}
    own = {name: value for name, value in (own | item.details).items() if value}
    held_by = [] if set(sources) == {TYPED} else sorted(sources, key=str)
    fields = {"datasource": item.datasource, **({item.kind: own} if kind.content_as else own)}
    fields |= item.model_dump(include=FLAGS, exclude_defaults=True)
    fields |= {"held_by": [each.model_dump(exclude_defaults=True) for each in held_by], "problem": problem}
    return {name: value for name, value in fields.items() if value}


def checked_changes(item: TrainingItem, changes: Mapping[str, Any]) -> dict[str, Any]:
    """An edit's changes, with all of the item's details if it names some. Raises if they do not suit its kind."""
    for field in changes.keys() - {"details"}:
        kinds = [name for name, kind in KINDS.items() if field in kind.fields]
        if changes[field] and kinds and item.kind not in kinds:
            raise InvalidInput("invalid_request", f"{field}: only an item of kind {' or '.join(kinds)} has one.")
    changed = item.model_copy(update=changes)
    if changed.hint and not changed.question and (item.question or not item.hint):
        raise InvalidInput("invalid_request", "question: a pair with a hint needs one. Keep it, or clear the hint too.")
    return {**changes, "details": _checked_details(item, changes["details"])} if "details" in changes else {**changes}


def _checked_details(item: TrainingItem, changes: Mapping[str, Any]) -> dict[str, Any]:
    """The item's details with these changes, as training it anew would store them. None removes one."""
    if unknown := changes.keys() - KINDS[item.kind].details:
        raise InvalidInput("invalid_request", f"details: an item of kind {item.kind} has no {min(unknown)!r}.")
    if not changes:
        return item.details
    fields = as_input(item.model_copy(update={"status": "active", "disputed": False}))
    (fields[item.kind] if KINDS[item.kind].content_as else fields).update(changes)
    try:
        return next(TrainingInput.model_validate(fields).as_items()).details
    except ValidationError as error:
        fault = invalid_fields(error).message.removeprefix(f"{item.kind}.")
        raise InvalidInput("invalid_request", f"details: {fault}") from None
