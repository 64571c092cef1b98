"""The route that trains on files and folders."""

import tempfile
from itertools import zip_longest
from pathlib import Path
from typing import Any

from apiflask.fields import UploadFile
from flask import request
from pydantic import Field, ValidationError

from calliope.api.current import principal, services
from calliope.api.routes import Routes
from calliope.core.errors import InvalidInput
from calliope.core.faults import invalid_fields
from calliope.core.fields import Query
from calliope.core.training import Imported
from calliope.knowledge.changes import IncomingItem
from calliope.knowledge.importers.importing import Import
from calliope.knowledge.importers.uploads import Upload
from calliope.knowledge.kinds import TrainingInput

blueprint = Routes("importing", __name__, tag="Training")


class ImportForm(Query):
    file: UploadFile | None = Field(
        description="Any file that `train` reads, or a zip of a folder. It may be repeated."
    )
    datasource: str | None = Field(None, description="For the items that name none.")
    source: str | None = Field(None, description="Each file's path, by which it is known. By default, its name.")
    skip_invalid: bool = Field(False, description="Of a single file of items, store those that are not refused.")
    always: bool = Field(False, description="Put the documentation into every prompt.")


@blueprint.post("/rag/import", waits=True)
def import_items(form: ImportForm) -> Imported:
    """Train on a file or a zipped folder, in place of what it held before"""
    files, sources = request.files.getlist("file"), request.form.getlist("source")
    if not files:
        raise InvalidInput("invalid_request", "file: send a file, as the multipart field named file.")
    if sources and len(sources) != len(files):
        raise InvalidInput("invalid_request", "source: give one for each file, or none.")

    def as_items(fields: dict[str, Any]) -> list[IncomingItem]:
        if fields.get("datasource") is None:
            fields = fields | {"datasource": form.datasource}
        if form.always and fields.get("documentation"):
            fields = fields | {"always": True}
        try:
            return list(TrainingInput.model_validate(fields).as_items())
        except ValidationError as error:
            raise invalid_fields(error) from None

    with tempfile.TemporaryDirectory() as folder:
        uploads = []
        for number, (file, source) in enumerate(zip_longest(files, sources)):
            file.save(path := Path(folder, str(number)))
            uploads.append(Upload(path, file.filename or "", source or None))
        return Import(services().training, principal(), as_items, form.datasource, form.skip_invalid).run(uploads)
