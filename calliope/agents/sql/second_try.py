"""When a model is asked to write its query again, and whether the second may replace the first."""

from collections.abc import Collection
from dataclasses import replace

from sqlglot import exp

from calliope.sql.checker import Checked
from calliope.sql.checks.doubt import Doubt
from calliope.sql.scopes import cte_of
from calliope.sql.words import words

NO_ROWS = Doubt(
    "no_rows",
    "Two queries were written for this question. They disagree, and one of them found no rows.",
    advice="Write the simplest query for it. Use only the conditions that the question states.",
    is_slight=True,
)


def is_involved(checked: Checked) -> bool:
    """Whether a query has parts that could fit together wrongly. One plain filter that finds nothing is just true."""
    return bool(checked.settled.tree.find(exp.Subquery, exp.Having, exp.And, exp.Intersect, exp.Except))


def is_sounder(second: Checked, first: Checked, question: str) -> bool:
    """It must raise fewer doubts, and not by dropping a condition: that is the easy way out of any doubt."""
    before, after = values_in(first), values_in(second)
    asked, kept = set(words(question)), {word for value in after for word in words(value)}
    dropped = [value for value in before if (said := set(words(value))) and said <= asked and said.isdisjoint(kept)]
    is_whole = not dropped
    if any(each.code == "value_not_found" for each in first.settled.open):
        # A value that matches nothing may give way to one that was offered, but not to a guess, or just go.
        offered = asked.union(words(" ".join([*first.settled.advice, *before])))
        is_whole = len(after) >= len(before) and kept <= offered
    if any(each.code == "join_incomplete" for each in first.settled.open):
        is_whole &= _tables(first) <= _tables(second)
    return is_whole and len(second.settled.open) < len(first.settled.open)


def with_warnings(checked: Checked, doubts: Collection[Doubt]) -> Checked:
    """Makes warnings of these doubts, slight as they were."""
    rest = [each for each in checked.settled.open if each not in doubts]
    checked.settled.open = [*rest, *(replace(each, is_slight=False) for each in doubts)]
    return checked


def swapped_values(second: Checked, first: Checked) -> list[str]:
    """What the user is told where another value took the place of one that matches nothing."""
    before, after = values_in(first), values_in(second)
    unmatched = [each.risk for each in first.settled.open if each.code == "value_not_found"]
    new = " and ".join(f"'{value.strip('%')}'" for value in after if value not in before)
    return [f"{' '.join(unmatched)} The answer uses {new} instead."] if unmatched and new else []


def _tables(checked: Checked) -> set[str]:
    return {each.name.casefold() for each in checked.settled.tree.find_all(exp.Table) if not cte_of(each)}


def values_in(checked: Checked) -> list[str]:
    compared = (each for each in checked.settled.tree.find_all(exp.Literal))
    return list(
        dict.fromkeys(
            each.name for each in compared if isinstance(each.find_ancestor(exp.Predicate, exp.Select), exp.Predicate)
        )
    )
