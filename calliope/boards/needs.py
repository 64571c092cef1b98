"""Finds the earlier cells and the files that an answer's cells build on. In doubt, it keeps one."""

import ast
import builtins
import re
from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatch
from pathlib import PurePosixPath

from calliope.sessions.notebook.actions import Ran
from calliope.sessions.notebook.variables import (
    names_bound,
    names_changed,
    names_needed,
    names_read_by_functions,
    statements_of,
)

_LIBRARIES = {"pd", "np", "plt", "px", "sns", "go", "print", "display", "save_visualization"}
_OPENS_A_FILE = re.compile(r"(?:\bopen|read|load|File)\w*\(")
_LISTS_FILES = re.compile(r"\b(?:list_directory|listdir|iterdir|scandir|walk)\(|load_table\(\s*['\"]\./?['\"]")


def cells_needed(earlier: Sequence[Ran], own: Sequence[Ran]) -> tuple[list[Ran], set[str]]:
    """Those of the `earlier` cells that must run before `own`, and the names that must then exist beforehand."""
    statements = [each for cell in own for each in statements_of(cell.code)]
    needed = names_needed(statements, set()) | names_read_by_functions(statements)
    kept: list[Ran] = []
    for cell in reversed(earlier):
        statements = statements_of(cell.code)
        its_files = files_read([*kept, *own], [file["path"] for file in cell.files])
        results_it_brings = cell.results.keys() - {name for each in (*kept, *own) for name in each.results}
        if its_files or not needed.isdisjoint(_names_touched(statements) | results_it_brings):
            kept.insert(0, cell)
            needed = names_needed(statements, needed) | names_read_by_functions(statements)
    return kept, needed


def files_read(cells: Iterable[Ran], paths: Collection[str]) -> list[str]:
    code = "\n".join(cell.code for cell in cells)
    if _LISTS_FILES.search(code):
        return list(paths)
    patterns = [PurePosixPath(text).name for text in _file_patterns(statements_of(code))]
    names = {path: PurePosixPath(path).name for path in paths}
    return [
        path
        for path, name in names.items()
        if re.search(rf"(?<![\w-]){re.escape(name)}(?!\w)", code) or any(fnmatch(name, each) for each in patterns)
    ]


def reads_data(cell: Ran) -> bool:
    """If it does not, all that it shows was typed into it."""
    names = names_needed(statements_of(cell.code), set()) - _LIBRARIES - set(dir(builtins))
    return bool(names or _OPENS_A_FILE.search(cell.code))


def _names_touched(statements: Sequence[ast.stmt]) -> set[str]:
    """A call of a library's function is no change to the library."""
    return names_bound(statements) | (names_changed(statements) - _LIBRARIES)


def _file_patterns(statements: Sequence[ast.stmt]) -> Iterable[str]:
    """Globs, and f-strings as globs."""
    for node in (node for statement in statements for node in ast.walk(statement)):
        match node:
            case ast.Constant(value=str(text)) if "*" in text and " " not in text:
                yield text
            case ast.JoinedStr(values=[*parts, ast.Constant(value=str(ending))]) if re.search(r"\.\w+\Z", ending):
                yield "".join(str(each.value) if isinstance(each, ast.Constant) else "*" for each in parts) + ending
