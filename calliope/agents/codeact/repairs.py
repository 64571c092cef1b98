"""Mends two habits of models in a cell, before it is shown or run. The rest of its text stays as written."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import accumulate

from calliope.agents.codeact.cells import nodes_of
from calliope.store.sessions import Upload

_PANDAS = {"pd", "pandas"}
_READERS = {"read_csv", "read_excel"}

_Edit = tuple[ast.expr | ast.stmt, str]


def repaired(code: str, uploads: Sequence[Upload], request: str) -> str:
    by_path = {folder + upload.path: upload for upload in uploads for folder in ("", "./", "/data/")}
    readers = {name for name in _READERS if name not in request}
    code = _edited(code, list(_rereadings(code, by_path, readers)))
    return _edited(code, list(_closing_return(code)))


def _rereadings(code: str, uploads: dict[str, Upload], readers: set[str]) -> Iterator[_Edit]:
    """Left to its defaults, pandas gives another table than the model was shown: with the total row, say."""
    # A whole expression is written anew, since a call within an f-string cannot choose its own quotes.
    around = (node for node in nodes_of(code) if isinstance(node, ast.stmt | ast.withitem))
    for expression in (part for node in around for part in ast.iter_child_nodes(node) if isinstance(part, ast.expr)):
        calls = [node for node in ast.walk(expression) if isinstance(node, ast.Call)]
        if sum(_turn_to_load_table(call, uploads, readers) for call in calls):
            with suppress(ValueError):  # Python 3.11 allows no backslash there.
                yield expression, ast.unparse(expression)


def _turn_to_load_table(call: ast.Call, uploads: dict[str, Upload], readers: set[str]) -> bool:
    match call.func, call.args, call.keywords:
        case ast.Attribute(ast.Name(module), reader), [ast.Constant(str(path))], []:
            chosen = {}
        case ast.Attribute(ast.Name(module), reader), [ast.Constant(str(path))], [
            ast.keyword("sheet_name", ast.Constant(str(sheet)))
        ]:
            chosen = {"sheet": sheet}
        case _:
            return False
    if module not in _PANDAS or reader not in readers or path not in uploads:
        return False
    options = uploads[path].options | chosen
    call.func = ast.Name("load_table")
    call.keywords = [ast.keyword(name, ast.Constant(value)) for name, value in options.items()]
    return True


def _closing_return(code: str) -> Iterator[_Edit]:
    """Told only that it is outside a function, a small model writes it again in every cell."""
    match nodes_of(code):
        case [ast.Module([*_, ast.Return(ast.expr() as value) as statement]), *_]:
            yield statement, f"print({ast.unparse(value)})"


def _edited(code: str, edits: list[_Edit]) -> str:
    if not edits:
        return code
    text = code.encode()  # ast counts columns in bytes
    starts = [0, *accumulate(map(len, text.splitlines(keepends=True)))]
    for node, new in sorted(edits, key=lambda edit: (edit[0].lineno, edit[0].col_offset), reverse=True):
        assert node.end_lineno is not None
        assert node.end_col_offset is not None
        start, end = starts[node.lineno - 1] + node.col_offset, starts[node.end_lineno - 1] + node.end_col_offset
        text = text[:start] + new.encode() + text[end:]
    return text.decode()
