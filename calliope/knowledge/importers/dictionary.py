"""Reads a data dictionary or a glossary, from the cells of a CSV file, a workbook or a Markdown table."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from calliope.knowledge.importers.findings import Findings
from calliope.knowledge.importers.headers import Header
from calliope.knowledge.importers.names import TableFinder, parts_of
from calliope.sql.schema import TableSchema
from calliope.sql.scopes import Schema

LONGEST_SHEET_NAME = 31  # Excel cuts a longer one.
_LEADS = {"description": "", "note": "", "values": "Values: ", "unit": "Unit: ", "synonyms": "Also called: "}
_NOTHING = re.compile(r"[-–—?\s]*|n/?a|none|null|tbd|todo", re.IGNORECASE)
_WHOLE_TABLE = re.compile(r"[-–—*]*|n/a|[(<\[].*\b(table|tabelle|tabla|all)\b.*[)>\]]", re.IGNORECASE)


@dataclass(frozen=True)
class Sheet:
    name: str  # which may be its table's
    rows: list[tuple[str, list[str]]]  # each one's place, as a message names it, and its cells
    is_alone: bool = False  # in its file


@dataclass(frozen=True)
class _Row:
    cells: list[str]
    roles: dict[str, list[int]]

    def all(self, role: str) -> list[str]:
        return [self.cells[each] for each in self.roles.get(role, ()) if each < len(self.cells) and self.cells[each]]

    def first(self, role: str) -> str:
        return next(iter(self.all(role)), "")

    @property
    def said(self) -> str:
        texts = [(lead, text) for role, lead in _LEADS.items() for text in self.all(role)]
        return joined([*self.all("label"), *(lead + text for lead, text in texts if not _NOTHING.fullmatch(text))])


def read_sheet(sheet: Sheet, header: Header, schema: Callable[[], Schema], found: Findings) -> None:
    body = [(part, cells) for part, cells in sheet.rows[header.row + 1 :] if any(cells) and cells != header.cells]
    if "term" in header.roles and "column" not in header.roles:
        return _read_glossary(body, header.roles, "term", found)
    tables = TableFinder(schema())
    roles = _settled(header, [cells for _, cells in body], tables)
    if not roles.keys() & {"table", "column"}:
        return _read_glossary(body, roles, "name", found)

    titles = [sheet.name, *(cell for _, cells in sheet.rows[: header.row] for cell in cells)]
    named = [table.name for title in titles if title and (table := _table_in_title(title, tables))]
    current, namespace = named[-1] if named else "", ""
    for part, cells in body:
        row = _Row(cells, roles)
        if title := _as_title(row, tables.find(current, namespace), tables):
            current = title
            continue
        # A name that is given once holds for the rows below it.
        current, namespace = row.first("table") or current, row.first("schema") or namespace
        table, column = tables.find(current, namespace), row.first("column")
        if table and (about := row.first("table description")):
            found.take({"table": {"name": table.name, "description": about}}, part)
        if not (row.said or row.first("references")):
            continue
        if not _WHOLE_TABLE.fullmatch(column):
            _read_column(row, part, current, table, tables, found, may_search=sheet.is_alone)
        elif not row.first("table") and not (column and table):
            found.leave("It names neither a table nor a column.", part)
        elif table and row.said:
            found.take({"table": {"name": table.name, "description": row.said}}, part)
        elif not table:
            found.leave(f"There is no table {current!r}.", part)
    return None


def joined(texts: list[str]) -> str:
    """Puts texts one after another as sentences, less any whose words another holds."""
    words = {" " + " ".join(re.findall(r"\w+", text.casefold())) + " ": text for text in reversed(texts)}
    kept = [words[each] for each in reversed(words) if not any(each in other for other in words if other != each)]
    kept.sort(key=texts.index)
    return " ".join([*(text if text[-1] in ".!?;:。" else f"{text}." for text in kept[:-1]), *kept[-1:]])


def _read_glossary(body: list[tuple[str, list[str]]], roles: dict[str, list[int]], role: str, found: Findings) -> None:
    for part, cells in body:
        row = _Row(cells, roles)
        if row.first(role) and row.said:
            found.take({"documentation": f"{row.first(role)}: {row.said}"}, part)
        else:
            found.leave("It needs both a term and its meaning.", part)


def _read_column(
    row: _Row,
    part: str,
    table_name: str,
    table: TableSchema | None,
    tables: TableFinder,
    found: Findings,
    *,
    may_search: bool,
) -> None:
    name = row.first("column")
    paths = [*_paths(name, table, tables)]
    if not table_name and not paths:
        if whole := tables.find(name):
            return found.take({"table": {"name": whole.name, "description": row.said}}, part)
        paths = [path for each in tables.schema.tables.values() if may_search for path in _paths(name, each, tables)]
    if len(paths) == 1:
        if row.said:
            found.take({"column": {"name": paths[0], "description": row.said}}, part)
        target = re.sub(r"\s*\((.+)\)$", r".\1", re.sub(r"(?i)^(fk|references)?\W*(to )?", "", row.first("references")))
        for path in _paths(target, None, tables):
            found.take({"relationship": f"{paths[0]} = {path}"}, part)
    elif table:
        found.leave(f"{table.name} has no column {name!r}.", part)
    elif table_name or "." in name:
        found.leave(f"There is no table {table_name!r}." if table_name else f"There is no column {name!r}.", part)
    else:
        found.leave(f"Nothing says which table {name!r} is in, or that table does not exist.", part)
    return None


def _paths(name: str, table: TableSchema | None, tables: TableFinder) -> Iterator[str]:
    """Yields the column as `table.column`, if it is in this table or in one that its name begins with."""
    *qualifiers, bare = parts = parts_of(name)
    for owner, own in ((table, ".".join(parts)), (tables.find(".".join(qualifiers)), bare)):
        if owner and (column := owner.column(own) or owner.column(own.replace(" ", "_"))):
            yield f"{owner.name}.{column.name}"
            return


def _as_title(row: _Row, current: TableSchema | None, tables: TableFinder) -> str | None:
    """Returns the table that a row names if it holds nothing else, and so heads that table's rows."""
    text, *others = filter(None, row.cells)
    if others or (current and current.column(text)):
        return None
    if table := _table_in_title(text, tables):
        return table.name
    labelled = re.fullmatch(r"(?i)(?:table|view|tabelle|tabla)\s*[: ]\s*(\S+)", text)
    return labelled[1] if labelled else None


