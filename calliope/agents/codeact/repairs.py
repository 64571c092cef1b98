"""Mends two habits of models in a cell, before it is shown or run. The rest of its text stays as written."""

import ast
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from calliope.agents.codeact.cells import nodes_of
from calliope.store.sessions import Upload

_PANDAS = {"pd", "pandas"}
_READERS = {"read_csv", "read_excel"}

# A node, and what to make of its text.
_Edit = tuple[ast.expr | ast.stmt, Callable[[str], str]]


def repaired(code: str, uploads: Sequence[Upload], request: str, is_unchanged: Callable[[str], bool]) -> str:
    if code.lstrip().startswith("%%"):  # Its body may be a script for elsewhere.
        return code
    readers = {name for name in _READERS if name not in request}
    for upload in (each for each in uploads if each.path in code):
        edits = _rereadings(code, upload, readers)
        if edits and is_unchanged(upload.path):
            code = _edited(code, edits)
    return _edited(code, list(_closing_return(code)))


def _rereadings(code: str, upload: Upload, readers: set[str]) -> list[_Edit]:
    """Left to its defaults, pandas gives another table than the model was shown: with the total row, say."""
    paths = {folder + upload.path for folder in ("", "./", "/data/")}
    nodes = nodes_of(code)
    # Within an f-string, a call cannot choose its own quotes.
    formatted = {part for node in nodes if isinstance(node, ast.JoinedStr) for part in ast.walk(node)}
    edits: list[_Edit] = []
    for call in (node for node in nodes if isinstance(node, ast.Call) and node not in formatted):
        if (read := _plain_reading(call, readers)) and read[0] in paths:
            edits.append(_to_load_table(call, read[0], _options(upload, read[1])))
    # A cell that names the file for anything else may be writing it.
    mentions = sum(isinstance(node, ast.Constant) and node.value in paths for node in nodes)
    return edits if mentions == len(edits) else []


def _plain_reading(call: ast.Call, readers: set[str]) -> tuple[str, str | None] | None:
    """The path and the sheet, if the call gives pandas nothing more."""
    match call.func:
        case ast.Attribute(ast.Name(module), reader) if module in _PANDAS and reader in readers:
            match call.args, call.keywords:
                case [ast.Constant(str(path))], []:
                    return path, None
                case [ast.Constant(str(path))], [ast.keyword("sheet_name", ast.Constant(str(sheet)))]:
                    return path, sheet
                case [ast.Constant(str(path)), ast.Constant(str(sheet))], [] if reader == "read_excel":
                    return path, sheet
    return None


def _options(upload: Upload, sheet: str | None) -> dict[str, Any]:
    if sheet is None:
        return upload.options
    for_this_sheet = upload.options.get("sheet", sheet) == sheet
    return (upload.options if for_this_sheet else {}) | {"sheet": sheet}


def _to_load_table(call: ast.Call, path: str, options: dict[str, Any]) -> _Edit:
    arguments = ", ".join([repr(path), *(f"{name}={value!r}" for name, value in options.items())])
    return call, lambda _: f"load_table({arguments})"


def _closing_return(code: str) -> Iterator[_Edit]:
    """Told only that it is outside a function, a small model writes it again in every cell."""
    match nodes_of(code):
        case [ast.Module([*_, ast.Return(ast.expr()) as statement]), *_]:
            yield statement, lambda text: f"print({text.removeprefix('return').lstrip()})"


def _edited(code: str, edits: list[_Edit]) -> str:
    if not edits:
        return code
    text = code.encode()  # ast counts columns in bytes
    starts = [0, *accumulate(map(len, text.splitlines(keepends=True)))]
    for node, rewrite in sorted(edits, key=lambda edit: (edit[0].lineno, edit[0].col_offset), reverse=True):
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        start, end = starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset
        text = text[:start] + rewrite(text[start:end].decode()).encode() + text[end:]
    return text.decode()
