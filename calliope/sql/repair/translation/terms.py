"""An expression of a query, as the rules of translation see it: its words, its operands and its kind of value."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from sqlglot import exp

from calliope.sql.dialects import traits_of
from calliope.sql.probes import Probes, Unfinished
from calliope.sql.scopes import DEEPEST_NESTING, Schema
from calliope.sql.verbatim import Span, operands, span_of, spliced

Kind = Literal["date", "timestamp", "number", "text", "unknown"]
MOMENTS = ("date", "timestamp")
# Gives the expression in the engine's own words, or None to leave it. It may refuse the query by raising.
Rule = Callable[["Term"], str | None]

_WORD = re.compile(r"'[^']*'|\w+|::|[^\s(),]")
_VALUES: dict[Kind, str] = {
    "date": r"\d{4}-\d\d-\d\d",
    "timestamp": r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?|now",
    "number": r"\s*[-+]?[\d.]+\s*",
}
_TYPES: dict[Kind, str] = {
    "date": "DATE",
    "timestamp": r"(DATETIME|TIMESTAMP).*",
    "text": r".*(CHAR|TEXT|CLOB|STRING).*",
    "number": r".*(INT(?!ERVAL)|DEC|NUM|REAL|FLOA|DOUB|SIGNED).*",
}
_CALLS: dict[Kind, str] = {
    "date": "DATE|CURRENT_DATE|CURDATE|TODAY|LAST_DAY",
    "timestamp": "DATETIME|CURRENT_TIMESTAMP|NOW|GETDATE",
    "text": "UPPER|LOWER|CONCAT",
}
_PASSING_ON = ("MIN", "MAX", "COALESCE", "IFNULL", "NULLIF", "LAG", "LEAD", "FIRST_VALUE", "LAST_VALUE")


@dataclass
class Reading:
    """One pass of some rules over a query."""

    rules: Sequence[Rule]
    schema: Schema
    probes: Probes
    rewritten: list[str] = field(default_factory=list)  # the expressions, as they were written


@dataclass(frozen=True)
class Term:
    node: exp.Expr
    span: Span
    reading: Reading
    depth: int = 0

    @property
    def dialect(self) -> str:
        return self.span.dialect

    def on(self, **by_dialect: str | None) -> str | None:
        return by_dialect.get(self.dialect)

    @cached_property
    def operands(self) -> list["Term"]:
        return [Term(each, each.meta["span"], self.reading, self.depth) for each in operands(self.node)]

    @cached_property
    def shape(self) -> list[Any]:
        """Its own words in capitals, with its operands among them: `["CAST", Term, "AS", "DATE"]`."""
        shape: list[Any] = []
        position = 0
        for operand in [*self.operands, None]:
            end = operand.span.start - self.span.start if operand else None
            shape += _WORD.findall(self.span.text[position:end].upper())
            if operand:
                shape.append(operand)
                position = operand.span.end - self.span.start
        return shape

    @cached_property
    def sql(self) -> str:
        """Its text, after the rules."""
        for rule in self.reading.rules:
            if (text := rule(self)) is not None:
                self.reading.rewritten.append(self.span.text)
                return text
        return self.with_operands(lambda each: each.sql)

    def with_operands(self, text_of: Callable[["Term"], str]) -> str:
        texts = ((each.span, text_of(each)) for each in self.operands)
        return spliced(self.span, [(span, text) for span, text in texts if text != span.text])

    @property
    def tight(self) -> str:
        """Its text, to stand beside any operator."""
        return f"({self.sql})" if isinstance(self.node, exp.Binary | exp.Predicate | exp.Not) else self.sql

    @property
    def word(self) -> str:
        """The unit that it names, as `month` or `'month'` does."""
        return self.span.text.strip("'").upper()

    @property
    def text(self) -> str | None:
        return self.node.name if self.node.is_string else None

    @property
    def integer(self) -> int | None:
        return int(self.span.text) if re.fullmatch(r"-?\d{1,9}", self.span.text) else None

    @property
    def moment(self) -> str | None:
        """Its text, as a date or a time that the engine's functions take. None for what they would misread."""
        if self.kind in ("number", "text"):
            return None
        if traits_of(self.dialect).dates_are_text:
            return self.tight
        if self.text == "now":
            return "CURRENT_TIMESTAMP"
        is_text = self.text or _first_match(_TYPES, self._declared_type) == "text"
        return f"CAST({self.sql} AS {self.on(mysql='DATETIME') or 'TIMESTAMP'})" if is_text else self.tight

    @cached_property
    def kind(self) -> Kind:
        node = self.node
        if isinstance(node, exp.Literal):
            return _kind_of_values([node.name])
        if isinstance(node, exp.Column):
            return self._kind_of_column()
        if isinstance(node, exp.Cast):
            return _first_match(_TYPES, node.to.this.name)
        if isinstance(node, exp.Subquery) and isinstance(node.this, exp.Select) and node.this.selects:
            return self.kind_of(node.this.selects[0].unalias())
        match self.shape:
            case [Term() as inner]:
                return inner.kind
            case [str(name), Term() as first, *_] if name in _PASSING_ON:
                return first.kind
            case ["STRFTIME" | "DATE_FORMAT", *given] if any(getattr(each, "text", "") == "%Y-%m-%d" for each in given):
                return "date"
            case ["DATE_TRUNC", Term() as unit, _]:
                return "timestamp" if unit.word in ("HOUR", "MINUTE") else "date"
            case ["DATEADD", Term() as unit, _, Term() as start]:
                return _kind_after_shift(start, unit.word)
            case [Term() as start, "+" | "-", Term() as step] | ["DATE_ADD" | "DATE_SUB", Term() as start, step]:
                if isinstance(step, Term) and isinstance(step.node, exp.Interval):
                    return _kind_after_shift(start, step.node.text("unit").upper())
                return "date" if isinstance(step, Term) and step.integer and start.kind == "date" else "unknown"
            case [str(name), *_]:
                return _first_match(_CALLS, name)
        return "unknown"

    @property
    def _declared_type(self) -> str:
        found = self.reading.schema.trace(self.node)
        return column.type.upper() if found and (column := found[0].column(found[1])) else ""

    def _kind_of_column(self) -> Kind:
        schema = self.reading.schema
        if not (found := schema.trace(self.node)):
            return self.kind_of(schema.behind(self.node))
        declared = _first_match(_TYPES, self._declared_type)
        # Only the values show what text holds, or what SQLite was given for a date.
        if declared == "text" or (declared in MOMENTS and traits_of(self.dialect).dates_are_text):
            with suppress(Unfinished):
                if values := [each for each in self.reading.probes.sample(*found).values if each != ""]:
                    return _kind_of_values(values)
        return declared

    def kind_of(self, node: exp.Expr | None) -> Kind:
        """The kind of another expression of the same query."""
        span = span_of(node) if node and self.depth < DEEPEST_NESTING else None
        return Term(node, span, self.reading, self.depth + 1).kind if node and span else "unknown"


def _kind_after_shift(start: Term, unit: str) -> Kind:
    return "date" if start.kind == "date" and not unit.startswith(("HOUR", "MINUTE", "SECOND")) else "timestamp"


def _kind_of_values(values: list[Any]) -> Kind:
    fitting = (kind for kind, form in _VALUES.items() if all(re.fullmatch(form, str(each)) for each in values))
    return next(fitting, "text")


def _first_match(patterns: dict[Kind, str], name: str) -> Kind:
    return next((kind for kind, pattern in patterns.items() if re.fullmatch(pattern, name)), "unknown")
