"""Works out all that a datasource's `hide` covers: what its patterns match, and whatever holds the same data."""

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import pairwise

from sqlglot import exp, tokenize
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import TokenType

from calliope.core.errors import InvalidInput
from calliope.datasources.guard import Query, check_query, reaches_outside
from calliope.datasources.lineage import Lineage, ShapedByHiddenData
from calliope.datasources.objects import DatabaseObjects, Function, Relation

# Any other table function might read a catalogue, or a table that it is given by name.
_ROW_MAKERS = re.compile(
    r"generate_(series|subscripts)|range|unnest|regexp_\w+|string_to_table|json_(each|tree|table|array|to_record)|jsonb_"
)
_READS_THE_CATALOGUE = re.compile(r"pg_get_\w+|\w+_description|enum_(range|first|last)\w*|json_serialize_plan")
# In a function's body: SQL that is put together as it runs, and catalogues, which keep samples of values.
_UNTRACEABLE_WORD = re.compile(r"execute|prepare|information_schema|(pg|duckdb|pragma|sqlite)_\w+")
_UNTRACEABLE = "what it reads cannot be traced"
_READS_HIDDEN = "it reads hidden data"


class Hiding:
    """`safe` names the views, tables and functions that are trusted, whatever they read."""

    def __init__(self, objects: DatabaseObjects, hide: Sequence[str], safe: Sequence[str]) -> None:
        self._objects = objects
        self._hide, self._safe = _Patterns(hide), _Patterns(safe)
        # What is hidden whole, and why. There is no reason for what a pattern names.
        self.relations: dict[Relation, str] = {}
        self.columns: dict[Relation, set[str]] = {relation: set() for relation in objects.relations.values()}
        self.functions: set[Function] = set()
        self._queries: dict[Relation, Query] = {}
        if hide:
            self._match_patterns()
            while self._spread():
                pass
        self.unmatched_patterns = self._hide.unmatched

    def refuse_ways_round(self, query: Query) -> None:
        """Raises if the query could reach data other than by naming a table."""
        dialect = self._objects.dialect
        if any(token.token_type in (TokenType.TABLE, TokenType.DESCRIBE, TokenType.SHOW) for token in query.tokens):
            raise refusal("TABLE, DESCRIBE or SHOW")
        for node in query.tree.walk():
            if dialect == "sqlite" and isinstance(node, exp.In) and node.args.get("field"):
                raise refusal("IN with a bare table name")
            if isinstance(node, exp.DataType) and node.this == exp.DType.USERDEFINED:
                name = node.sql(dialect).split(".")[-1].strip('"').casefold()
                if any(relation.name.casefold() == name for relation in self._with_secrets()):
                    raise refusal("a table's row type")
            if isinstance(node, exp.Table | exp.Lateral) and not isinstance(node.this, exp.Identifier | exp.Subquery):
                call = node.this.sql(dialect).lower() if node.this else ""
                is_added = any(call.startswith(f"{each.name.lower()}(") for each in self._objects.functions or ())
                if not (_ROW_MAKERS.match(call) or is_added):
                    raise refusal("this table function")
            is_unknown = isinstance(node, exp.Anonymous) and self._objects.functions is None
            if is_unknown and self._hide and not self._safe.match([node.name]):
                raise _refusal_of_function(node.name)
        for name, is_called in _possible_calls(query):
            if _READS_THE_CATALOGUE.fullmatch(name) and (is_called or name.startswith(("pg_", "enum_"))):
                raise refusal("a function that reads the catalogue")
            if any(each.name.casefold() == name and (is_called or each.as_field) for each in self.functions):
                raise _refusal_of_function(name)

    def _match_patterns(self) -> None:
        for relation in self.columns:
            names = [relation.name, ".".join(relation.key)]
            if self._hide.match(names):
                self.relations[relation] = ""
            for column in relation.columns:
                if self._hide.match([column, *(f"{name}.{column}" for name in names)]):
                    self.columns[relation].add(column)
        # Only what a pattern names goes down to children, so that a hidden partition spares its siblings.
        named = set(self.relations), {relation: set(columns) for relation, columns in self.columns.items()}
        for relation in self.columns:
            for ancestor in self._ancestors(relation):
                self.columns[relation] |= named[1][ancestor]
                if ancestor in named[0]:
                    self.relations.setdefault(relation, "")

    def _spread(self) -> bool:
        """Hides what takes from something that is hidden so far. Says whether there was any."""
        before = self._count()
        secrets = {relation.name for relation in self._with_secrets()} | {each.name for each in self.functions}
        for function in self._objects.functions or ():
            if not self._is_safe(function) and self._may_read(function.body, secrets):
                self.functions.add(function)
        for relation, hidden in self.columns.items():
            for parent in self._ancestors(relation):
                if not self._is_safe(parent):
                    self.columns[parent] |= hidden.intersection(parent.columns)
                    if relation in self.relations:
                        self.relations.setdefault(parent, f"it holds the rows of {relation.name}")
            if (
                relation not in self.relations
                and not self._is_safe(relation)
                and (reason := self._trace(relation, secrets))
            ):
                self.relations[relation] = reason
            if relation.columns and hidden.issuperset(relation.columns):
                self.relations.setdefault(relation, _READS_HIDDEN if relation.kind == "view" else "")
        return self._count() > before

    def _trace(self, relation: Relation, secrets: Collection[str]) -> str | None:
        """Hides its columns that come from hidden ones. Gives a reason if all of it must be hidden."""
        hidden = self.columns[relation]
        match relation.kind:
            case "table":
                hidden |= {name for name, text in relation.formulas.items() if _mentions(text, hidden)}
            case "internal":
                return _UNTRACEABLE
            case "virtual":  # Its index mixes all of its columns.
                return _READS_HIDDEN if hidden or _mentions(relation.definition or "", secrets) else None
            case "view":
                try:
                    hidden |= self._hidden_outputs(relation)
                except ShapedByHiddenData:
                    return _READS_HIDDEN
                except (InvalidInput, RecursionError):
                    return _UNTRACEABLE
        return None

    def _hidden_outputs(self, view: Relation) -> set[str]:
        if view not in self._queries:
            self._queries[view] = _query_of(view.definition or "", self._objects.dialect)
        query = self._queries[view]
        self.refuse_ways_round(query)
        read = filter(None, (self._objects.resolve(node, view.search_path) for node in query.tree.find_all(exp.Table)))
        if not any([self._hidden_columns(relation) for relation in read]):  # noqa: C419 - any of them may raise
            return set()
        outputs = Lineage(self._objects, view.search_path, self._hidden_columns).outputs(query.tree)
        if len(outputs) != len(view.columns):
            raise ShapedByHiddenData
        return {name for name, output in zip(view.columns, outputs, strict=True) if output.is_hidden}

    def _hidden_columns(self, relation: Relation) -> set[str]:
        if relation in self.relations:
            raise ShapedByHiddenData
        return self.columns[relation]

    def _may_read(self, body: str | None, secrets: Collection[str]) -> bool:
        """By its words alone, since a function may be in a language that no parser here reads."""
        if body is None or _mentions(body, secrets):
            return True
        dialect = self._objects.dialect
        return any(_UNTRACEABLE_WORD.fullmatch(word) or reaches_outside(word, dialect) for word in _words(body))

    def _ancestors(self, relation: Relation) -> Iterator[Relation]:
        for parent in filter(None, map(self._objects.relations.get, relation.parents)):
            yield parent
            yield from self._ancestors(parent)

    def _with_secrets(self) -> Iterator[Relation]:
        """Less the engine's own tables, whose names (`columns`, `tables`) are everyday words."""
        for relation, hidden in self.columns.items():
            if hidden or (relation in self.relations and relation.namespace != "information_schema"):
                yield relation

    def _is_safe(self, named: Relation | Function) -> bool:
        return self._safe.match([named.name, f"{named.namespace}.{named.name}"])

    def _count(self) -> int:
        return len(self.relations) + len(self.functions) + sum(map(len, self.columns.values()))


