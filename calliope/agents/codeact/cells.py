"""Reads a cell before it runs: takes it out of the reply, and tells whether it makes up its data."""

import ast
import re
from contextlib import suppress

from calliope.core.fences import PYTHON, fenced_blocks, leaves_fence_open
from calliope.runs.figures import unverified_figures

_MAGIC = re.compile(r"^[ \t]*[%!].*", re.MULTILINE)
_DATA_FILE = re.compile(r"[\w.-]+\.(?:csv|tsv|txt|xlsx?|jsonl?|parquet|db|sqlite|zip|gz)\b", re.IGNORECASE)
_READ_ERROR = re.compile(
    r"\b(FileNotFoundError|PermissionError|IsADirectoryError|ParserError|EmptyDataError|UnicodeDecodeError|BadZipFile"
    r"|ArrowInvalid|JSONDecodeError)\b"
)
_READERS = re.compile(r"read_\w+|open|loadtxt|genfromtxt|load_workbook|ExcelFile")
_TABLE_MAKERS = {"DataFrame", "Series", "from_dict", "from_records", "StringIO"}


def extract_code(reply: str, *, is_expected: bool = False) -> str | None:
    """The cell in a reply. Unless one `is_expected`, text that is not marked as Python counts only if it prints."""
    blocks = fenced_blocks(reply)
    if labelled := [body for language, body in blocks if language in PYTHON]:
        return "\n".join(labelled)
    unlabelled = [body for language, body in blocks if not language] if blocks else [reply]
    is_code = _does_something if is_expected else lambda text: "print" in _called(text)
    return next(filter(is_code, unlabelled), None)


def words_before(reply: str) -> str:
    return re.split("```|~~~", reply)[0].strip()


def ends_in_a_string(reply: str) -> bool:
    """Whether the reply stops within one of its cell's strings, with the fence still open."""
    try:
        ast.parse(extract_code(reply) or "")
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        return str(error).startswith("unterminated") and leaves_fence_open(reply)
    return False


def failed_to_read(error: str) -> bool:
    return bool(_READ_ERROR.search(error))


def named_files(message: str) -> list[str]:
    return _DATA_FILE.findall(message)


def only_writes(code: str, file_name: str) -> bool:
    """Whether the cell names the file, and reads none."""
    return file_name in code and not any(_READERS.fullmatch(name) for name in _called(code))


def makes_up_data(code: str, shown: str) -> bool:
    """Whether the cell builds a table from random numbers or from numbers that nobody gave it."""
    if not _TABLE_MAKERS & set(_called(code)):
        return False
    if re.search(r"\brandom\.|\bdefault_rng\b|\bfrom random\b", code):
        return True
    listed = [
        str(element.value)
        for node in nodes_of(code)
        for element in _elements(node)
        if isinstance(element, ast.Constant) and element.value not in (0, 1)
    ]
    return len(unverified_figures("; ".join(listed), shown)) > 1


def nodes_of(code: str) -> list[ast.AST]:
    """The module first, and none if it is not Python. A line of IPython's counts as blank, so positions hold."""
    for text in (code, _MAGIC.sub("", code)):
        with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
            return list(ast.walk(ast.parse(text)))
    return []


def _elements(node: ast.AST) -> list[ast.expr | ast.Constant]:
    if isinstance(node, ast.List):
        return [part for each in node.elts for part in (each.elts if isinstance(each, ast.Tuple) else [each])]
    if isinstance(node, ast.Dict):
        return list(node.values)
    is_typed_out_table = isinstance(node, ast.Constant) and str(node.value).count("\n") > 1
    return [node] if isinstance(node, ast.Constant) and is_typed_out_table else []


def _does_something(text: str) -> bool:
    """One word of prose parses as Python too."""
    return any(isinstance(node, ast.Call | ast.Assign | ast.Import | ast.ImportFrom) for node in nodes_of(text))


def _called(code: str) -> list[str]:
    functions = (node.func for node in nodes_of(code) if isinstance(node, ast.Call))
    return [getattr(function, "attr", None) or getattr(function, "id", "") for function in functions]
