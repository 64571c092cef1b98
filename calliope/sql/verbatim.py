"""Parses SQL so that it can be written out again in its own words.

sqlglot writes what it takes an expression to mean, which can differ even in the same dialect: SQLite's NUMERIC becomes
REAL, MySQL's DIV rounds, and an argument that it does not expect is dropped. So each expression remembers its text.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache
from typing import Any, NamedTuple

from sqlglot import Dialect, ErrorLevel, Generator, Parser, exp
from sqlglot.errors import SqlglotError
from sqlglot.helper import ensure_list

# The parser's methods for an operand, and for each level of operators.
_LEVELS = ("atom", "type", "unary", "factor", "term", "bitwise", "range", "comparison", "equality")
_CAST_BY_COLONS = re.compile(r"::[\w\s]+(\([\d\s,]*\))?(\[\])*\Z")


class Span(NamedTuple):
    start: int
    text: str
    dialect: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    def __deepcopy__(self, _: object) -> "Span":
        return self


def parser_for(dialect: str, *, knows_functions: bool = True) -> Parser:
    """A parser whose expressions have a span. Without `knows_functions`, a call keeps its own name and arguments."""
    return _parser_class(dialect, knows_functions)(dialect=dialect)


def parse(sql: str, dialect: str, *, knows_functions: bool = True) -> exp.Expr:
    """Raises `SqlglotError` unless it is one statement."""
    tokens = Dialect.get_or_raise(dialect).tokenize(sql)
    parsed = parser_for(dialect, knows_functions=knows_functions).parse(tokens, sql)
    trees = [tree for tree in parsed if tree and not isinstance(tree, exp.Semicolon)]
    if len(trees) != 1:
        raise SqlglotError("it is not one statement")
    return trees[0]


def write(tree: exp.Expr, dialect: str) -> str:
    """Only what is new, or was edited, is put into sqlglot's words."""
    return _generator_class(dialect)(dialect=dialect, unsupported_level=ErrorLevel.RAISE).generate(tree)


def span_of(node: exp.Expr) -> Span | None:
    return node.meta.get("span")


def operands(node: exp.Expr) -> list[exp.Expr]:
    """The nearest expressions inside this one that have a span, in the order of the text."""
    inside = node.dfs(prune=lambda each: each is not node and bool(span_of(each)))
    return sorted((each for each in inside if each is not node and span_of(each)), key=lambda each: each.meta["span"])


def spliced(whole: Span, parts: Iterable[tuple[Span, str]]) -> str:
    """The text of `whole`, with other text in the place of each of these parts of it."""
    text = whole.text
    for part, replacement in sorted(dict(parts).items(), reverse=True):
        text = text[: part.start - whole.start] + replacement + text[part.end - whole.start :]
    return text


@cache
def _parser_class(dialect: str, knows_functions: bool) -> type[Parser]:
    base = Dialect.get_or_raise(dialect).parser_class

    def remembering(method: Callable[..., Any]) -> Callable[..., Any]:
        def parse_level(parser: Any, *arguments: Any, **options: Any) -> Any:
            first = parser._curr
            node = method(parser, *arguments, **options)
            was_begun = any(isinstance(each, exp.Expr) for each in (*arguments, *options.values()))
            if isinstance(node, exp.Expr) and first and not was_begun:
                _remember(node, Span(first.start, parser.sql[first.start : parser._prev.end + 1], dialect))
            return node

        return parse_level

    members: dict[str, Any] = {f"_parse_{level}": remembering(getattr(base, f"_parse_{level}")) for level in _LEVELS}
    return type("RememberingParser", (base,), members if knows_functions else members | {"FUNCTIONS": {}})


def _remember(node: exp.Expr, span: Span) -> None:
    """One call of the parser makes the whole of `a - b + c` or `a::int`, so the first operand gets its span here."""
    node.meta["span"] = span
    while isinstance(inner := node.args.get("this"), exp.Expr) and not span_of(inner):
        if isinstance(node, exp.Cast) and (cast := _CAST_BY_COLONS.search(span.text)):
            span = span._replace(text=span.text[: cast.start()].rstrip())
        elif _end_of_operator(node) == span.end and (end := _end_of_operator(inner)):
            span = span._replace(text=span.text[: end - span.start])
        else:
            break
        node = inner
        node.meta["span"] = span


def _end_of_operator(node: exp.Expr) -> int | None:
    last = node.expression if isinstance(node, exp.Binary) else None
    return span.end if isinstance(last, exp.Expr) and (span := span_of(last)) else None


@cache
def _generator_class(dialect: str) -> type[Generator]:
    base = Dialect.get_or_raise(dialect).generator_class

    def sql(generator: Generator, node: Any, key: str | None = None, comment: bool = True) -> str:
        span = span_of(node) if isinstance(node, exp.Expr) and not key else None
        if span and span.dialect == dialect and (before := _as_parsed(span.text, dialect)):
            edits = list(_edits(before, node))
            if all(old is not before and span_of(old) for old, _ in edits):
                parts = [(old.meta["span"], operand(generator, old, new)) for old, new in edits]
                return spliced(span._replace(start=0), parts)
        return base.sql(generator, node, key, comment)

    def operand(generator: Generator, old: exp.Expr, new: exp.Expr) -> str:
        is_loose = isinstance(new, exp.Binary | exp.Predicate | exp.Not | exp.Neg) and type(new) is not type(old)
        is_bound = isinstance(old.parent, exp.Cast | exp.Neg | exp.Binary) and not isinstance(old.parent, exp.Predicate)
        return f"({generator.sql(new)})" if is_loose and is_bound else generator.sql(new)

    return type("VerbatimGenerator", (base,), {"sql": sql})


@lru_cache(maxsize=2000)
def _as_parsed(text: str, dialect: str) -> exp.Expr | None:
    with suppress(SqlglotError):
        tokens = Dialect.get_or_raise(dialect).tokenize(text)
        return parser_for(dialect).parse_into(exp.Condition, tokens, text)[0]
    return None


def _edits(old: exp.Expr, new: exp.Expr) -> Iterator[tuple[exp.Expr, exp.Expr]]:
    """The outermost parts that differ and have a span. Where the rest differs, it is the pair itself."""
    if type(old) is not type(new) or _own_parts(old) != _own_parts(new):
        yield old, new
        return
    for key in old.args:
        for was, now in zip(ensure_list(old.args[key]), ensure_list(new.args.get(key)), strict=False):
            if isinstance(was, exp.Expr) and (inner := list(_edits(was, now))):
                yield from [(was, now)] if span_of(was) else inner


def _own_parts(node: exp.Expr) -> dict[str, list[object]]:
    """Its flags and words, and the places of the expressions inside it."""
    filled = {key: ensure_list(value) for key, value in node.args.items() if value}
    return {key: [... if isinstance(each, exp.Expr) else each for each in values] for key, values in filled.items()}
