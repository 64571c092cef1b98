"""Mends habits of models in a cell, before it is shown or run. The rest of its text stays as written."""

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
    code = _edited(code, list(_tests_for_text(code)))
    return _edited(code, list(_closing_return(code)))


def _rereadings(code: str, upload: Upload, readers: set[str]) -> list[_Edit]:
    """Left to its defaults, pandas gives another table than the model was shown: with the total row, say."""
    paths = {folder + upload.path for folder in ("", "./", "/data/")}
    nodes = nodes_of(code)
    edits: list[_Edit] = []
    for call in (node for node in _editable(nodes) if isinstance(node, ast.Call)):
        if (read := _plain_reading(call, readers)) and read[0] in paths:
            edits.append(_to_load_table(call, read[0], _options(upload, read[1])))
    # A cell that names the file for anything else may be writing it.
    mentions = sum(isinstance(node, ast.Constant) and node.value in paths for node in nodes)
    return edits if mentions == len(edits) else []


def _plain_reading(call: ast.Call, readers: set[str]) -> tuple[str, str | None] | None:
    """The path and the sheet, if the call gives the reader nothing more."""
    match call.func:
        case ast.Name("load_table") if not call.keywords:
            match call.args:
                case [ast.Constant(str(path))]:
                    return path, None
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


def _tests_for_text(code: str) -> Iterator[_Edit]:
    """Models learned that a text column's dtype is `object`. Since pandas 3 it is `str`, and such a test finds none."""
    comparisons = [node for node in _editable(nodes_of(code)) if isinstance(node, ast.Compare) and _is_dtype(node.left)]
    if any("'str'" in ast.unparse(each) for each in comparisons):  # The cell knows, or is a copy of a mended one.
        return
    for comparison in comparisons:
        match comparison.ops, comparison.comparators:
            case [ast.Eq() | ast.NotEq()], [kind] if _is_object(kind):
                yield _or_str(comparison)
            case [ast.In() | ast.NotIn()], [ast.List(kinds) | ast.Tuple(kinds)] if any(map(_is_object, kinds)):
                yield next(filter(_is_object, kinds)), lambda text: f"{text}, 'str'"


def _is_dtype(node: ast.expr) -> bool:
    match node:
        case ast.Call(ast.Name("str"), [dtype]) | ast.Attribute(dtype, "name"):
            return _is_dtype(dtype)
        case ast.Name("dtype") | ast.Attribute(attr="dtype" | "dtypes") | ast.Subscript(ast.Attribute(attr="dtypes")):
            # The mended test reads it twice, and edits must not overlap.
            return not any(isinstance(part, ast.Call | ast.Compare) for part in ast.walk(node))
    return False


def _is_object(node: ast.expr) -> bool:
    return ast.unparse(node) in {"object", "'object'", "'O'", "np.object_"}


def _or_str(comparison: ast.Compare) -> _Edit:
    """With `|` and `&`, since `df.dtypes` is a Series."""
    as_str = ast.unparse(ast.Compare(comparison.left, comparison.ops, [ast.Constant("str")]))
    joint = "|" if isinstance(comparison.ops[0], ast.Eq) else "&"
    return comparison, lambda text: f"(({text}) {joint} ({as_str}))"


def _closing_return(code: str) -> Iterator[_Edit]:
    """Told only that it is outside a function, a small model writes it again in every cell."""
    match nodes_of(code):
        case [ast.Module([*_, ast.Return(ast.expr()) as statement]), *_]:
            yield statement, lambda text: f"print({text.removeprefix('return').lstrip()})"


def _editable(nodes: list[ast.AST]) -> list[ast.AST]:
    """Within an f-string, an edit cannot choose its own quotes."""
    formatted = {part for node in nodes if isinstance(node, ast.JoinedStr) for part in ast.walk(node)}
    return [node for node in nodes if node not in formatted]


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
