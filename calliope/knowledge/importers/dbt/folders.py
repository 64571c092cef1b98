"""Finds the dbt projects among a folder's files, and reads each as one source."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from calliope.core import training_paths
from calliope.core.errors import InvalidInput, NotFound
from calliope.core.text_files import read_text
from calliope.knowledge.importers.dbt.documents import Node, load_json, load_yaml
from calliope.knowledge.importers.dbt.from_target import read_target
from calliope.knowledge.importers.dbt.from_yaml import DOCS_BLOCK, SECTIONS, read_project
from calliope.knowledge.importers.dbt.metrics import read_metrics
from calliope.knowledge.importers.dbt.project import Project
from calliope.knowledge.importers.dbt.semantic import SemanticLayer
from calliope.knowledge.importers.dbt.tables import Tables, read_tables
from calliope.knowledge.importers.findings import Findings
from calliope.sql.scopes import Schema

SETTINGS_FILE = "dbt_project.yml"
_ARTIFACT = re.compile(r"(semantic_manifest|manifest|catalog)\b[^/]*\.json$", re.IGNORECASE)
_READ_FOLDERS = {"model-paths": "models", "seed-paths": "seeds", "snapshot-paths": "snapshots", "docs-paths": "docs"}
_CODE_FOLDERS = {"macro-paths": "macros", "test-paths": "tests", "log-path": "logs"}


def read_dbt(files: dict[str, Path], schema: Callable[[], Schema]) -> tuple[list[Findings], set[str]]:
    """Returns what each project says, and the files that are no part of one."""
    rest, readings = dict(files), []
    roots = [name.removesuffix(SETTINGS_FILE) for name in files if PurePosixPath(name).name == SETTINGS_FILE]
    for root in sorted(roots, key=len, reverse=True):
        readings.append(_Folder(root, rest).read(schema))
    for root in sorted({name[: name.rfind("/") + 1] for name in rest if _is_artifact(name, rest[name])}):
        readings.append(_Folder(root, rest).read(schema, is_target=True))
    if any(path.suffix in training_paths.YAML for path in rest.values()):
        readings.append(_Folder("", rest).read(schema))
    return [found for found in readings if found.entries or found.left], set(rest)


def project_in(source: str) -> str:
    """The name of the dbt project that a source stands for, if it does."""
    last = source.rpartition("/")[2]
    return last.removeprefix("dbt:") if last.startswith("dbt:") else ""


def _is_artifact(name: str, path: Path) -> bool:
    if path.suffix != ".json":
        return False
    with path.open("rb") as file:
        start = file.read(2000).replace(b"\0", b"")
    return b"dbt_schema_version" in start or (b'"semantic_models"' in start and bool(_ARTIFACT.search(name)))


@dataclass
class _Folder:
    """A project's folder. The files that it reads or accounts for are taken out of `rest`."""

    root: str
    rest: dict[str, Path]
    found: Findings = field(default_factory=lambda: Findings(""))

    def read(self, schema: Callable[[], Schema], *, is_target: bool = False) -> Findings:
        names = list(self.rest)
        project = self._built(self.root) if is_target else self._written()
        # One file with no project's name is known as any other file is.
        is_one_file = len(names) == 1 and not project.name
        self.found.name = names[0] if is_one_file else f"{self.root}dbt:{project.name}"
        if project.relations or project.semantic_models or project.metrics:
            with self._reading(self.found.name):
                _teach(project, schema(), self.found)
        return self.found

    def _written(self) -> Project:
        settings = Node()
        if path := self.rest.pop(name := self.root + SETTINGS_FILE, None):
            with self._reading(name):
                settings = next(iter(load_yaml(path, name)), settings)
        is_project = path is not None

        def folders(defaults: dict[str, str]) -> tuple[str, ...]:
            given = [[each.text for each in settings[key].each()] or [default] for key, default in defaults.items()]
            return tuple(f"{self.root}{PurePosixPath(each)}/" for listed in given for each in listed if is_project)

        for folder in folders(_CODE_FOLDERS):
            if self._take(folder, training_paths.SQL + training_paths.YAML):
                self.found.leave("dbt's macros and tests say nothing of the data.", file=folder)
        if is_project and self._take(f"{self.root}README.md"):
            self.found.leave(
                "It is about the dbt project. To use it, train it by itself.", file=f"{self.root}README.md"
            )
        (target,) = folders({"target-path": "target"})[:1] or [None]
        documents = list(self._documents(is_project=is_project))
        if not documents and target:
            built = self._built(target)
            built.name = built.name or settings["name"].text
            if built.relations:
                self._code(folders(_READ_FOLDERS), set())
                return built
        if target:
            self._take(target)
        if not documents and not is_project:
            return Project()
        models = {each.name for document in documents for each in document["models"].each()}
        for folder in folders({"seed-paths": "seeds"}):
            self._take(folder, (".csv",))
        code_folders = folders({key: _READ_FOLDERS[key] for key in ("model-paths", "snapshot-paths")})
        return read_project(
            settings, documents, self._code(code_folders, set() if is_project else models), self._docs()
        )

    def _built(self, folder: str) -> Project:
        parts = {"manifest": Node(), "semantic": Node(), "catalog": Node()}
        for name, path in list(self.rest.items()):
            if name.startswith(folder) and "/" not in name.removeprefix(folder) and _is_artifact(name, path):
                del self.rest[name]
                with self._reading(name):
                    node = load_json(path, name)
                    kind = re.search(r"/dbt/(manifest|catalog)/", node["metadata"]["dbt_schema_version"].text)
                    if kind or isinstance(node["semantic_models"].value, list):
                        parts[kind[1] if kind else "semantic"] = node
                    else:
                        self.found.leave("Of what dbt builds, only the manifests and the catalog are read.", file=name)
        return read_target(**parts)

    def _documents(self, *, is_project: bool) -> Iterator[Node]:
        for name, path in list(self.rest.items()):
            if name.startswith(self.root) and path.suffix in training_paths.YAML:
                del self.rest[name]
                with self._reading(name):
                    documents = [each for each in load_yaml(path, name) if any(each[key] for key in SECTIONS)]
                    if not documents and not is_project:
                        self.rest[name] = path
                    yield from documents

    def _code(self, folders: tuple[str, ...], models: set[str]) -> dict[str, str]:
        """The models' SQL. It is read for their settings, and is not taken for saved queries."""
        code = {}
        for name, path in list(self.rest.items()):
            if path.suffix == ".sql" and (name.startswith(folders) or PurePosixPath(name).stem in models):
                with self._reading(name):
                    code[name.removeprefix(self.root)] = read_text(self.rest.pop(name))
        return code

    def _docs(self) -> dict[str, str]:
        docs: dict[str, str] = {}
        for name, path in list(self.rest.items()):
            if name.startswith(self.root) and path.suffix == ".md":
                with self._reading(name):
                    if blocks := DOCS_BLOCK.findall(read_text(path)):
                        docs |= {block: text.strip() for block, text in blocks}
                        del self.rest[name]
        return docs

    def _take(self, start: str, suffixes: tuple[str, ...] = ("",)) -> list[Path]:
        return [self.rest.pop(name) for name in list(self.rest) if name.startswith(start) and name.endswith(suffixes)]

    @contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (InvalidInput, NotFound) as error:
            self.found.is_whole = False
            self.found.leave(error.message, file=name)


def _teach(project: Project, schema: Schema, found: Findings) -> None:
    tables = Tables(project, schema)
    read_tables(project, tables, found)
    layer = SemanticLayer(project, tables, found)
    layer.read()
    read_metrics(project, layer, next((table.dialect for table in schema.tables.values()), ""), found)
