"""Sessions, their files, and moving them elsewhere."""

import json
import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from calliope.client.errors import about_file
from calliope.client.frames import as_parquet, read_frame
from calliope.client.results import File, ResultTable, Uploaded
from calliope.client.runs import RunCalls, as_data_urls
from calliope.client.sources import files_of
from calliope.client.transport import StrPath, route
from calliope.core.errors import NotFound
from calliope.core.notice import FileNote
from calliope.core.sessions import Message, Session

if TYPE_CHECKING:
    import pandas as pd


class SessionCalls(RunCalls):
    def new_session(self, title: str | None = None) -> Session:
        """Starts a conversation. The last one stays on the server."""
        return self._switch_to(self._transport.post("/sessions", title=title))

    def sessions(self) -> list[Session]:
        """The last used first. Set `session_id` to go on with one."""
        return [Session(**each) for each in self._transport.every("/sessions", "sessions")]

    def session(self) -> Session:
        return Session(**self._transport.get(self._route()))

    def rename_session(self, title: str) -> Session:
        return Session(**self._transport.send("PATCH", self._route(), title=title))

    def reset_session(self) -> None:
        """Forgets the conversation and the variables, and keeps the files."""
        self._transport.post(self._route("reset"))

    def delete_session(self) -> None:
        """Deletes the session, with its files and results. The next question starts a new one."""
        if self.session_id:
            self._transport.call("DELETE", self._route())
        self.session_id = None

    def messages(self) -> list[Message]:
        return [Message(**each) for each in self._transport.every(self._route("messages"), "messages")]

    def add_message(
        self, content: str, role: str = "user", *, images: Sequence[StrPath] = (), tool_call_id: str | None = None
    ) -> Message:
        """With no reply. With `tool_call_id`, it is the result of that call."""
        self._own_session()
        fields = {"role": "tool" if tool_call_id else role, "content": content, "tool_call_id": tool_call_id}
        return Message(**self._transport.post(self._route("messages"), images=as_data_urls(images), **fields))

    def upload(
        self,
        source: "StrPath | pd.DataFrame",
        name: str | None = None,
        *,
        replace: bool = False,
        keep_folders: bool = False,
        **options: Any,
    ) -> Uploaded:
        """Takes a file, a folder, a glob or a DataFrame. `options` are the reader's, as in docs/files.md.

        `name` is a DataFrame's variable in the session (`df` by default), or another name for a single file.
        With `keep_folders`, a folder's files keep their paths, from the folder's own name down.
        """
        uploaded, form = Uploaded(), {"options": json.dumps(options), "replace": replace}
        if not isinstance(source, str | os.PathLike):
            if not hasattr(source, "to_csv"):
                raise TypeError(f"upload takes a path or a pandas DataFrame, not a {type(source).__name__}.")
            self._send(f"{name or 'df'}.parquet", as_parquet(source), form, uploaded)
            return uploaded
        paths = files_of(source)
        if name and len(paths) > 1:
            raise ValueError(f"name is for one file, and {os.fspath(source)!r} names {len(paths)}.")
        top = Path(source).expanduser()
        if keep_folders and not top.is_dir():
            raise ValueError(f"keep_folders is for a folder, and {os.fspath(source)!r} is not one.")
        for path in paths:
            if keep_folders:
                own: dict[str, Any] = {"folder": Path(top.resolve().name, path.parent.relative_to(top)).as_posix()}
            else:  # Two files of one name, from different subfolders, must not replace each other.
                own = {"replace": False} if path.name in uploaded.paths else {}
            with path.open("rb") as file:
                self._send(name or path.name, file, form | own, uploaded)
        return uploaded

    def reread(self, path: str, *, preview: bool = False, **options: Any) -> Uploaded:
        """Reads an upload again, even a refused one, with these options alone. A `preview` changes nothing."""
        with about_file(path):
            action = self._route("files", *path.split("/"), "preview" if preview else "reread")
            reply = self._transport.post(action, options=options)
        return self._add(reply, Uploaded(is_preview=preview))

    def files(self) -> list[File]:
        listed = self._transport.every(self._route("files"), "files")
        return [File.of(self._transport, each | {"session_id": self.session_id}) for each in listed]

    def uploads(self) -> list[dict[str, Any]]:
        """The uploads in the order in which they came, with those that were replaced or deleted."""
        return self._transport.every(self._route("uploads"), "uploads")

    def download(self, path: str, target: StrPath = ".", *, original: bool = False) -> Path:
        """`target` is a file's name, or a folder that exists. `original` gives an upload as it came."""
        fields = {"session_id": self._current_session(), "path": path, "media_type": "", "bytes": 0}
        return File.of(self._transport, fields).save(target, original=original)

    def variable(self, name: str) -> "pd.DataFrame":
        """A whole DataFrame from the session's kernel."""
        return read_frame(self._transport.read(self._route("variables", name)))

    def delete_file(self, path: str) -> None:
        self._transport.call("DELETE", self._route("files", *path.split("/")))

    def export_notebook(self, folder: StrPath) -> Path:
        """Writes a notebook, and the files that it reads, into a new or empty folder. Gives the notebook's path."""
        place = Path(folder).expanduser()
        if place.suffix == ".ipynb" or (place.exists() and any(place.iterdir())):
            raise FileExistsError(f"Name a new or empty folder, in place of {place}: the files go beside the notebook.")
        bundle = self._transport.save(self._route("notebook"), place / ".bundle", with_files=True)
        with zipfile.ZipFile(bundle) as archive:
            archive.extractall(place)
            notebook = archive.namelist()[-1]
        bundle.unlink()
        return place / notebook

    def export_session(self, path: StrPath) -> Path:
        """Saves the conversation to read, if `path` ends in .html or .xlsx. Otherwise as a zip, to import."""
        file_format = {".html": "html", ".xlsx": "xlsx"}.get(Path(path).suffix.lower())
        return self._transport.save(self._route("export"), path, format=file_format)

    def import_session(self, path: StrPath) -> Session:
        """Makes a session from `export_session`'s file, and goes on in it."""
        with Path(path).expanduser().open("rb") as file:
            return self._switch_to(self._transport.call("POST", "/sessions/import", files={"file": file}))

    def _route(self, *parts: str) -> str:
        return route("sessions", self._current_session(), *parts)

    def _current_session(self) -> str:
        if self.session_id is None:
            message = (
                "This client has no session yet. Ask something, or set session_id. The magic's is %calliope_client."
            )
            raise NotFound("session_not_found", message)
        return self.session_id

    def _switch_to(self, fields: dict[str, Any]) -> Session:
        self.session_id = fields["session_id"]
        return Session(**fields)

    def _send(self, name: str, file: IO[bytes], form: dict[str, Any], uploaded: Uploaded) -> None:
        self._own_session()
        with about_file(name):
            reply = self._transport.call("POST", self._route("files"), files={"file": (name, file)}, data=form)
        self._add(reply, uploaded)

    def _add(self, reply: dict[str, Any], uploaded: Uploaded) -> Uploaded:
        uploaded.paths.append(path := reply["path"])
        uploaded.tables += [ResultTable.of(self._transport, table) for table in reply["tables"]]
        uploaded.notes += [FileNote(**each | {"message": f"{path}: {each['message']}"}) for each in reply["notes"]]
        return uploaded
