"""Reads a data dictionary or a glossary, from the cells of a CSV file, a workbook or a Markdown table."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from calliope.core.text import joined
from calliope.knowledge.importers.findings import Findings
from calliope.knowledge.importers.headers import Header, role_of, settled_roles
from calliope.knowledge.importers.names import TableFinder, parts_of, table_in_title
from calliope.sql.schema import TableSchema
from calliope.sql.scopes import Schema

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
    roles = header.roles
    if "column" in roles or "term" not in roles:
        tables = TableFinder(schema())
        roles = settled_roles(header, [cells for _, cells in body], tables)
        if roles.keys() & {"table", "column"}:
            reader = _Dictionary(tables, found, may_search=sheet.is_alone)
            reader.read_cover(sheet.name, sheet.rows[: header.row])
            for part, cells in body:
                reader.read(_Row(cells, roles), part)
            if not (found.entries or found.left):
                found.leave("No row has a description.", None if sheet.is_alone else f"sheet {sheet.name!r}")
            read = {position for role, positions in roles.items() if role != "name" for position in positions}
            if unread := [cell for position, cell in enumerate(header.cells) if cell and position not in read]:
                found.leave("They are not read. Head one Notes to have it read.", f"columns {', '.join(unread)}")
            return
        if not all(map(role_of, filter(None, header.cells))):  # A list of products has names and descriptions too.
            found.leave("It names no table or column of the database.", None if sheet.is_alone else sheet.name)
            return
    for part, cells in body:
        _read_term(_Row(cells, roles), part, found)


def _read_term(row: _Row, part: str, found: Findings) -> None:
    if (term := row.first("term") or row.first("name")) and row.said:
        found.take({"documentation": f"{term}: {row.said}"}, part)
    else:
        found.leave("It needs both a term and its meaning.", part)


@dataclass
class _Dictionary:
    """Reads a sheet from the top. A table that is named once holds for the rows below."""

    tables: TableFinder
    found: Findings
    may_search: bool  # for a column whose table is not named. Among several sheets, the name may be a lost table's.
    table_name: str = ""
    namespace: str = ""
    has_titles: bool = False  # Rows of their own name the tables.

    @property
    def table(self) -> TableSchema | None:
        return self.tables.find(self.table_name, self.namespace)

    def read_cover(self, name: str, rows: list[tuple[str, list[str]]]) -> None:
        """Reads the sheet's name and the rows above its header, which may name and describe its table."""
        self.table_name = self._table_in(name)
        for part, cells in rows:
            first, *others = [*filter(None, cells)] or [""]
            role = role_of(first) if others else None
            if role in ("description", "table description"):
                self._describe(others[0], part)
            elif role == "table":
                self.table_name = others[0]
            else:
                self.table_name = self._table_in(first) or self.table_name

    def read(self, row: _Row, part: str) -> None:
        text, *others = filter(None, row.cells)
        is_title = not others and (text == row.cells[0] or not row.said) and not self._path(text, self.table)
        # The rows under a table that is gone must not describe the one above it.
        may_be_gone = self.has_titles and re.fullmatch(r"[\w.]+", text)
        if is_title and (title := self._table_in(text) or (text if may_be_gone else "")):
            self.table_name, self.has_titles = title, "table" not in row.roles
            return
        named, column = row.first("table"), row.first("column")
        if not column and self._path(named, None):
            named, column = "", named
        self.table_name, self.namespace = named or self.table_name, row.first("schema") or self.namespace
        self._describe(row.first("table description"), part)
        if not _WHOLE_TABLE.fullmatch(column):
            self._read_column(column, row, part)
        elif row.first("term"):
            _read_term(row, part, self.found)
        elif named or column:
            self._describe(row.said, part)
        elif row.said:
            self.found.leave("It names neither a table nor a column.", part)

    def _describe(self, text: str, part: str) -> None:
        if text and (table := self.table):
            self.found.take({"table": {"name": table.name, "description": text}}, part)
        elif text and self.table_name:
            self.found.leave(f"There is no table {self.table_name!r}.", part)

    def _read_column(self, name: str, row: _Row, part: str) -> None:
        path = self._path(name, self.table)
        if not (path or self.table_name):
            if (table := self.tables.find(name)) and row.said:
                self.found.take({"table": {"name": table.name, "description": row.said}}, part)
                return
            paths = {self._path(name, each) for each in self.tables.schema.tables.values() if self.may_search} - {None}
            path = paths.pop() if len(paths) == 1 else None
        if path is None:
            self.found.leave(self._why_not(name), part)
            return
        if row.said:
            self.found.take({"column": {"name": path, "description": joined([*row.all("term"), row.said])}}, part)
        written = re.sub(r"(?i)^(?:(?:fk|references|to)\b|\W)+", "", row.first("references"))
        if target := self._path(re.sub(r"\s*\((.+)\)$", r".\1", written), None):
            self.found.take({"relationship": f"{path} = {target}"}, part)

    def _why_not(self, column: str) -> str:
        if table := self.table:
            return f"{table.name} has no column {column!r}."
        if self.table_name:
            return f"There is no table {self.table_name!r}."
        return f"There is no column {column!r}." if "." in column else f"No table is named for {column!r}."

    def _path(self, name: str, table: TableSchema | None) -> str | None:
        """The column as `table.column`, if it is in this table or in one that its name begins with."""
        *qualifiers, bare = parts = parts_of(name)
        for owner, own in ((table, ".".join(parts)), (self.tables.find(".".join(qualifiers), self.namespace), bare)):
            if owner and (column := owner.column(own) or owner.column(own.replace(" ", "_"))):
                return f"{owner.name}.{column.name}"
        return None

    def _table_in(self, title: str) -> str:
        """The table that a title names. One that says "Table:" counts even if there is no such table."""
        if table := table_in_title(title, self.tables):
            return table.name
        labelled = re.fullmatch(r"(\w+)\s*:\s*(\S+)", title)
        return labelled[2] if labelled and role_of(labelled[1]) == "table" else ""
