"""Reads Markdown and plain text: an item for each paragraph, under its heading."""

import re
from collections.abc import Callable

from calliope.core.errors import InvalidInput, NotFound
from calliope.knowledge.importers.dictionary import Sheet, read_sheet
from calliope.knowledge.importers.findings import Findings, tidied
from calliope.knowledge.importers.headers import find_header
from calliope.sql.scopes import Schema

_TABLE = re.compile(r"(?m)^.*\|.*\n[ \t]*\|?[ \t]*:?-+:?[ \t]*\|[-:| \t]*(?:\n.*\|.*)+")


def read_prose(text: str, schema: Callable[[], Schema], found: Findings) -> None:
    heading, line = "", 1
    for paragraph in re.split(r"(\n\s*\n|\n(?=#+ ))", tidied(text)):
        start, line = line, line + paragraph.count("\n")
        if titled := re.match(r"\s*#+ +(.*)", paragraph):
            heading, paragraph = titled[1].strip(), paragraph[titled.end() :]
        if table := _TABLE.search(paragraph):
            lines = enumerate(table[0].split("\n"), start + paragraph.count("\n", 0, table.start()))
            rows = [(f"line {number}", _cells(row)) for number, row in lines]
            if _read_as_dictionary(Sheet(heading, [rows[0], *rows[2:]]), schema, found):
                paragraph = paragraph[: table.start()] + paragraph[table.end() :]
        if paragraph.strip():
            said = "\n".join(each.rstrip() for each in paragraph.strip().splitlines())
            found.take({"documentation": f"{heading}: {said}" if heading else said}, f"line {start}")


def _cells(row: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", row.strip().removeprefix("|"))
    return [re.sub(r"`|\*\*|\\(?=[|_])", "", re.sub(r"<br ?/?>", " ", cell)).strip() for cell in cells]


def _read_as_dictionary(sheet: Sheet, schema: Callable[[], Schema], found: Findings) -> bool:
    """Reads a table as a dictionary if it describes real columns. Any other stays a part of the text."""
    header = find_header([sheet.rows[0][1]])
    if not header or "column" not in header.roles:
        return False
    trial = Findings(found.name)
    try:
        read_sheet(sheet, header, schema, trial)
    except (InvalidInput, NotFound):  # With no one datasource, the text is for all of them.
        return False
    if is_dictionary := any("column" in entry.fields for entry in trial.entries):
        found.entries += trial.entries
        found.left += trial.left
    return is_dictionary
