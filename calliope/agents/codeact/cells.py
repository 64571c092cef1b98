"""Reads a cell before it runs: takes it out of the reply, and tells whether it makes up its data."""

import ast
import re
from contextlib import suppress

from calliope.agents.replies import without_reasoning
from calliope.core.fences import PYTHON, fenced_blocks
from calliope.runs.figures import unverified_figures

_MAGIC = re.compile(r"^[ \t]*[%!].*", re.MULTILINE)
_DATA_FILE = re.compile(r"[\w.-]+\.(?:csv|tsv|txt|xlsx?|jsonl?|parquet|db|sqlite|zip|gz)\b", re.IGNORECASE)
_READ_ERROR = re.compile(
    r"\b(FileNotFoundError|PermissionError|IsADirectoryError|ParserError|EmptyDataError|UnicodeDecodeError|BadZipFile"
    r"|ArrowInvalid|JSONDecodeError)\b"
)
_ASKS_FOR_MADE_UP_DATA = re.compile(
    r"\b(random\w*|simulat\w+|synthetic|fake|dummy|mock|made.up|generate"
    r"|(sample|example|test|toy) (data\w*|table|rows))\b",
    re.IGNORECASE,
)
_READERS = re.compile(r"read_\w+|open|loadtxt|genfromtxt|load_workbook|ExcelFile")
_TABLE_MAKERS = {"DataFrame", "Series", "from_dict", "from_records", "StringIO"}


def extract_code(reply: str) -> str | None:
    reply = without_reasoning(reply)
    blocks = fenced_blocks(reply)
    if labelled := [body for language, body in blocks if language in PYTHON]:
        return "\n".join(labelled)
    unlabelled = [body for language, body in blocks if not language] if blocks else [reply]
    return next((text for text in unlabelled if _does_something(text)), None)


def failed_to_read(error: str) -> bool:
    return bool(_READ_ERROR.search(error))


def named_files(message: str) -> list[str]:
    return _DATA_FILE.findall(message)


def opens(code: str, file_name: str) -> bool:
    """Whether the cell names the file and reads some file."""
    return file_name in code and any(_READERS.fullmatch(name) for name in _called(code))


def makes_up_data(code: str, request: str, shown: str) -> bool:
    """Whether the cell builds a table, reading none, from random numbers or from numbers that nobody gave it."""
    if _ASKS_FOR_MADE_UP_DATA.search(request) or not _TABLE_MAKERS & set(_called(code)):
        return False
    if re.search(r"\brandom\.|\bdefault_rng\b|\bfrom random\b", code):
        return True
    listed = [
        str(element.value)
        for node in nodes_of(code)
        for element in _elements(node)
        if isinstance(element, ast.Constant) and element.value not in (0, 1)
    ]
    return len(unverified_figures("; ".join(listed), f"{request}\n{shown}")) > 1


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
