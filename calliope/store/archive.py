"""A session's records, in the form that an archive carries to another server. Old archives must keep opening."""

from collections.abc import Mapping
from datetime import datetime
from typing import Annotated, Any, Literal, Self

import sqlalchemy as sa
from pydantic import AwareDatetime, BaseModel, Field, model_validator

from calliope.core.faults import in_words
from calliope.core.ids import new_id
from calliope.core.principal import Principal
from calliope.core.sessions import MessageRole, ToolCall
from calliope.core.table import Column
from calliope.core.uploads import UploadRecord
from calliope.store import schema
from calliope.store.database import Store
from calliope.store.runs import Job
from calliope.store.sessions import Upload

Digest = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$"), in_words("must be a SHA-256 digest")]


class _Dated(BaseModel):
    created_at: datetime


class ArchivedMessage(_Dated):
    role: MessageRole
    content: str
    run_id: str | None
    table_id: str | None
    details: dict[str, Any]
    images: list[str] = []
    tool_calls: list[ToolCall] = []
    tool_call_id: str | None = None


class ArchivedRun(_Dated):
    id: str
    status: Literal["completed", "failed", "cancelled"]
    job: Job


class ArchivedEvent(BaseModel):
    run_id: str
    type: str
    data: dict[str, Any]


class ArchivedTable(_Dated):
    id: str
    columns: list[Column]
    first_rows: list[list[Any]]
    row_count: int | None
    snapshot: Literal["complete", "capped"]
    cap_reason: str | None
    sql: str | None
    params: dict[str, Any] | None
    datasource: str | None
    chart: dict[str, Any] | None = None
    counted_rows: int | None = None


class UploadedVariable(Upload):
    @model_validator(mode="after")
    def _can_be_written_as_code(self) -> Self:
        if not all(name.isidentifier() for name in (self.variable, *self.options)):
            raise ValueError("a variable or an option has no valid name")
        return self


class ArchivedUpload(UploadedVariable, _Dated):
    pass


class ReplacedUpload(BaseModel):
    path: str
    uploaded_at: AwareDatetime
    tables: list[UploadedVariable]
    sha256: Digest | None  # names the copy of its original; None if there was no room for one


class UploadHistory(BaseModel):
    """Every upload, and what a notebook needs to give each cell the tables that were there when it ran."""

    records: list[UploadRecord] = []  # in the order in which they came
    uploaded_at: dict[str, AwareDatetime] = {}  # by path, when each present upload was last read
    replaced: list[ReplacedUpload] = []  # the earlier uploads and readings that a run could have used

    def present(self) -> dict[str, UploadRecord]:
        return {record.path: record for record in self.records if record.state == "present"}


class ArchivedFrame(BaseModel):
    """A DataFrame that a new kernel gets back: from its own file if the archive has one, or else from its table."""

    is_current: bool
    table_id: str | None


class ArchivedSession(_Dated):
    format: Literal[1]
    title: str | None
    messages: list[ArchivedMessage]
    runs: list[ArchivedRun]
    events: list[ArchivedEvent]
    result_tables: list[ArchivedTable]
    uploads: list[ArchivedUpload]
    upload_history: UploadHistory = UploadHistory()
    variables: dict[str, str] = {}  # those that the kernel held, so that the next cell can say which are gone
    frames: dict[str, ArchivedFrame] | None = None  # by variable; None in an archive from before they were carried
    frame_sources: list[Digest] = []  # the marks of the datasources whose rows they may hold
    private_datasources: list[str] = []  # those of its tables and answers that no model may see

    @model_validator(mode="after")
    def _refers_only_to_itself(self) -> Self:
        runs, tables = {run.id for run in self.runs}, {table.id for table in self.result_tables}
        run_ids = {each.run_id for each in self.events} | {each.run_id for each in self.messages if each.run_id}
        table_ids = [upload.table_id for upload in self.uploads]
        is_unique = len(runs | tables) == len(self.runs) + len(self.result_tables)
        named = {*table_ids, *(each.table_id for each in self.messages if each.table_id)}
        if not (is_unique and run_ids <= runs and named <= tables and len(set(table_ids)) == len(table_ids)):
            raise ValueError("its runs and tables do not match their ids")
        return self

    def written_files(self) -> list[dict[str, Any]]:
        return [event.data for event in self.events if event.type == "file"]

    def with_new_ids(self) -> tuple[Self, dict[str, str]]:
        """Also gives the new id for each old one."""
        ids = {old: new_id() for old in (*(run.id for run in self.runs), *(table.id for table in self.result_tables))}
        return self.model_validate(_renamed(self.model_dump(), ids)), ids


_PARTS = ("runs", "messages", "events", "result_tables", "uploads")  # each after those that it refers to
_HOLDS_IDS = {"id", "run_id", "table_id", "edits_run_id"}


class ArchiveStore(Store):
    def read(self, session_id: str) -> ArchivedSession:
        """Less what a reset forgot. A run that has not ended is given as cancelled, as its checkpoints stay here."""
        runs, events, tables = schema.runs, schema.events, schema.result_tables
        remembered = sa.select(schema.messages.c.run_id).filter_by(session_id=session_id)

        def rows(query: sa.Select[Any]) -> list[dict[str, Any]]:
            return [dict(row) for row in self._rows(query)]

        def own(table: sa.Table, order: str = "created_at") -> list[dict[str, Any]]:
            return rows(sa.select(table).filter_by(session_id=session_id).order_by(table.c[order]))

        (session,) = rows(sa.select(schema.sessions).filter_by(id=session_id))
        logged = sa.select(events).where(events.c.run_id.in_(remembered), events.c.type != "token")
        parts = {
            "runs": rows(sa.select(runs).where(runs.c.id.in_(remembered)).order_by(runs.c.created_at)),
            "messages": own(schema.messages, "id"),
            "events": rows(logged.order_by(events.c.id)),
            "result_tables": own(tables),
            "uploads": own(schema.uploads),
        }
        shown = {event["data"]["id"] for event in parts["events"] if event["type"] == "table"}
        used = shown | {upload["table_id"] for upload in parts["uploads"]}
        parts["result_tables"] = [table for table in parts["result_tables"] if table["sql"] or table["id"] in used]
        for run in parts["runs"]:
            run["status"] = run["status"] if run["status"] in ("completed", "failed") else "cancelled"
        for event in (event for event in parts["events"] if event["type"] == "done"):
            event["data"].pop("approvals", None)
        return ArchivedSession.model_validate(session | parts | {"format": 1})

    def write(self, principal: Principal, session_id: str, archived: ArchivedSession) -> None:
        """All of it, or nothing."""
        owned = {"owner": principal.user, "session_id": session_id}
        with self._engine.begin() as connection:
            session = archived.model_dump(include={"title", "created_at"})
            connection.execute(schema.sessions.insert().values(id=session_id, owner=principal.user, **session))
            for part in _PARTS:
                if rows := [
                    each.model_dump() | ({} if part == "events" else owned) for each in getattr(archived, part)
                ]:
                    connection.execute(schema.metadata.tables[part].insert(), rows)


def _renamed(value: Any, ids: Mapping[str, str], key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _renamed(part, ids, name) for name, part in value.items()}
    if isinstance(value, list):
        return [_renamed(part, ids) for part in value]
    return ids.get(value, value) if key in _HOLDS_IDS and isinstance(value, str) else value
