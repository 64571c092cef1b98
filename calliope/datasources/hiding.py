"""A datasource's `hide`: what it takes out of the schema, and how a query is kept to the rest."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from sqlglot import Dialect, exp
from sqlglot.tokenizer_core import TokenType

from calliope.core.errors import InvalidInput
from calliope.datasources.guard import Query, UnknownName, check_query
from calliope.datasources.rewriting import Edit, apply_edits
from calliope.datasources.schema import TableSchema, quote, with_sound_keys

# Any other table function might read a catalogue, or a table that it is given by name.
_ROW_MAKERS = ("generate_series", "range", "unnest", "json_each", "json_tree", "json_table", "json_array", "jsonb_")


class VisibleSchema:
    def __init__(self, everything: list[TableSchema], patterns: Sequence[str], default_namespace: str | None) -> None:
        self._patterns = [pattern.casefold() for pattern in patterns]
        self._default_namespace = default_namespace
        self._partly_hidden: set[str] = set()
        self.hidden_names: set[str] = set()
        self.unmatched_patterns = set(self._patterns)
        kept = filter(None, map(self._visible_part, everything))
        self.tables = with_sound_keys(sorted(kept, key=lambda table: table.name))

    def confine(self, query: Query, dialect: str) -> Query:
        """Allows only visible tables, and swaps each that has hidden columns for a subquery of the others.

        So the engine itself keeps those out of `*`, of whole-row values and of natural joins.
        """
        if not self._patterns:
            return query
        for test in query.tree.find_all(exp.In):
            if isinstance(test.args.get("field"), exp.Column | exp.Func) and dialect == "sqlite":
                raise _refusal("IN with a bare table name")
        if any(token.token_type in (TokenType.TABLE, TokenType.DESCRIBE, TokenType.SHOW) for token in query.tokens):
            raise _refusal("TABLE, DESCRIBE or SHOW")
        with_secrets = {name.casefold() for name in (*self.hidden_names, *(t.bare_name for t in self._narrowed()))}
        for kind in query.tree.find_all(exp.DataType):
            if (
                kind.this == exp.DType.USERDEFINED
                and kind.sql(dialect).casefold().split(".")[-1].strip('"') in with_secrets
            ):
                raise _refusal("a table's row type")
        if any(token.text.lower().startswith("pg_get_") for token in query.tokens):
            raise _refusal("a function that reads the catalogue")
        for source in (node.this for node in query.tree.find_all(exp.Table, exp.Lateral)):
            is_function = source and not isinstance(source, exp.Identifier | exp.Subquery)
            if is_function and not source.sql(dialect).lower().startswith(_ROW_MAKERS):
                raise _refusal("this table function")
        edits = [edit for node in query.tree.find_all(exp.Table) if (edit := self._edit_for(node, dialect))]
        # A subquery has no schema, so `public.people.name` loses its first part.
        qualified = (column for column in query.tree.find_all(exp.Column) if column.db and edits)
        edits += [
            (column.parts[0].meta["start"], column.args["table"].meta["start"], "")
            for column in qualified
            if any(table.bare_name.casefold() == column.table.casefold() for table in self._narrowed())
        ]
        return check_query(apply_edits(query.sql, edits), dialect) if edits else query

    def _edit_for(self, node: exp.Table, dialect: str) -> Edit | None:
        if node.args.get("rows_from"):
            raise _refusal("ROWS FROM")
        if not isinstance(node.this, exp.Identifier) or _names_a_cte(node, dialect):
            return None
        table = self._find(node, dialect)
        if table.name not in self._partly_hidden:
            return None
        if node.args.get("sample"):
            raise _refusal(f"TABLESAMPLE on {table.name}")
        columns = ", ".join(quote(column.name, dialect) for column in table.columns)
        alias = "" if node.alias else f" AS {node.this.sql(dialect)}"
        subquery = f"(SELECT {columns} FROM {table.sql_name}){alias}"
        return node.parts[0].meta["start"], node.this.meta["end"] + 1, subquery

    def _narrowed(self) -> list[TableSchema]:
        return [table for table in self.tables if table.name in self._partly_hidden]

    def _find(self, node: exp.Table, dialect: str) -> TableSchema:
        normalize = Dialect.get_or_raise(dialect).normalize_identifier

        def as_read(name: str) -> str:
            return normalize(exp.to_identifier(name, quoted=True)).name

        written = [normalize(part.copy()).name for part in node.parts]
        for table in self.tables:
            namespace, name = as_read(table.namespace or self._default_namespace or ""), as_read(table.bare_name)
            if written == [namespace, name] or (written == [name] and table.namespace is None):
                return table
        raise UnknownName(f"no such table: {'.'.join(part.name for part in node.parts)}")

    def _visible_part(self, table: TableSchema) -> TableSchema | None:
        names = [table.bare_name, f"{table.namespace or self._default_namespace}.{table.bare_name}"]
        is_hidden = self._matches(names)
        kept = [c for c in table.columns if not self._matches([c.name, *(f"{name}.{c.name}" for name in names)])]
        if is_hidden or (table.columns and not kept):
            self.hidden_names.add(table.bare_name)
            return None
        if len(kept) == len(table.columns):
            return table
        self._partly_hidden.add(table.name)
        gone = {column.name for column in table.columns} - {column.name for column in kept}
        self.hidden_names |= gone
        return table.changed(columns=kept, primary_key=table.primary_key if gone.isdisjoint(table.primary_key) else [])

    def _matches(self, names: list[str]) -> bool:
        """A pattern is tried on the name with as many parts as it has, so `audit*` does not match `audits.id`."""
        matching = {
            pattern
            for pattern in self._patterns
            for name in names
            if fnmatchcase(name.casefold(), pattern) and ("." in pattern or name == names[0])
        }
        self.unmatched_patterns -= matching
        return bool(matching)


def _names_a_cte(table: exp.Table, dialect: str) -> bool:
    """Only one that is in scope: elsewhere the same name is the real table."""
    normalize = Dialect.get_or_raise(dialect).normalize_identifier
    inner: exp.Expr = table
    while not table.db and (outer := inner.parent):
        if isinstance(outer, exp.With):
            # DuckDB reads the first half of a recursive CTE's body as if the CTE were not there yet.
            is_recursion = (outer.recursive or dialect == "sqlite") and _is_in_second_half(table, inner)
            in_scope = outer.expressions[: (inner.index or 0) + is_recursion]
        else:
            in_scope = [] if isinstance(inner, exp.With) else getattr(outer, "ctes", [])
        if normalize(table.this.copy()).name in [normalize(cte.args["alias"].this.copy()).name for cte in in_scope]:
            return True
        inner = outer
    return False


def _is_in_second_half(table: exp.Table, cte: exp.Expr) -> bool:
    return isinstance(cte.this, exp.Union) and any(each is table for each in cte.this.right.find_all(exp.Table))


def _refusal(what: str) -> InvalidInput:
    return InvalidInput("sql_hidden", f"This datasource hides some data, so a query cannot use {what}.")
