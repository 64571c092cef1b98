from pathlib import PurePosixPath
from typing import BinaryIO, cast

from apiflask.fields import UploadFile
from flask import Response, request, send_file
from pydantic import Field, ValidationError
from werkzeug.routing import PathConverter

from calliope.api.current import principal, services
from calliope.api.routes import Deleted, Routes
from calliope.core.errors import InvalidInput
from calliope.core.faults import invalid_fields
from calliope.core.fields import Body, Page, Query
from calliope.ingest import ReadOptions
from calliope.sessions.files import ListedFile
from calliope.sessions.uploads import Uploaded

blueprint = Routes("files", __name__)


class _AnyPath(PathConverter):
    regex = r"[^/][\s\S]*?"  # A cell can put a line break in a file's name.
    part_isolating = False


blueprint.record_once(lambda state: state.app.url_map.converters.update(path=_AnyPath))


class UploadForm(Query):
    file: UploadFile | None = Field(description="The file, sent as multipart form data.")
    options: str = Field("{}", description="JSON that overrides what is inferred; see docs/files.md.")
    replace: bool = Field(False, description="Take the place of the file, and of any variable, of this name.")
    folder: str = Field("", description="The subfolder to put it in, such as exports/2026.")


class Reread(Body):
    options: ReadOptions = Field(ReadOptions(), description="In place of all that were set before; see docs/files.md.")


class Version(Query):
    original: bool = Field(False, description="An upload as it came, whatever a cell has done to it since.")


@blueprint.post("/sessions/<session_id>/files", waits=True, status=201)
def upload(session_id: str, form: UploadForm) -> Uploaded:
    """Upload a file; each table in it becomes a DataFrame"""
    if form.file is None or len(request.files.getlist("file")) > 1 or set(request.files) - {"file", "options"}:
        raise InvalidInput("invalid_request", "file: send one file, as the multipart field named file.")
    # Some clients send every part as a file.
    options = request.files["options"].read() if "options" in request.files else form.options
    try:
        parsed = ReadOptions.model_validate_json(options.strip() or "{}")
    except ValidationError as error:
        raise invalid_fields(error, "options") from None
    source = cast(BinaryIO, form.file.stream)
    return services().uploads.add(
        principal(), session_id, form.file.filename or "", source, parsed, folder=form.folder, replace=form.replace
    )


@blueprint.post("/sessions/<session_id>/files/<path:path>/reread", waits=True, status=201)
def reread(session_id: str, path: str, body: Reread) -> Uploaded:
    """Read an upload's original again with other options, in place of its tables"""
    return services().uploads.reread(principal(), session_id, path, body.options)


@blueprint.post("/sessions/<session_id>/files/<path:path>/preview", waits=True)
def preview(session_id: str, path: str, body: Reread) -> Uploaded:
    """Show what reading an upload again would give, and change nothing"""
    return services().uploads.preview(principal(), session_id, path, body.options)


@blueprint.get("/sessions/<session_id>/uploads")
def list_uploads(session_id: str, query: Page) -> tuple[list[Uploaded], int]:
    """List the uploads in the order in which they came, with those that were deleted or replaced"""
    return services().uploads.page(principal(), session_id, query)


@blueprint.get("/sessions/<session_id>/files")
def list_files(session_id: str, query: Page) -> tuple[list[ListedFile], int]:
    """List the uploads, and the files that cells made"""
    return services().files.page(principal(), session_id, query)


@blueprint.get("/sessions/<session_id>/files/<path:path>")
def download(session_id: str, path: str, query: Version) -> Response:
    """Download a file"""
    return _attachment(services().files.open(principal(), session_id, path, original=query.original), path)


@blueprint.get("/runs/<run_id>/files/<path:path>")
def download_of_run(run_id: str, path: str) -> Response:
    """Download a file as that run left it"""
    return _attachment(services().files.open_of_run(principal(), run_id, path), path)


@blueprint.get("/sessions/<session_id>/variables/<name>", waits=True)
def variable(session_id: str, name: str) -> Response:
    """Download a DataFrame of the session's kernel, as Parquet"""
    file = services().files.open_variable(principal(), session_id, name)
    return send_file(file, "application/vnd.apache.parquet", as_attachment=True, download_name=f"{name}.parquet")


@blueprint.delete("/sessions/<session_id>/files/<path:path>", waits=True)
def delete_file(session_id: str, path: str) -> Deleted:
    """Delete a file"""
    services().files.delete(principal(), session_id, path)
    return Deleted()


def _attachment(file: BinaryIO, path: str) -> Response:
    """An attachment, so that a page which a cell wrote never runs with this server's origin."""
    name = "".join(letter if letter.isprintable() else "_" for letter in PurePosixPath(path).name)
    response = send_file(file, as_attachment=True, download_name=name)
    response.headers["Content-Security-Policy"] = "sandbox"
    return response
