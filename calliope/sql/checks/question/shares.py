"""A share that is taken of its own part, and a fraction where a percentage was asked for."""

import re
from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.joins.clauses import set_where
from calliope.sql.checks.subject import Subject
from calliope.sql.scopes import conjuncts

_PERCENT = re.compile(r"(?i)\b(per ?cent(age)?s?|prozent\w*|pourcent\w*|porcent\w*)\b")


def share_of_itself(subject: Subject) -> Iterator[Doubt]:
    """The rows that a numerator picks out are the only ones that the WHERE keeps, so the share is always the whole."""
    for select in subject.tree.find_all(exp.Select):
        tests = list(conjuncts(select.args.get("where")))
        for division in (each for output in select.expressions for each in output.find_all(exp.Div)):
            part, whole = (list(side.find_all(exp.Predicate)) for side in (division.this, division.expression))
            is_a_share = division.parent_select is select and division.expression.find(exp.Count)
            if is_a_share and (twice := [each for each in tests if each in part and each not in whole]):
                kept = [each for each in tests if each not in twice]
                counter = subject.rewritten(select, lambda copy, kept=kept: set_where(copy, kept))  # type: ignore[misc]
                risk = "The share is taken among the very rows that it counts, so it is always the whole."
                yield Doubt(
                    "share_of_itself", risk, counter, "The share is of all rows, not only of those that it counts."
                )
                break


def fraction_for_percent(subject: Subject) -> Iterator[Doubt]:
    """The one figure of an answer is a count or a sum over a count, with nothing that makes a percentage of it."""
    select = subject.tree
    if not (isinstance(select, exp.Select) and _PERCENT.search(subject.question)):
        return
    ratios = [each.unalias() for each in select.expressions if each.find(exp.Div)]
    is_scaled = any(each.is_number and each.to_py() in (100, 0.01) for each in select.find_all(exp.Literal))
    if len(ratios) == 1 and not is_scaled and not ratios[0].find(exp.Round) and _counts_rows(ratios[0]):
        counter = subject.rewritten(ratios[0], lambda ratio: exp.paren(ratio) * exp.Literal.number("100.0"))
        risk = "A percentage was asked for, and the figure is a fraction of 1."
        yield Doubt("fraction_for_percent", risk, counter, "The share is given in percent.")


def _counts_rows(ratio: exp.Expr) -> bool:
    """A sum of a column may be in percent already, where a sum of a condition is a count."""
    totals = list(ratio.find_all(exp.AggFunc))
    return len(totals) == 2 and all(isinstance(each, exp.Count) or each.find(exp.Predicate) for each in totals)
