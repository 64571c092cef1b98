"""Finds where a query compares stored text with text of its own, and writes those comparisons in other ways."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

from sqlglot import exp

from calliope.sql.checks.places import Place, as_text, evaluated, places_of
from calliope.sql.scopes import Schema
from calliope.sql.values import holds_integers, holds_text

_EQUALITIES = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ)
_LIKES = (exp.Like, exp.ILike)
_SEARCHES = (exp.Glob, exp.RegexpLike, exp.RegexpILike, exp.SimilarTo, exp.StartsWith, exp.EndsWith, exp.Contains)


@dataclass(frozen=True, eq=False)
class Comparison:
    test: exp.Expr  # or a CASE with an operand, whose branches are then the values
    operand: exp.Expr
    values: dict[str, exp.Expr]  # each text, and how the query writes it
    places: list[Place]
    others: tuple[exp.Expr, ...] = ()  # further tests of the same operand, whose values are among `values`

    @property
    def tests(self) -> tuple[exp.Expr, ...]:
        return self.test, *self.others

    @property
    def place(self) -> Place:
        return self.places[0]

    @property
    def is_equality(self) -> bool:
        return isinstance(self.test, (*_EQUALITIES, exp.In, exp.Case))

    @property
    def is_like(self) -> bool:
        return isinstance(self.test, _LIKES)

    @property
    def is_negated(self) -> bool:
        return isinstance(self.test, exp.NEQ | exp.NullSafeNEQ) or bool(self.test.args.get("negate"))

    @property
    def escape(self) -> str:
        return self.test.parent.expression.name if isinstance(self.test.parent, exp.Escape) else ""

    def condition(self, operand: exp.Expr, value: exp.Expr) -> exp.Expr:
        """The test for one value, without any NOT."""
        operand, value = operand.copy(), exp.Literal.string(value.name) if _is_name(value) else value.copy()
        if self.is_equality:
            return exp.EQ(this=operand, expression=value)
        if isinstance(self.test, exp.GT):
            return exp.GT(this=exp.StrPosition(this=operand, substr=value), expression=exp.convert(0))
        test = self.test.copy()
        for key, part in {"this": operand, "expression": value, "negate": None}.items():
            test.set(key, part)
        return exp.Escape(this=test, expression=exp.Literal.string(self.escape)) if self.escape else test

    def rewritten(self, edit: Callable[[exp.Expr, exp.Expr, dict[str, exp.Expr]], object], schema: Schema) -> exp.Expr:
        """A copy of the whole query. `edit` changes a test, given with its operand and its values, in place.

        It gets each test that is written like this one, since what is selected must stay the same as what is grouped.
        """
        tree = self.test.root().copy()
        for twin in list(comparisons(tree, schema)):
            if twin.test in self.tests and str(twin.place) == str(self.place):
                edit(twin.test, twin.operand, twin.values)
        return tree


def comparisons(tree: exp.Expr, schema: Schema) -> Iterator[Comparison]:
    for test in tree.find_all(*_EQUALITIES, *_LIKES, *_SEARCHES, exp.In, exp.Case, exp.GT, bfs=False):
        for operand, written in _sides(test):
            values = {text: each for each in written if (text := _text(each, schema)) and text.strip()}
            places = places_of(operand, schema) if values else []
            # SQLite and MySQL compare a column of numbers with words, and give no error.
            has_words = not any(letter.isdigit() for text in values for letter in text)
            if places and all(holds_text(p.table, p.column) or (has_words and is_coded(p)) for p in places):
                yield Comparison(test, operand, values, places)


def batches(found: Iterable[Comparison]) -> list[list[Comparison]]:
    """Those that test one operand of one query in one way, and so can be looked into together."""
    by_kind: dict[object, list[Comparison]] = {}
    for each in found:
        way = "equality" if each.is_equality else (type(each.test), each.escape) if each.is_like else each
        by_kind.setdefault((id(each.test.parent_select), each.operand, str(each.place), way), []).append(each)
    return list(by_kind.values())


def as_one(batch: list[Comparison]) -> Comparison:
    values = {text: written for each in batch for text, written in each.values.items()}
    return replace(batch[0], values=values, others=tuple(each.test for each in batch[1:]))


def is_coded(place: Place) -> bool:
    return holds_integers(place.table, place.column) or place.type.startswith("BOOL")


def comparable(place: Place) -> exp.Expr:
    """To compare an enum with a label that it lacks is an error, and MySQL takes any word for the number 0."""
    return as_text(place.shaped) if is_coded(place) or place.type == "ENUM" else place.shaped


def _sides(test: exp.Expr) -> list[tuple[exp.Expr, list[exp.Expr]]]:
    if isinstance(test, exp.In):
        return [(test.this, test.expressions)]
    if isinstance(test, exp.Case):
        return [(test.this, [branch.this for branch in test.args["ifs"]])] if test.this else []
    if isinstance(test, exp.GT):
        is_search = isinstance(test.this, exp.StrPosition) and test.expression == exp.convert(0)
        return [(test.this.this, [test.this.args["substr"]])] if is_search else []
    if isinstance(test, exp.EQ) and isinstance(test.expression, exp.Any):
        listed = test.expression.this.unnest()
        return [(test.this, listed.expressions)] if isinstance(listed, exp.Array) else []
    turned = [(test.expression, [test.this])] if isinstance(test, _EQUALITIES) else []
    return [(test.this, [test.expression]), *turned]


def _is_name(node: exp.Expr) -> bool:
    return isinstance(node, exp.Column) and not node.table and bool(node.this.args.get("quoted"))


def _text(node: exp.Expr, schema: Schema) -> str | None:
    if isinstance(node, exp.Column) and _is_name(node):
        # SQLite reads an unknown "name" as text.
        aliases = {alias.alias.casefold() for alias in node.root().find_all(exp.Alias)}
        return None if schema.owners(node) or node.name.casefold() in aliases else node.name
    return evaluated(node)
