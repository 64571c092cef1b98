"""Drafts of the descriptions that tables and columns lack. They wait as pending items until an admin confirms them."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field

from calliope.core.errors import Conflict, Forbidden, InvalidInput
from calliope.core.principal import Principal
from calliope.knowledge.changes import IncomingItem
from calliope.knowledge.store import TrainingStore
from calliope.knowledge.trained_schema import find_column, find_table
from calliope.knowledge.training import Training
from calliope.models.gateway import estimate_tokens
from calliope.runs.context import Resources
from calliope.runs.output import conform
from calliope.sql.engines.base import Datasource
from calliope.sql.engines.filtered import FilteredDatasource, filtered_for
from calliope.sql.schema import TableSchema
from calliope.sql.scopes import Schema

LONGEST_DRAFT = 300
TOKENS_FOR_A_DRAFT = 60
MOST_IN_A_CALL = 40
MOST_REFERRERS = 10


class Draft(BaseModel):
    id: str = Field(description="Of its pending training item.")
    table: str
    column: str | None = Field(description="Null if it describes the table.")
    description: str


@dataclass
class Drafts:
    _resources: Resources
    _training: Training
    _store: TrainingStore

    def waiting(self, principal: Principal, datasource: str) -> list[Draft]:
        """The drafts to review, less those of anything that has been described since, or is gone or hidden."""
        source = self._resources.datasources.seen_by(principal).get(datasource)
        schema, drafts = self._resources.retriever.schema(source), []
        for item in (each.item for each in self._store.records(principal, datasource=source.name, status="pending")):
            if item.kind in ("table", "column"):
                with suppress(InvalidInput):
                    name = str(item.name)
                    table, column = (
                        find_column(name, schema) if item.kind == "column" else (find_table(name, schema), None)
                    )
                    if column in _undescribed(table):
                        drafts.append(Draft(id=item.id, table=table.name, column=column, description=item.content))
        return drafts

    def write(self, principal: Principal, datasource: str, name: str) -> list[Draft]:
        """Has the model draft what one table lacks, and returns all its drafts. A wide table takes several calls."""
        source = self._source_for_admin(principal, datasource)

        def table() -> TableSchema:
            return find_table(name, self._resources.retriever.schema(source))

        def drafts() -> list[Draft]:
            own = table().name
            return [draft for draft in self.waiting(principal, datasource) if draft.table == own]

        def missing() -> list[str | None]:
            drafted = {draft.column for draft in drafts()}
            return [each for each in _undescribed(table()) if each not in drafted]

        wanted = missing()
        while wanted:
            written = self._ask(source, table(), wanted)
            wanted = [each for each in wanted if each not in written]
            # Someone may have described one while the model wrote.
            items = [
                _item(source, table().name, each, written[each], "pending") for each in missing() if written.get(each)
            ]
            if items:
                self._training.train(principal, items, source.name)
        return drafts()

    def review(
        self,
        principal: Principal,
        datasource: str,
        confirm: Sequence[str],
        edit: Mapping[str, str],
        reject: Sequence[str],
    ) -> list[Draft]:
        """Puts drafts into use, as they are or as edited, and deletes the rejected. Returns those that still wait."""
        source = self._source_for_admin(principal, datasource)
        drafts, ids = {draft.id: draft for draft in self.waiting(principal, datasource)}, [*confirm, *edit, *reject]
        if len(set(ids)) < len(ids):
            raise InvalidInput("invalid_request", "Name each draft once, in one of confirm, edit and reject.")
        if gone := [each for each in ids if each not in drafts]:
            message = f"{gone[0]!r} is no draft that waits: it may have been reviewed, or its subject described."
            raise Conflict("draft_not_waiting", f"{message} Nothing was changed.")
        texts = {each: drafts[each].description for each in confirm} | dict(edit)
        items = [_item(source, drafts[each].table, drafts[each].column, text, "active") for each, text in texts.items()]
        in_use = self._training.train(principal, items, source.name).ids if items else []
        for each in set(ids) - set(in_use):
            self._training.delete(principal, each)
        return self.waiting(principal, datasource)

    def _source_for_admin(self, principal: Principal, datasource: str) -> Datasource:
        source = self._resources.datasources.seen_by(principal).get(datasource)
        if not principal.admin:
            raise Forbidden("admin_only", "Drafting and reviewing descriptions needs an admin's key.")
        return source

    def _is_open_to_all(self, source: Datasource, table: TableSchema) -> bool:
        """Every user reads a description, so it may quote only a table that nobody's row filters touch."""
        views = {filtered_for(each, source) for each in self._resources.keys.users().values()}
        return all(each.leaves_whole(table) for each in views if isinstance(each, FilteredDatasource))

    def _ask(self, source: Datasource, table: TableSchema, wanted: list[str | None]) -> dict[str | None, str]:
        """Asks about as many of `wanted` as fit one call. A description is empty where the model could not tell."""
        model, prompts = self._resources.models.for_role("sql"), self._resources.prompts
        schema, index = self._resources.retriever.schema(source), self._resources.retriever.values(source)
        # A datasource that shows no samples has no profiles.
        shown = index.illustrate(table, in_full=True) if self._is_open_to_all(source, table) else table
        wanted = wanted[: max(1, min(MOST_IN_A_CALL, model.reply_budget // TOKENS_FOR_A_DRAFT))]
        room = model.prompt_budget // 2
        while estimate_tokens(shown.ddl) > room and len(shown.columns) > 1:
            columns = sorted(shown.columns, key=lambda column: column.name not in wanted)[: len(shown.columns) // 2]
            shown = shown.changed(columns=columns)
        wanted = [each for each in wanted if each is None or shown.column(each)]
        request = prompts.render("draft_descriptions", source=source, table=shown, referrers=_referrers(table, schema))
        form = _reply_form(wanted)
        reply = conform(model, prompts, request, model.invoke(request, json_schema=form).text, form)
        return {each: " ".join((reply["columns"][each] if each else reply["table"]).split()) for each in wanted}


def _undescribed(table: TableSchema) -> list[str | None]:
    """Its columns with no description, and None for the table itself. A definition is described where it is trained."""
    parts = {None: table.comment} | {column.name: column.comment for column in table.columns}
    return [] if table.kind == "definition" else [name for name, comment in parts.items() if not comment]


def _referrers(table: TableSchema, schema: Schema) -> list[str]:
    found = [each.name for each in schema.tables.values() if any(key.table == table.name for key in each.foreign_keys)]
    return found[:MOST_REFERRERS]


def _reply_form(wanted: Sequence[str | None]) -> dict[str, Any]:
    def all_of(properties: dict[str, Any]) -> dict[str, Any]:
        return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}

    text = {"type": "string", "maxLength": LONGEST_DRAFT}
    columns = {name: text for name in wanted if name}
    return all_of(({"table": text} if None in wanted else {}) | ({"columns": all_of(columns)} if columns else {}))


def _item(source: Datasource, table: str, column: str | None, text: str, status: Any) -> IncomingItem:
    kind, name = ("column", f"{table}.{column}") if column else ("table", table)
    return IncomingItem(kind=kind, datasource=source.name, name=name, content=text, status=status)
