"""Doubts a month, a week or a quarter that is grouped without its year, so that several years are merged."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp

from calliope.sql.checks.cuts import is_correlated, spelt_out
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.expressions import bare, descent, group_keys, label, made_of, outermost, with_each
from calliope.sql.checks.nullability import is_same
from calliope.sql.checks.subject import Subject

_BY_NODE: dict[type[exp.Expr], str] = {
    exp.Month: "month",
    exp.Monthname: "month",
    exp.Quarter: "quarter",
    exp.Week: "week",
    exp.WeekOfYear: "week",
}
_BY_FORMAT = {"month": r"%-?[mbB]|Mon(th)?|FMMonth", "week": r"%[WUV]|IW", "quarter": "Q"}


@dataclass(frozen=True)
class Period:
    """A part of a date that comes round every year."""

    unit: str
    date: exp.Expr
    is_of_text: bool = False

    def with_year(self, written: exp.Expr) -> exp.Expr:
        """A label such as 2026-03, 2026-Q1 or 2026-W09, which sorts in the order of time."""
        if self.is_of_text:
            return exp.Substring(this=self.date.copy(), start=exp.convert(1), length=exp.convert(len("2026-03")))
        if self.unit == "month":
            return self._formatted("%Y-%m")
        year = self._formatted("%Y")
        number: exp.Expr = exp.cast(written, "INT")
        if self.unit == "week":
            # A week at the turn of the year belongs to one year, though its days are of two.
            month = self._formatted("%m")
            shift = exp.case().when(exp.and_(number > 50, month.eq("01")), "-1")
            year = exp.cast(year, "INT") + shift.when(exp.and_(number.eq(1), month.eq("12")), "1").else_("0")
            year, number = exp.paren(year), exp.Substring(this=exp.cast(number + 100, "TEXT"), start=exp.convert(2))
        prefix = exp.DPipe(this=year, expression=exp.Literal.string(f"-{self.unit[0].upper()}"))
        return exp.DPipe(this=prefix, expression=number)

    def _formatted(self, pattern: str) -> exp.Expr:
        return exp.TimeToStr(this=self.date.copy(), format=exp.Literal.string(pattern))


def period_without_year(subject: Subject) -> Iterator[Doubt]:
    schema = subject.schema
    for group in subject.tree.find_all(exp.Group):
        select = group.parent
        for key in group_keys(group) if isinstance(select, exp.Select) else ():
            written = made_of(schema, key)
            if written.root() is not subject.tree or not (period := _period(written)):
                continue
            if _has_year(subject, group, period) or is_correlated(schema, select or group):
                continue
            labels = _labels(subject, written, period)
            if labels and _merges_years(subject, group, labels):
                unit, name = period.unit, label(schema, period.date)
                yield Doubt(
                    "year_merged",
                    f"The same {unit} of different years is counted as one, by {name}.",
                    with_each(subject, labels, _with_year),
                    f"Each {unit} of each year is counted separately.",
                    as_written=f"The same {unit} of all years is counted together, to compare times of the year.",
                )
                break


def _period(node: exp.Expr) -> Period | None:
    node = bare(node)
    if isinstance(node, exp.Cast | exp.Trim):
        return _period(node.this)
    unit, date = _BY_NODE.get(type(node), ""), node.this
    if isinstance(node, exp.Extract):
        unit, date = node.name.lower(), node.expression
    elif isinstance(node, exp.Anonymous) and node.name.lower() in ("date_part", "datepart") and node.expressions:
        unit, date = node.expressions[0].name.lower(), node.expressions[-1]
    elif isinstance(node, exp.TimeToStr):
        unit = next((unit for unit, form in _BY_FORMAT.items() if re.fullmatch(form, node.text("format"))), "")
    elif isinstance(node, exp.Substring) and (node.text("start"), node.text("length")) == ("6", "2"):
        return Period("month", date, is_of_text=True)
    elif isinstance(node, exp.Add | exp.Div | exp.IntDiv):  # A quarter, on an engine that has no function for it
        division = node.find(exp.Div, exp.IntDiv)
        months = [each for part in node.walk() if isinstance(part, exp.TimeToStr) and (each := _period(part))]
        if division and division.expression == exp.convert(3) and months:
            return Period("quarter", months[0].date)
    return Period(unit, date) if unit in _BY_FORMAT else None


def _is_of(node: exp.Expr, period: Period) -> bool:
    column = period.date.find(exp.Column)
    return column is not None and any(is_same(each, column) for each in node.find_all(exp.Column))


def _has_year(subject: Subject, group: exp.Group, period: Period) -> bool:
    keys = (made_of(subject.schema, key) for key in group_keys(group))
    return any(
        _is_of(key, period) and not _period(key) and re.search("year|%y", key.sql(), re.IGNORECASE) for key in keys
    )


def _labels(subject: Subject, written: exp.Expr, period: Period) -> list[exp.Expr]:
    """Where the query shows, groups or sorts by the period. Empty if it also computes with that, or filters by it."""
    select = written.parent_select
    if select is None:
        return []
    keys = [*select.expressions, *(select.args.get("group") or exp.Group()).expressions]
    keys += [key.this for key in select.find_all(exp.Ordered) if key.parent_select is select]
    found = [bare(key) for key in keys if (each := _period(key)) and _is_of(each.date, period)]
    for column in subject.tree.find_all(exp.Column):
        is_shown = isinstance(outermost(column).parent, exp.Select | exp.Alias | exp.Group | exp.Ordered)
        if not is_shown and any(made_of(subject.schema, column) is each for each in found):
            return []
    clauses = [*select.expressions, *filter(None, [select.args.get("having")])]
    parts = (part for clause in clauses for part in clause.walk(prune=lambda node: any(node is each for each in found)))
    is_computed_with = any(part == written and not any(part is each for each in found) for part in parts)
    return [] if is_computed_with else found


def _with_year(node: exp.Expr) -> exp.Expr | None:
    return period.with_year(node) if (period := _period(node)) else None


def _merges_years(subject: Subject, group: exp.Group, labels: list[exp.Expr]) -> bool:
    """Whether any one group holds rows of two years. If none does, the labels must stay as they are."""
    position = next(at for at, each in enumerate(subject.tree.find_all(exp.Group)) if each is group)
    twin = list(with_each(subject, labels, _with_year).find_all(exp.Group))[position]
    select = twin.parent
    if not isinstance(select, exp.Select):
        return False
    keys = [spelt_out(subject.schema, each) for each in group_keys(twin)]
    probe = exp.Select(**{k: v for k, v in select.copy().args.items() if k in ("from_", "joins", "laterals", "where")})
    has_year = [
        any(level is each for level in descent(subject.schema, k) for each in labels) for k in group_keys(group)
    ]
    rows = subject.probes.rows(probe.select(*keys).distinct(), select)
    merged = {
        repr([str(value)[4:] if cut else value for value, cut in zip(row, has_year, strict=True)]) for row in rows
    }
    return len(merged) < len(rows)
