"""Compares a query's text values with what the database holds."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from calliope.sql.advice import how_to_join
from calliope.sql.checks.doubt import Doubt
from calliope.sql.guard import Query
from calliope.sql.probes import Probes
from calliope.sql.repair.change import Change
from calliope.sql.rewriting import Edit, apply_edits
from calliope.sql.schema import TableSchema
from calliope.sql.scopes import Schema
from calliope.sql.values import ValueIndex, holds_integers, holds_text
from calliope.sql.words import spelling_key

MOST_LITERALS = 20


@dataclass(frozen=True)
class _Comparison:
    table: TableSchema
    column: str
    value: str
    written: exp.Expr

    @property
    def place(self) -> str:
        return f"{self.table.name}.{self.column}"


def mend_literals(
    query: Query, schema: Schema, probes: Probes, index: ValueIndex | None
) -> tuple[str, list[Change], list[Doubt]]:
    """The SQL, its changes, and what was seen but left. Only case, accents and spacing are mended."""
    edits: list[Edit] = []
    changes, doubts = [], []
    for compared, _ in zip(_comparisons(query, schema), range(MOST_LITERALS), strict=False):
        table, column, value = compared.table, compared.column, compared.value
        sampled = index.alike(table.name, column, value) if index else []
        is_held = value in sampled or probes.holds(table, column, value)
        found = probes.spellings(table, column, value) if is_held is False else []
        others = sorted({each for each in [*sampled, *(found or ())] if _differs_in_spelling(each, value)})
        if is_held and others and probes.holds_unequal(table, column, value, others):
            message = f"{compared.place} also holds {_listed(others)}, which {_listed([value])} does not match."
            doubts.append(Doubt("several_spellings", message))
        elif is_held is False and others:
            edits.append(_replace(compared.written, others, query, probes.dialect))
            message = f"{compared.place} has no {_listed([value])}, so the query uses {_listed(others)}."
            changes.append(Change("literal", message, "literal_changed"))
            if len(others) > 1:
                message = f"{compared.place} holds this value in several spellings: {_listed(others)}."
                doubts.append(Doubt("several_spellings", message))
        elif is_held is False:
            message = f"{compared.place} has no value {_listed([value])}."
            doubts.append(Doubt("value_not_found", message, advice=_where_it_is(compared, schema, index)))
    return apply_edits(query.sql, edits), changes, doubts


def _comparisons(query: Query, schema: Schema) -> Iterator[_Comparison]:
    for test in query.tree.find_all(exp.EQ, exp.NEQ, exp.In):
        is_cast_to_text = isinstance(test.this, exp.Cast) and test.this.is_type(*exp.DataType.TEXT_TYPES)
        column = test.this.this if is_cast_to_text else test.this
        for value in test.expressions if isinstance(test, exp.In) else [test.expression]:
            # SQLite reads an unknown "name" as text.
            is_quoted_text = (
                isinstance(value, exp.Column) and value.this.args.get("quoted") and not schema.owners(value)
            )
            written = value.this if is_quoted_text else value
            if (value.is_string or is_quoted_text) and "start" in written.meta and (origin := schema.origin(column)):
                _, table, name = origin
                # SQLite and MySQL compare a column of numbers with words, and give no error.
                is_words = not any(map(str.isdigit, value.name))
                is_checked = holds_text(table, name) or (is_words and holds_integers(table, name))
                if table.kind != "definition" and is_checked and value.name.strip():
                    yield _Comparison(table, name, value.name, written)


def _where_it_is(compared: _Comparison, schema: Schema, index: ValueIndex | None) -> str | None:
    for found in index.mentioned_in(compared.value) if index else []:
        if spelling_key(found.value) == spelling_key(compared.value) and found.table in schema.tables:
            said = f"{_listed([found.value])} is in {found.table}.{found.column}, and not in {compared.place}."
            return " ".join(filter(None, [said, how_to_join(schema, [compared.table.name], [found.table])]))
    return None


def _replace(written: exp.Expr, values: list[str], query: Query, dialect: str) -> Edit:
    start, end = written.meta["start"], written.meta["end"] + 1
    texts = [exp.Literal.string(value).sql(dialect) for value in values]
    test = written.find_ancestor(exp.EQ, exp.NEQ, exp.In)
    if len(values) == 1 or isinstance(test, exp.In):
        return start, end, ", ".join(texts)
    operator = next(token for token in reversed(query.tokens) if token.start < start)
    return operator.start, end, f" {'NOT ' if isinstance(test, exp.NEQ) else ''}IN ({', '.join(texts)})"


def _differs_in_spelling(held: str, value: str) -> bool:
    return held != value and spelling_key(held) == spelling_key(value)


def _listed(values: list[str]) -> str:
    return " and ".join(f"'{value}'" for value in values)