def _table_in_title(title: str, tables: TableFinder) -> TableSchema | None:
    """Finds the table in a title such as "orders", "Table: orders" or "2. Order lines"."""
    if table := tables.find(title) or tables.find(re.sub(r"^[\d.\s]+", "", title).replace(" ", "_")):
        return table
    if len(title) == LONGEST_SHEET_NAME:
        named = [each for each in tables.schema.tables.values() if each.name.casefold().startswith(title.casefold())]
        if len(named) == 1:
            return named[0]
    words = re.findall(r"\w[\w.$]*", title)
    named = [table for word in words if (table := tables.find(word))]
    is_marked = len(words) <= 3 or "`" in title or re.match(r"\S+\s*[:(–—-]", title)
    return named[0] if named and is_marked else None


def _settled(header: Header, body: list[list[str]], tables: TableFinder) -> dict[str, list[int]]:
    """Lets the cells decide which columns hold the names, where the header has no word for them or has several."""
    roles = dict(header.roles)
    known = tables.schema.tables.values()
    names = {
        "table": {table.bare_name.casefold() for table in known},
        "column": {column.name.casefold() for table in known for column in table.columns},
    }

    def cells_at(position: int) -> list[str]:
        return [cells[position] for cells in body if position < len(cells) and cells[position]]

    def share(role: str, position: int) -> float:
        cells = cells_at(position)
        return sum(parts_of(cell)[-1].casefold() in names[role] for cell in cells) / max(len(cells), 1)

    def unclaimed() -> list[int]:
        claimed = {position for role, positions in roles.items() if role != "name" for position in positions}
        return [position for position in range(len(header.cells)) if position not in claimed]

    for role in ("column", "table"):
        if candidates := roles.get(role) or [each for each in unclaimed() if share(role, each) >= 0.5]:
            roles[role] = [max((share(role, each), -each, each) for each in candidates)[2]]
    if not roles.keys() & {"description", "note", "label"}:
        wordy = [(sum(cell.count(" ") for cell in cells_at(each)), each) for each in unclaimed()]
        if wordy and max(wordy)[0] >= len(body):
            roles["description"] = [max(wordy)[1]]
    return roles
