"""The functions that every cell can call. The model is shown each signature, with the first line of its docstring."""

import glob
import os
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .decoding import encoding_of
from .places import files_dir, folders, inputs_dir, local
from .tables import read_table

if TYPE_CHECKING:
    from .host import Host

NAMES = (
    *("load_table", "query", "download_dataset", "search", "save_visualization"),
    *("list_directory", "read_file", "write_file", "edit_file", "delete_file"),
)


class Tools:
    def __init__(self, host: "Host") -> None:
        self._host = host

    def load_table(self, path: str, **options: Any) -> Any:
        """A DataFrame of a CSV, Excel, JSON or Parquet file. A glob stacks files, with a source column.

        `options` are those of an upload. `frame.attrs["notes"]` tells all that was inferred.
        """
        named = Path(local(path))
        pattern = str(Path(glob.escape(str(named)), "**")) if named.is_dir() else str(named)
        matches = [str(named)] if named.is_file() else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
        files = [self._inside(each) for each in matches if Path(each).is_file() and Path(each).name[:2] != "~$"]
        if not files:
            raise FileNotFoundError(f"No file matches {os.fspath(path)!r}. list_directory() shows the files.")
        frame, notes = self._read_tables(list(map(_name, files)), not named.is_file(), options)
        frame.attrs["notes"] = notes
        _print_notes(notes)
        return frame

    def query(self, sql: str, datasource: str | None = None, params: dict[str, Any] | None = None) -> Any:
        """A DataFrame of a SELECT on the database. params fills :name."""
        return read_table(inputs_dir() / self._host.call("query", sql=sql, datasource=datasource, params=params))

    def download_dataset(self, url: str) -> str:
        """Saves the file, and gives its path."""
        return str(self._host.call("download_dataset", url=url))

    def search(self, query: str, max_results: int = 5) -> list[dict[str, str]]:
        """Web results, each with title, url and snippet."""
        return list(self._host.call("search", query=query, max_results=max_results))

    def save_visualization(self, figure: Any, path: str) -> str:
        """Gives the path. A Plotly figure is saved as HTML."""
        target = self._new_file(path)
        if hasattr(figure, "write_html"):
            figure.write_html(target := self._new_file(target.with_suffix(".html")))
            figure.show()
        else:
            target = target if target.suffix else self._new_file(target.with_suffix(".png"))
            (figure if hasattr(figure, "savefig") else figure.figure).savefig(target, bbox_inches="tight")
        return _name(target)

    def list_directory(self, path: str = ".") -> list[str]:
        return sorted(entry.name + "/" * entry.is_dir() for entry in self._inside(path).iterdir())

    def read_file(self, path: str) -> str:
        return _read_text(self._inside(path))[0].replace("\r\n", "\n")

    def write_file(self, path: str, content: str | bytes) -> str:
        target = self._new_file(path)
        target.write_bytes(content.encode() if isinstance(content, str) else memoryview(content))
        return _name(target)

    def edit_file(self, path: str, old: str, new: str) -> str:
        target = self._inside(path, writing=True)
        text, encoding = _read_text(target)
        if "\r\n" in text:
            old, new = (part.replace("\r\n", "\n").replace("\n", "\r\n") for part in (old, new))
        if (count := text.count(old)) != 1:
            raise ValueError(f"The text to replace must be in {_name(target)} once, and is there {count} times.")
        target.write_bytes(text.replace(old, new).encode(encoding))
        return _name(target)

    def delete_file(self, path: str) -> None:
        named = Path(local(path))
        (self._inside(named.parent, writing=True) / named.name).unlink()

    def _read_tables(self, paths: Sequence[str], stack: bool, options: dict[str, Any]) -> tuple[Any, list[Any]]:
        loaded = self._host.call("load_table", paths=paths, stack=stack, options=options)
        return read_table(inputs_dir() / loaded["file"]), loaded["notes"]

    def _new_file(self, path: str | Path) -> Path:
        target = self._inside(path, writing=True)
        target.parent.mkdir(parents=True, exist_ok=True)
        return target

    def _inside(self, path: str | Path, *, writing: bool = False) -> Path:
        """The sandbox is what enforces this. Here it gets a clear message, and holds where there is no sandbox."""
        real = Path(local(path)).resolve()
        is_in_a_folder = any(map(real.is_relative_to, folders))
        if real.is_relative_to(files_dir()) or (is_in_a_folder and not writing):
            return real
        cause = "in a read-only folder" if is_in_a_folder else "outside the workspace"
        raise PermissionError(f"{os.fspath(path)!r} is {cause}. Use a relative path.")


def registered(host: "Host", name: str, parameters: Sequence[str]) -> Callable[..., Any]:
    """A function for one of the deployer's tools, which runs on the server."""

    def call(*positional: Any, **named: Any) -> Any:
        if len(positional) > len(parameters):
            raise TypeError(f"Too many arguments for {name}({', '.join(parameters)}).")
        result = host.call(name, **dict(zip(parameters, positional, strict=False)), **named)
        return read_table(inputs_dir() / result["file"]) if "file" in result else result["value"]

    call.__name__ = call.__qualname__ = name
    return call


def _name(path: Path) -> str:
    return path.relative_to(files_dir()).as_posix() if path.is_relative_to(files_dir()) else str(path)


def _read_text(path: Path) -> tuple[str, str]:
    raw = path.read_bytes()
    encoding = encoding_of(raw)
    try:
        return raw.decode(encoding), "utf-8" if encoding == "ascii" else encoding
    except UnicodeError:
        raise ValueError(
            f"{_name(path)} is not text. load_table reads tables, and open(path, 'rb') anything."
        ) from None


def _print_notes(notes: list[dict[str, str]]) -> None:
    """One of each kind, since the model reads them all."""
    counts = Counter(note["code"] for note in notes)
    for note in notes:
        if count := counts.pop(note["code"], 0):
            print(f"Note: {note['message']}" + f" ({count - 1} more like it in .attrs['notes'])" * (count > 1))
