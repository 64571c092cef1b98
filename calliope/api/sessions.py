import io
from typing import Literal

from apiflask.fields import UploadFile
from flask import Response, send_file
from pydantic import Field

from calliope.api.current import principal, services
from calliope.api.delivery import Delivery, deliver
from calliope.api.routes import Deleted, Routes
from calliope.api.tables import attachment
from calliope.core.errors import InvalidInput
from calliope.core.fields import Body, Bounded, Code, Images, Page, Query, Text
from calliope.core.runs import Run
from calliope.core.sessions import MessageRole, Session
from calliope.sessions.notebook import NOTEBOOK_NAME
from calliope.store.sessions import Message

blueprint = Routes("sessions", __name__)


class NewSession(Body):
    title: Text | None = None


class SessionChanges(Body):
    title: Text


class NewMessage(Body):
    role: MessageRole = "user"
    content: Bounded = Field(description="Only a tool's result may be blank.")
    images: Images = Field([])
    tool_call_id: str | None = Field(None, description="With the role `tool`: the call that this is the result of.")


class CellRequest(Delivery):
    code: Code


class NotebookQuery(Query):
    with_files: bool = Field(False, description="Get a zip of the notebook and the files that it reads.")


class ExportQuery(Query):
    format: Literal["zip", "html", "xlsx"] = Field("zip", description="`zip` is the archive that `import` takes.")


class ArchiveForm(Query):
    file: UploadFile | None = Field(description="What `export` gave.")


@blueprint.post("/sessions", status=201)
def create_session(body: NewSession) -> Session:
    """Start a session"""
    return services().session_store.create(principal(), body.title)


@blueprint.get("/sessions")
def list_sessions(query: Page) -> tuple[list[Session], int]:
    """List sessions, the last used first"""
    return services().session_store.page(principal(), query.limit, query.offset)


@blueprint.get("/sessions/<session_id>")
def get_session(session_id: str) -> Session:
    """Get a session"""
    return services().session_store.get(principal(), session_id)


@blueprint.patch("/sessions/<session_id>")
def rename_session(session_id: str, body: SessionChanges) -> Session:
    """Rename a session"""
    return services().session_store.rename(principal(), session_id, body.title)


@blueprint.delete("/sessions/<session_id>")
def delete_session(session_id: str) -> Deleted:
    """Delete a session, with its runs, tables and files"""
    services().sessions.delete(principal(), session_id)
    return Deleted()


@blueprint.post("/sessions/<session_id>/reset")
def reset_session(session_id: str) -> Session:
    """Forget the conversation and the variables, and keep the files"""
    return services().sessions.reset(principal(), session_id)


@blueprint.post("/sessions/<session_id>/messages", status=201)
def add_message(session_id: str, body: NewMessage) -> Message:
    """Add a message, with no reply"""
    message = Message(role=body.role, content=body.content.strip(), tool_call_id=body.tool_call_id)
    return services().sessions.add_message(principal(), session_id, message, body.images)


@blueprint.get("/sessions/<session_id>/notebook", waits=True)
def notebook(session_id: str, query: NotebookQuery) -> Response:
    """Get the session as a Jupyter notebook that reruns with no model"""
    if query.with_files:
        file = services().archives.notebook_with_files(principal(), session_id)
        return send_file(file, "application/zip", as_attachment=True, download_name="notebook.zip")
    text = io.BytesIO(services().archives.notebook(principal(), session_id).encode())
    return send_file(text, "application/x-ipynb+json", as_attachment=True, download_name=NOTEBOOK_NAME)


@blueprint.get("/sessions/<session_id>/export", waits=True)
def export_session(session_id: str, query: ExportQuery) -> Response:
    """Get the whole session as an archive, a page that opens offline, or a workbook"""
    if query.format != "zip":
        file = services().exporter.conversation(principal(), session_id, query.format)
        return attachment(file, "conversation", query.format)
    file = services().archives.export(principal(), session_id)
    return send_file(file, "application/zip", as_attachment=True, download_name="session.zip")


@blueprint.post("/sessions/import", waits=True, status=201)
def import_session(form: ArchiveForm) -> Session:
    """Make a new session from an archive"""
    if form.file is None:
        raise InvalidInput("invalid_request", "file: send the archive, as the multipart field named file.")
    return services().archives.restore(principal(), form.file.stream)


@blueprint.post("/sessions/<session_id>/execute", waits=True)
def execute(session_id: str, body: CellRequest) -> Run | Response:
    """Run your own cell in the session's kernel"""
    return deliver(services().runs.execute(principal(), session_id, body.code), body)
