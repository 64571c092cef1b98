"""Tells from a cell's text which variables it needs, binds and may change. In doubt, it says that it does."""

import ast
import builtins
import functools
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from calliope.sandbox.guest.names import names_read
from calliope.sandbox.guest.tools import NAMES

Statements = Sequence[ast.stmt]

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_DRAWING = {"plt", "px", "go", "sns"}  # A figure does not outlast its cell.
_MUTATORS = {
    *("add", "append", "insert", "pop", "put", "putmask", "place", "copyto", "resize", "sort", "update"),
    *("sample", "set_option", "to_sql", "next", "exec", "eval", "setattr", "delattr", "delete_file"),
}


def as_python(code: str) -> str:
    """The cell as the kernel runs it: with calls for its magics, and with the line numbers of its traceback."""
    from IPython.core.inputtransformer2 import TransformerManager

    with suppress(Exception):  # Whatever the tokenizer makes of text that is not Python.
        return str(TransformerManager().transform_cell(code))  # type: ignore[no-untyped-call]
    return code


def statements_of(code: str) -> list[ast.stmt]:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        return ast.parse(as_python(code)).body
    return []


def names_needed(statements: Statements, afterwards: set[str]) -> set[str]:
    """The names that must exist before these statements, if those in `afterwards` must exist after them."""
    needed = set(afterwards)
    for statement in reversed(statements):
        if isinstance(statement, (ast.Assign, ast.Import, ast.ImportFrom, *_DEFINITIONS)):
            needed -= _certainly_bound(statement)
        needed |= names_read(statement)
        for call in (node for node in ast.walk(statement) if isinstance(node, ast.Call) and _runs_text(node)):
            needed.update(re.findall(r"\w+", ast.unparse(call).replace("\\n", " ")))
    return needed


def names_read_by_functions(statements: Statements) -> set[str]:
    """The names that the functions defined here read when called, which may be in any later cell."""
    functions = (node for node in _nodes(statements) if isinstance(node, (ast.Lambda, *_DEFINITIONS)))
    return {name for function in functions for name in names_read(function)}


def names_bound(statements: Statements) -> set[str]:
    names = set()
    for node in _nodes(statements):
        if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            names.add(node.id)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, _DEFINITIONS):
            names.add(node.name)
    return names


def names_changed(statements: Statements) -> set[str]:
    """The names of earlier objects that these statements may change in place."""
    changed, made_here = set[str](), set[str]()
    for statement in statements:
        for node in ast.walk(statement):
            if isinstance(node, ast.Attribute | ast.Subscript) and not isinstance(node.ctx, ast.Load):
                changed |= {_root(node)} - made_here
            elif isinstance(node, ast.AugAssign):
                changed |= {_root(node.target)} - made_here
            elif isinstance(node, ast.Call) and not _only_reads(node):
                changed |= names_read(node) - made_here
        made_here -= names_bound([statement])
        if isinstance(statement, ast.Assign) and _makes_an_object(statement.value):
            made_here |= _certainly_bound(statement)
    return changed


def _makes_an_object(value: ast.expr) -> bool:
    if isinstance(value, ast.Subscript):  # `frame[frame.a > 1]` does, and `frames["a"]` does not.
        return isinstance(value.slice, ast.Compare | ast.BinOp | ast.List | ast.Call)
    if isinstance(value, ast.Call):
        return _only_reads(value) and getattr(value.func, "attr", None) != "get"
    return isinstance(value, ast.BinOp | ast.Constant | ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp)


def _certainly_bound(statement: ast.stmt) -> set[str]:
    if isinstance(statement, ast.Assign):
        targets = (node for target in statement.targets for node in ast.walk(target))
        return {node.id for node in targets if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return {statement.name} if isinstance(statement, _DEFINITIONS) else names_bound([statement])


def _only_reads(call: ast.Call) -> bool:
    if any(keyword.arg in ("inplace", "out") for keyword in call.keywords):
        return False
    if isinstance(call.func, ast.Attribute):
        return _root(call.func) in _DRAWING or call.func.attr in _reading_methods()
    return getattr(call.func, "id", None) in {*dir(builtins), *NAMES, "display"} - _MUTATORS


def _runs_text(call: ast.Call) -> bool:
    """Whether a call runs text as code, as `eval` and a magic do."""
    return _root(call) in ("eval", "exec", "get_ipython")


@functools.cache
def _reading_methods() -> set[str]:
    """The methods that change nothing: all of pandas' and NumPy's but the few in `_MUTATORS`."""
    import numpy as np
    import pandas as pd

    texts, dates = pd.Series([""]).str, pd.Series(pd.to_datetime([0])).dt
    kinds = (pd, pd.DataFrame, pd.Series, texts, dates, np, str)
    return {name for kind in kinds for name in dir(kind) if not name.startswith("_")} - _MUTATORS


def _root(node: ast.expr) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return getattr(node, "id", "")


def _nodes(statements: Statements) -> Iterator[ast.AST]:
    return (node for statement in statements for node in ast.walk(statement))
