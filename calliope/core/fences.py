"""Finds the fenced blocks in a model's reply.

Markdown's own rules will not do: models open a fence after a sentence, close one at the end of a line of code, and
write fences inside a cell's strings.
"""

import re
from collections.abc import Iterator
from textwrap import dedent

PYTHON = ("python", "py", "python3", "ipython")

_OPENING = re.compile(r"(?P<mark>```+|~~~+)(?P<header>[ \t]*(?P<language>[\w+-]*)(?: +\w+=\S+)*[ \t]*\r?\n)?")
_STRING = r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\""""
_LONG_STRING_OR_COMMENT = r"""'''(?:\\.|[^\\])*?'''|\"\"\"(?:\\.|[^\\])*?\"\"\"|\#[^\n`~]*"""


def fenced_blocks(reply: str) -> list[tuple[str, str]]:
    """Each block's language, in lower case or empty, and its text. The last may be left open, as by a stop sequence."""
    return [(language, body) for language, body, _ in _pieces(reply) if body and language is not None]


def blocks_and_prose(reply: str) -> list[tuple[str | None, str]]:
    """The blocks, and in its place the text around them, whose language is None."""
    return [(language, body) for language, body, _ in _pieces(reply) if body.strip()]


def leaves_fence_open(reply: str) -> bool:
    return any(is_open for _, _, is_open in _pieces(reply))


def _pieces(reply: str) -> Iterator[tuple[str | None, str, bool]]:
    position = prose_start = 0
    while opening := _OPENING.search(reply, position):
        language, position = (opening["language"] or "").lower(), opening.end()
        closing = _closing(reply, opening, is_python=language in (*PYTHON, ""))
        is_only_mentioned = not opening["header"] and reply[: opening.start()].rpartition("\n")[2].strip()
        if is_only_mentioned and (closing is None or "\n" in reply[position : closing.start()]):
            continue
        yield None, reply[prose_start : opening.start()], False
        yield language, dedent(reply[position : closing.start() if closing else None]).strip(), closing is None
        position = prose_start = closing.end() if closing else len(reply)
    yield None, reply[prose_start:], False


def _closing(reply: str, opening: re.Match[str], *, is_python: bool) -> re.Match[str] | None:
    """The first mark that is outside the code's strings, and starts or ends a line."""
    mark = f"{opening['mark']}+"
    closing = rf"^[ \t]*{mark}(?![\w`~])|{mark}(?=[ \t\r]*$)" if opening["header"] else mark
    skipped = f"{_LONG_STRING_OR_COMMENT}|{_STRING}" if is_python else _STRING
    pieces = re.compile(f"(?P<closing>{closing})|{skipped}", re.MULTILINE | re.DOTALL)
    return next((piece for piece in pieces.finditer(reply, opening.end()) if piece["closing"]), None)
