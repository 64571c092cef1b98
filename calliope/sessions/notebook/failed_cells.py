"""Leaves a failed cell out of a notebook, unless later cells build on what it had done before it failed."""

import ast
import builtins
import re
from collections.abc import Sequence

from calliope.sessions.notebook.actions import Ran
from calliope.sessions.notebook.variables import (
    Statements,
    as_python,
    names_bound,
    names_changed,
    names_needed,
    names_read_by_functions,
    statements_of,
)

LABEL = "# This cell failed. Later cells build on what it had done by then."
_FAULT_LINE = re.compile(r"^  Line (\d+)$", re.MULTILINE)
_FAULT_IN_FUNCTION = re.compile(r"^  Line \d+, in \w+$", re.MULTILINE)
_USES_FILES = re.compile(r"open|read|load|glob|dir|path|connect|_file|duckdb|shutil|\bos\.|^\s*!", re.IGNORECASE | re.M)


def trim_failed_cells(cells: Sequence[Ran]) -> None:
    """Sets the code of each that failed to what a rerun needs of it, which is mostly nothing."""
    if not any(cell.error for cell in cells):
        return
    read_on_call = names_read_by_functions([each for cell in cells for each in statements_of(cell.code)])
    needed: set[str] = set()
    files_are_used = False
    for cell in reversed([cell for cell in cells if cell.finished]):
        if cell.error:
            cell.code = _needed_part(cell, needed and needed | read_on_call, files_are_used and bool(cell.files))
        needed = names_needed(statements_of(cell.code), needed)
        files_are_used = files_are_used or bool(_USES_FILES.search(cell.code))


def _needed_part(cell: Ran, needed: set[str], for_its_files: bool) -> str:
    def matters(statements: Statements) -> bool:
        # An object that was changed may go by any other name.
        is_changed = names_changed(statements) and needed - set(dir(builtins))
        return bool(statements and (for_its_files or is_changed or names_bound(statements) & needed))

    if not (fault := _FAULT_LINE.search(cell.error or "")):
        return ""
    statements, line = statements_of(cell.code), int(fault[1])
    at_fault = [each for each in statements if each.lineno <= line <= (each.end_lineno or 0)]
    done = [each for each in statements if (each.end_lineno or 0) < line]
    is_half_done = (
        len(at_fault) > 1
        or any(isinstance(node, ast.stmt) for each in at_fault for node in ast.walk(each) if node is not each)
        or _FAULT_IN_FUNCTION.search(cell.error or "")
    )
    again = _failing_again(at_fault) if is_half_done and matters(at_fault) else ""
    if not (again or matters(done)):
        return ""
    lines = as_python(cell.code).split("\n")[: done[-1].end_lineno] if done else []
    if done and at_fault and done[-1].end_lineno == at_fault[0].lineno:  # They share a line.
        lines = list(map(ast.unparse, done))
    return "\n".join([LABEL, *lines, again]).rstrip()


def _failing_again(statements: Statements) -> str:
    """Wraps half-done statements in `try`, since only running them again stops them at the same place."""
    guard = ast.parse("try: pass\nexcept (Exception, SystemExit): pass").body[0]
    assert isinstance(guard, ast.Try)
    guard.body = list(statements)
    try:
        compile(code := ast.unparse(guard), "cell", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
    except (SyntaxError, ValueError, RecursionError):  # As with a stray `return`, which kept them from starting.
        return ""
    return code
