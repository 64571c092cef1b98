"""What a corrected query does differently, apart from its period and from what its question asked for."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from sqlglot import exp

from calliope.core.errors import InvalidInput
from calliope.knowledge.rules.held import added_conditions, selects_of
from calliope.sql.conditions import is_dated, origins_of
from calliope.sql.guard import check_query
from calliope.sql.repair.names import identifier
from calliope.sql.scopes import Schema, conjuncts
from calliope.sql.words import words

_COMPUTES = (exp.AggFunc, exp.Add, exp.Sub, exp.Mul, exp.Div, exp.Case)


@dataclass(frozen=True)
class Difference:
    """Its SQL has tables' names in place of aliases. It is false if the correction holds nothing to learn."""

    tables: list[str] = field(default_factory=list)  # that the corrected query reads
    added: list[str] = field(default_factory=list)  # tests of rows
    dropped: list[str] = field(default_factory=list)
    replaced: list[tuple[str, str]] = field(default_factory=list)  # a formula or a table, and the one before it
    conditions: list[str] = field(default_factory=list)  # the added tests that later queries can be held to
    only_picks_another_value: bool = False  # as "And in Paris?" does
    only_adds_tests: bool = False

    def __bool__(self) -> bool:
        return bool(self.added or self.dropped or self.replaced)

    @property
    def in_words(self) -> str:
        """The rule, as well as a program can word it."""
        sentences = [f"Count only the rows where {' and '.join(self.added)}."] if self.added else []
        sentences += [f"Do not limit the rows to those where {each}." for each in self.dropped]
        sentences += [f"Use {new}, not {old}." for new, old in self.replaced]
        return " ".join(sentences)


def difference(before: str, after: str, question: str, schema: Schema, dialect: str) -> Difference:
    """`before` answered the question, and may be empty or not run at all."""
    old, new = (_tree(each, dialect) for each in (before, after))
    if old is None or new is None:
        return Difference(tables=tables_read(after or before, schema, dialect))
    was, now = (_Parts(tree, schema, dialect, question) for tree in (old, new))
    added, dropped = _only_in(now.tests, was.tests), _only_in(was.tests, now.tests)
    if set(now.tables).isdisjoint(was.tables):
        is_a_swap = len(now.tables) == len(was.tables) == 1
        return Difference(now.tables, replaced=[(now.tables[0], was.tables[0])] if is_a_swap else [])
    replaced = list(zip(_only_in(now.formulas, was.formulas), _only_in(was.formulas, now.formulas), strict=False))
    picked = {_picked_column(test) for test in was.all_tests} - {None}
    other_values = [sql for sql in added if _picked_column(now.tests[sql]) in picked]
    general = [now.tests[sql] for sql in added if sql not in other_values]
    return Difference(
        tables=now.tables,
        added=added,
        dropped=dropped,
        replaced=replaced,
        conditions=added_conditions(old, new, general, schema, dialect),
        only_picks_another_value=bool(other_values) and not general and not replaced,
        only_adds_tests=bool(general) and not dropped and now.formulas.keys() == was.formulas.keys(),
    )


def tables_read(sql: str, schema: Schema, dialect: str) -> list[str]:
    return _tables(tree, schema) if (tree := _tree(sql, dialect)) else []


class _Parts:
    """A query's tables, tests and formulas, each under its SQL."""

    def __init__(self, tree: exp.Expr, schema: Schema, dialect: str, question: str) -> None:
        selects = selects_of(tree, schema)
        self.tables = _tables(tree, schema)
        self.all_tests = [_unaliased(test, schema) for select in selects for test in _tests(select)]
        lasting = (test for test in self.all_tests if not is_dated(test) and not _is_asked_for(test, question))
        self.tests = {test.sql(dialect, comments=False): test for test in lasting}
        outputs = (each.unalias() for select in selects for each in select.expressions)
        formulas = (_unaliased(each, schema) for each in outputs if each.find(*_COMPUTES) and not is_dated(each))
        self.formulas = {each.sql(dialect, comments=False): each for each in formulas}


def _tree(sql: str, dialect: str) -> exp.Expr | None:
    try:
        query = check_query(sql, dialect)
    except InvalidInput:
        return None
    return None if query.parameters else query.tree


def _tables(tree: exp.Expr, schema: Schema) -> list[str]:
    return sorted({table.name for node in tree.find_all(exp.Table) if (table := schema.table_of(node))})


def _tests(select: exp.Select) -> Iterator[exp.Expr]:
    having = select.args.get("having")
    ons = (join.args.get("on") for join in select.args.get("joins") or [])
    for clause in (select.args.get("where"), having and having.this, *ons):
        for test in conjuncts(clause):
            if not (isinstance(test, exp.EQ) and all(isinstance(e, exp.Column) for e in test.iter_expressions())):
                yield test


def _unaliased(node: exp.Expr, schema: Schema) -> exp.Expr:
    """A copy in which each column of the node's own query is named by its table. A subquery keeps its aliases."""
    copy = exp.Paren(this=node.copy())
    for column, twin in list(zip(node.find_all(exp.Column), copy.find_all(exp.Column), strict=True)):
        found = origins_of(column, schema)
        if found and not _is_within(found[0][0].node, node):
            _, table, name = found[0]
            twin.replace(exp.column(identifier(name, table.dialect), identifier(table.bare_name, table.dialect)))
    inner: exp.Expr = copy.this
    return copy if isinstance(inner, exp.Or) else inner


def _is_within(node: exp.Expr, outer: exp.Expr) -> bool:
    return any(each is node for each in outer.walk())


def _is_asked_for(test: exp.Expr, question: str) -> bool:
    """Whether the question names all of its values. Then it belongs to that question, and is no rule."""
    values = [words(each.name) for each in test.find_all(exp.Literal) if each.name not in ("0", "1")]
    asked = f" {' '.join(words(question))} "
    return bool(values) and all(value and f" {' '.join(value)} " in asked for value in values)


def _picked_column(test: exp.Expr) -> str | None:
    is_a_pick = isinstance(test, exp.EQ) and test.expression.is_string
    return test.this.sql() if is_a_pick else None


def _only_in(these: dict[str, exp.Expr], others: dict[str, exp.Expr]) -> list[str]:
    return [sql for sql in these if sql not in others]