class _Patterns:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [pattern.casefold() for pattern in patterns]
        self.unmatched = set(self._patterns)

    def __len__(self) -> int:
        return len(self._patterns)

    def match(self, names: list[str]) -> bool:
        """The bare name comes first. A pattern with no dot is tried on it alone, so `audit*` spares `audits.id`."""
        matching = {
            pattern
            for pattern in self._patterns
            for name in (names if "." in pattern else names[:1])
            if fnmatchcase(name.casefold(), pattern)
        }
        self.unmatched -= matching
        return bool(matching)


def _query_of(definition: str, dialect: str) -> Query:
    """Some engines give a view's query, and others the statement that made the view."""
    with suppress(TokenError):
        tokens = tokenize(definition, dialect)
        if tokens and tokens[0].token_type == TokenType.CREATE:
            definition = definition[next((each.end + 1 for each in tokens if each.token_type == TokenType.ALIAS), 0) :]
    return check_query(definition, dialect)


def _mentions(text: str, names: Collection[str]) -> bool:
    """Whether any of the names may be in it. Only their words count, so that quoting makes no difference."""
    words = _words(text)
    return any(_words(name) <= words for name in names)


@lru_cache(maxsize=100_000)
def _words(text: str) -> frozenset[str]:
    return frozenset(re.findall(r"\w+", text.casefold()))


def _possible_calls(query: Query) -> Iterator[tuple[str, bool]]:
    """Each name before a bracket (True), or after a dot (False)."""
    for first, second in pairwise(query.tokens):
        if second.token_type == TokenType.L_PAREN:
            yield first.text.casefold(), True
        elif first.token_type == TokenType.DOT:
            yield second.text.casefold(), False


def refusal(what: str) -> InvalidInput:
    return InvalidInput("sql_hidden", f"This datasource hides some data, so a query cannot use {what}.")


def _refusal_of_function(name: str) -> InvalidInput:
    return refusal(f"{name}(), which may read it, unless the datasource lists that function under `safe`")
