"""The part of a database that `hide` and `schemas` leave, and how a query is kept to it."""

from collections.abc import Iterator

from sqlglot import exp

from calliope.core.settings import DatasourceSettings
from calliope.datasources.guard import Query, check_query
from calliope.datasources.hiding import Hiding, refusal
from calliope.datasources.objects import DatabaseObjects, Key, Relation, no_such_table
from calliope.datasources.rewriting import Edit, apply_edits, swapped_for_subqueries
from calliope.datasources.schema import TableSchema, quote, with_sound_keys
from calliope.datasources.scopes import own


class VisibleSchema:
    """`objects` is needed only where the settings restrict something. Without it, all is visible."""

    def __init__(
        self,
        listed: list[TableSchema],
        settings: DatasourceSettings,
        default_namespace: str = "",
        objects: DatabaseObjects | None = None,
    ) -> None:
        self._restricted = objects is not None
        self._objects = objects or DatabaseObjects("", [], [])
        self._hiding = Hiding(self._objects, settings.hide, settings.safe)
        by_key = {(table.namespace or default_namespace, table.bare_name): table for table in listed}
        # Where `schemas` is not given, the engine has chosen which ones to list.
        self._namespaces = {namespace for namespace, _ in by_key}
        self._primary_keys = {key: table.primary_key for key, table in by_key.items()}
        self.unmatched_patterns = self._hiding.unmatched_patterns
        self.hidden_names: set[str] = set()
        # What no pattern names and is hidden all the same, with the reason.
        self.also_hidden: dict[str, str] = {}
        kept = (self._visible_part(key, table) for key, table in by_key.items()) if objects else listed
        self.tables = with_sound_keys(sorted(filter(None, kept), key=lambda table: table.name))

    def confine(self, query: Query) -> Query:
        """Allows only visible tables, and swaps each that has hidden columns for a subquery of the others.

        So the engine itself keeps those out of `*`, of whole-row values and of natural joins.
        """
        if not self._restricted:
            return query
        self._hiding.refuse_ways_round(query)
        dialect, swaps = self._objects.dialect, []
        edits: list[Edit] = []
        for node in query.tree.find_all(exp.Table):
            if not (relation := self._objects.resolve(node, self._objects.search_path)):
                continue
            if (
                relation in self._hiding.relations
                or relation.namespace not in self._namespaces
                or relation.kind == "internal"
            ):
                raise no_such_table(node)
            namespace = exp.to_identifier(relation.namespace, quoted=True).sql(dialect)
            if self._hiding.columns[relation]:
                if node.args.get("sample"):
                    raise refusal(f"TABLESAMPLE on {relation.name}")
                columns = ", ".join(quote(name, dialect) for name in self._visible_columns(relation))
                swaps.append((node, columns, f"{namespace}.{node.this.sql(dialect)}"))
                edits += self._grouped_as_by_its_key(node, relation)
            elif not node.db and len(self._objects.search_path) > 1:
                # The connection's path, or what is on it, may have changed since it was read.
                edits.append((node.this.meta["start"], node.this.meta["start"], f"{namespace}."))
        edits += swapped_for_subqueries(query, swaps, dialect)
        return check_query(apply_edits(query.sql, edits), dialect) if edits else query

    def _visible_part(self, key: Key, table: TableSchema) -> TableSchema | None:
        if (relation := self._objects.relations.get(key)) is None:  # It was made between two reads of the catalogue.
            return None
        if (reason := self._hiding.relations.get(relation)) is not None:
            self.hidden_names.add(table.bare_name)
            self.also_hidden |= {table.name: reason} if reason else {}
            return None
        visible = set(self._visible_columns(relation))
        self.hidden_names |= self._hiding.columns[relation]
        return table.changed(
            columns=[column for column in table.columns if column.name in visible],
            primary_key=table.primary_key if visible.issuperset(table.primary_key) else [],
        )

    def _visible_columns(self, relation: Relation) -> list[str]:
        return [name for name in relation.columns if name not in self._hiding.columns[relation]]

    def _grouped_as_by_its_key(self, table: exp.Table, relation: Relation) -> Iterator[Edit]:
        """PostgreSQL lets `GROUP BY id` select a table's other columns. A subquery has no key, so they are added."""
        select, key = table.find_ancestor(exp.Select), self._primary_keys.get(relation.key)
        if self._objects.dialect != "postgres" or not (key and select and (group := select.args.get("group"))):
            return
        alias = table.args["alias"].this if table.alias else table.this
        written = self._objects.as_written

        def name_of(node: exp.Expr) -> str | None:
            """If it may be a column of this table."""
            if isinstance(node, exp.Literal) and node.is_int and 0 < int(node.name) <= len(select.expressions):
                node = select.expressions[int(node.name) - 1].unalias()
            is_own = isinstance(node, exp.Column) and written(node.args.get("table") or alias) == written(alias)
            return written(node.this) if is_own else None

        grouped = {name_of(node): node for node in group.expressions}
        if grouped.keys() >= set(key):
            clauses = [*select.expressions, *filter(None, map(select.args.get, ("having", "order")))]
            used = {
                name_of(node)
                for clause in clauses
                for node in clause.find_all(exp.Column)
                if not _is_aggregated(node, select)
            }
            has_star = "*" in used or any(isinstance(each, exp.Star) for each in select.expressions)
            added = [name for name in self._visible_columns(relation) if has_star or name in used]
            start = min(node.meta["start"] for node in grouped[key[0]].find_all(exp.Identifier, exp.Literal))
            yield start, start, "".join(f"{alias.sql('postgres')}.{quote(name, 'postgres')}, " for name in added)


def _is_aggregated(column: exp.Column, select: exp.Select) -> bool:
    aggregate = column.find_ancestor(exp.AggFunc)
    return aggregate in own(select, exp.AggFunc) and not isinstance(aggregate and aggregate.parent, exp.Window)
