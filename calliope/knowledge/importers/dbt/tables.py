"""Matches a project's models and sources to the database's tables, and reads their descriptions and tests."""

import re
from collections.abc import Iterator
from typing import Any

from calliope.core.errors import InvalidInput
from calliope.knowledge.importers.dbt.project import Key, Project, Relation, Rule, key_in
from calliope.knowledge.importers.findings import Findings, refusal
from calliope.knowledge.importers.names import TableFinder, is_in, parts_of
from calliope.sql.schema import TableSchema
from calliope.sql.scopes import Schema

_UNIQUE = (
    *("unique", "primary_key", "unique_combination_of_columns"),
    *("expect_column_values_to_be_unique", "expect_compound_columns_to_be_unique"),
)
_JOINS = ("relationships", "foreign_key")
_VALUES = ("accepted_values", "expect_column_values_to_be_in_set")
_READ = {*_UNIQUE, *_JOINS, *_VALUES}
_UNQUOTED = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?|true|false", re.IGNORECASE)
_TEXT_TYPE = re.compile(r"char|text|string|enum", re.IGNORECASE)


class Tables:
    """The table of each model and source."""

    def __init__(self, project: Project, schema: Schema) -> None:
        self.finder = TableFinder(schema)
        self._relations = project.relations
        claims: dict[str, list[Relation]] = {}
        raw = {
            (each.namespace.casefold(), each.table.casefold()) for each in project.relations.values() if each.key[1:]
        }
        built = [
            each
            for each in schema.tables.values()
            if ((each.namespace or "").casefold(), each.bare_name.casefold()) not in raw
        ]
        # YAML does not say which schema the models are built in, but it is not a source's.
        models = TableFinder(Schema(built))
        for relation in project.relations.values():
            names = relation.table, relation.namespace
            if not relation.is_ephemeral and (table := self.finder.find(*names) or models.find(*names)):
                claims.setdefault(table.name, []).append(relation)
        self.by_key: dict[Key, TableSchema] = {}
        for name, rivals in claims.items():
            # The source raw.orders, which the datasource does not show, must not describe the model orders.
            table = schema.tables[name]
            best = max((_fit(each, table), each.namespace.casefold()) for each in rivals)
            self.by_key |= {each.key: table for each in rivals if each.namespace.casefold() == best[1]}

    def referred_to(self, text: str) -> TableSchema:
        """Finds the table that a `ref()`, a `source()` or a plain name stands for."""
        key = key_in(text)
        table = self.by_key.get(key) if key in self._relations else self.finder.find(key[-1] if key else text)
        if table is None:
            raise refusal(f"{'.'.join(key) if key else text} is not in the database.")
        return table


def read_tables(project: Project, tables: Tables, found: Findings) -> None:
    if others := {rule.name for relation in project.relations.values() for rule in relation.rules} - _READ:
        found.leave("Only tests of keys, joins and accepted values are read.", f"tests {', '.join(sorted(others))}")
    for relation in project.relations.values():
        if (table := tables.by_key.get(relation.key)) is None:
            if relation.description or relation.columns or relation.rules:
                why = (
                    "It is ephemeral."
                    if relation.is_ephemeral
                    else "It is not in the database, or is in several schemas."
                )
                found.leave(why, relation.title, relation.file)
            continue
        for column, text in {"": relation.description, **relation.columns}.items():
            try:
                if text:
                    found.take(_description(table, column, text), relation.title, relation.file)
            except InvalidInput as error:
                found.leave(error.message, relation.title, relation.file)
        # Of several keys, the first becomes the table's.
        for rule in sorted(relation.rules, key=lambda rule: rule.name != "primary_key"):
            part = f"{relation.title}, {rule.name}{f' on {rule.column}' if rule.column else ''}"
            try:
                for fields in _taught_by(rule, table, tables):
                    found.take(fields, part, relation.file)
            except InvalidInput as error:
                found.leave(error.message, part, relation.file)


def path_of(table: TableSchema, name: str) -> str:
    if column := table.column(name) or table.column(".".join(parts_of(name))):
        return f"{table.name}.{column.name}"
    raise refusal(f"{table.name} has no column {name!r}.")


def _fit(relation: Relation, table: TableSchema) -> tuple[bool, bool, int]:
    shared = sum(table.column(name) is not None for name in relation.columns)
    return is_in(table, relation.namespace), len(relation.key) == 1, 2 * shared - len(relation.columns)


def _description(table: TableSchema, column: str, text: str) -> dict[str, Any]:
    if missing := re.search(r"\{\{-?\s*(doc\(.*?\))", text):
        raise refusal(f"The description of {column or table.name} needs {missing[1]}, which no file defines.")
    return {
        "column" if column else "table": {"name": path_of(table, column) if column else table.name, "description": text}
    }


def _taught_by(rule: Rule, table: TableSchema, tables: Tables) -> Iterator[dict[str, Any]]:
    """Yields what a test or a constraint says of the data. Most kinds, such as not_null, say nothing that is kept."""
    option = rule.options.option
    if rule.name not in _READ or option("enabled").is_false:
        return
    if option("where") or option("row_condition"):
        raise refusal("It holds only for some rows.")
    listed = option("combination_of_columns") or option("columns") or option("column_list")
    names = [each.text for each in listed.each()] or [rule.column]
    if rule.name in _UNIQUE:
        if option("severity").text.lower() == "warn":
            raise refusal("It only warns, so the values may repeat.")
        if len(names) == 1 and not table.column(names[0]) and (parts := _concatenated(names[0])):
            names = parts
        yield {"unique_key": ", ".join(path_of(table, name) for name in names)}
    elif rule.name in _JOINS:
        to, far = option("to").text, [each.text for each in (option("field") or option("to_columns")).each()]
        if not to and (written := re.fullmatch(r"(?s)(.+)\((.+)\)", option("expression").text)):
            to, far = re.sub(r"\{\{\s*target\.\w+\s*\}\}\.", "", written[1]), written[2].split(",")
        target = tables.referred_to(to)
        if len(far := far or target.primary_key) != len(names):
            raise refusal("It does not say which columns it refers to.")
        pairs = zip(names, far, strict=True)
        yield {"relationship": " AND ".join(f"{path_of(table, a)} = {path_of(target, b)}" for a, b in pairs)}
    else:
        path, values = (
            path_of(table, rule.column),
            [each.text for each in (option("values") or option("value_set")).each()],
        )
        if not values or any("{{" in value for value in values):
            raise refusal("Its values are not listed, or come from Jinja.")
        is_text = bool((column := table.column(rule.column)) and _TEXT_TYPE.search(column.type))
        written_values = [
            value if _UNQUOTED.fullmatch(value) and not is_text else "'" + value.replace("'", "''") + "'"
            for value in values
        ]
        yield {"accepted_values": {"name": path, "values": ", ".join(written_values)}}


def _concatenated(expression: str) -> list[str]:
    """Reads `a || '-' || b`, by which a test says that columns are unique together."""
    bare = re.sub(r"(?i)^\(|^concat(_ws)?\(|\)$|'[^']*'", "", expression.strip())
    return [part.strip() for part in re.split(r"\|\||,", bare) if part.strip()]
