"""Reads semantic models: their keys, joins and descriptions, and the SQL behind their dimensions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import sqlglot
from sqlglot import exp

from calliope.core.errors import InvalidInput
from calliope.knowledge.importers.dbt.documents import Node
from calliope.knowledge.importers.dbt.project import Project
from calliope.knowledge.importers.dbt.tables import Tables, path_of
from calliope.knowledge.importers.findings import Findings, refusal
from calliope.sql.repair.translation import calendar
from calliope.sql.schema import TableSchema, quote

_REFERENCE = re.compile(r"\{\{-?\s*(Dimension|TimeDimension|Entity)\s*\((.*?)\)\s*(?:\.grain\((.*?)\))?\s*-?\}\}", re.S)
_QUOTED = re.compile(r"""['"]([^'"]+)['"]""")
_GRAINS = ("day", "week", "month", "quarter", "year")


@dataclass(frozen=True, eq=False)
class SemanticModel:
    node: Node
    table: TableSchema

    def named(self, section: str, name: str) -> Node:
        return next((each for each in self.node[section].each() if each.name.lower() == name.lower()), Node())

    def is_keyed_by(self, entity: str) -> bool:
        return self.named("entities", entity)["type"].text.lower() in ("primary", "unique")

    def column_of(self, element: Node) -> str | None:
        """The column that an entity or a dimension is, if it is no expression."""
        column = self.table.column((element["expr"].text or element.name).strip('"`'))
        return column.name if column else None

    def sql_of(self, expression: str, *, qualified: bool = False) -> str:
        """Checks an expression over this table. `qualified` writes its columns as `table.column`."""
        dialect = self.table.dialect
        if whole := self.table.column(expression):  # It may be a keyword, or hold a space.
            expression = quote(whole.name, dialect)
        tree = parsed(expression, dialect)
        for column in [each for each in tree.find_all(exp.Column) if not each.find_ancestor(exp.Select)]:
            path_of(self.table, column.name)
            if qualified:
                column.set("table", exp.var(self.table.sql_name))
        if not qualified:
            return expression
        return tree.sql(dialect) if isinstance(tree, exp.Column) else f"({tree.sql(dialect)})"


class SemanticLayer:
    def __init__(self, project: Project, tables: Tables, found: Findings) -> None:
        self.models: dict[str, SemanticModel] = {}
        self._found = found
        for node in (each for each in project.semantic_models if not each.option("enabled").is_false):
            built = node["node_relation"]
            try:
                ref = node["model"].text
                table = tables.referred_to(
                    ref or ".".join(filter(None, (built["schema_name"].text, built["alias"].text)))
                )
            except InvalidInput as error:
                found.leave(error.message, f"semantic model {node.name}", node.file)
            else:
                self.models[node.name] = SemanticModel(node, table)

    def read(self) -> None:
        for model in self.models.values():
            for fields in self._taught_by(model):
                self._found.take(fields, f"semantic model {model.node.name}", model.node.file)

    def condition(self, template: str, model: SemanticModel, time: str) -> str:
        """Writes a metric's filter as SQL. `time` is the dimension that `metric_time` stands for."""

        def written(call: re.Match[str]) -> str:
            arguments, _, path = call[2].partition("entity_path")
            quoted: list[str] = _QUOTED.findall(arguments)
            first, *others = quoted or [""]
            *entities, name = _QUOTED.findall(path) + first.split("__")
            grain = next(iter(others + _QUOTED.findall(call[3] or "")), "").lower()
            if "date_part" in arguments:
                raise refusal("Its filter takes a part of a date.")
            if (
                entities
                and name.lower() in _GRAINS
                and (call[1] == "TimeDimension" or len(entities) > 1 or entities == ["metric_time"])
            ):
                grain, name = name.lower(), entities.pop()
            name = time if name == "metric_time" else name
            section = "entities" if call[1] == "Entity" else "dimensions"
            owner = self._reached(model, entities, section, name)
            element = owner.named(section, name)
            sql = owner.sql_of(element["expr"].text or element.name, qualified=True)
            if element["type"].text.lower() == "time":
                return _truncated(sql, grain or element.option("time_granularity").text.lower() or "day", owner)
            return sql

        if left_over := re.search(r"\{[{%].*?[%}]\}", sql := _REFERENCE.sub(written, template), re.DOTALL):
            raise refusal(f"Its filter uses {' '.join(left_over[0].split())}, which is not a column.")
        parsed(sql, model.table.dialect)
        return sql.strip()

    def _reached(self, start: SemanticModel, entities: list[str], section: str, name: str) -> SemanticModel:
        """Follows entities from a model to the one that has the dimension or entity."""
        reached = [start]
        for entity in entities:
            own = [each for each in reached if each.is_keyed_by(entity) or each.node["primary_entity"].text == entity]
            local = [each for each in reached if each.named("entities", entity) and each.named(section, name)]
            far = [
                other
                for each in reached
                for other in self.models.values()
                if other is not each and each.named("entities", entity) and other.is_keyed_by(entity)
                if self._is_only_join(each, other, entity)
            ]
            reached = [*own, *far, *(local if section == "entities" else ())]
        if owner := next((each for each in reached if each.named(section, name)), None):
            return owner
        raise refusal(f"Its filter needs {'__'.join([*entities, name])}, which no one join leads to.")

    def _is_only_join(self, one: SemanticModel, other: SemanticModel, entity: str) -> bool:
        """`table.column` cannot say which of two joins it means, such as the buyer's or the seller's."""
        column = one.column_of(one.named("entities", entity))
        columns = {tuple(key.columns) for key in one.table.foreign_keys if key.table == other.table.name}
        for entry in self._found.entries:
            near, _, far = entry.fields.get("relationship", "").partition(" = ")
            if near.rpartition(".")[0] == one.table.name and far.rpartition(".")[0] == other.table.name:
                columns.add((near.rpartition(".")[2],))
        is_plain = column and other.column_of(other.named("entities", entity))
        return bool(is_plain) and one.table is not other.table and columns <= {(column,)}

    def _taught_by(self, model: SemanticModel) -> Iterator[dict[str, Any]]:
        table = model.table.name
        if about := model.node["description"].text:
            yield {"table": {"name": table, "description": about}}
        for element in (*model.node["entities"].each(), *model.node["dimensions"].each()):
            if (about := element["description"].text) and (column := model.column_of(element)):
                yield {"column": {"name": f"{table}.{column}", "description": about}}
            elif element["expr"] and not model.column_of(element):
                try:  # Prose is not checked again, so this must name no column that is hidden.
                    sql = " ".join(model.sql_of(element["expr"].text).split())
                except InvalidInput as error:
                    self._found.leave(error.message, f"{element.name} of {model.node.name}", model.node.file)
                else:
                    yield {"documentation": f"{element.name} of {table} is {sql}. {about}".strip()}
        order = list(self.models.values())
        for entity in sorted(model.node["entities"].each(), key=lambda each: each["type"].text != "primary"):
            if not (column := model.column_of(entity)):
                continue
            if is_key := model.is_keyed_by(entity.name):
                yield {"unique_key": f"{table}.{column}"}
            # Two models with the same key are joined once.
            for other in order[: order.index(model)] if is_key else order:
                far = other.is_keyed_by(entity.name) and other.column_of(other.named("entities", entity.name))
                if far and (other.table.name, far) != (table, column):
                    yield {"relationship": f"{table}.{column} = {other.table.name}.{far}"}


def parsed(sql: str, dialect: str) -> exp.Expr:
    try:
        return sqlglot.parse_one(sql, dialect)
    except (sqlglot.errors.SqlglotError, RecursionError):
        raise refusal(f"{' '.join(sql.split())[:100]!r} cannot be read as SQL.") from None


def _truncated(sql: str, grain: str, model: SemanticModel) -> str:
    """dbt compares a time by the start of its day, month or other period."""
    if grain not in _GRAINS or not (start := calendar.start_of(model.table.dialect, grain.upper(), sql)):
        raise refusal(f"Its filter needs a time by the {grain}, which cannot be written for this database.")
    return start
