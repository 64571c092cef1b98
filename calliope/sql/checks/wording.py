"""Queries whose shape is not what the question's words ask for. The words are English."""

import re
from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.filters import USE_INTERSECT, USE_NOT_IN
from calliope.sql.checks.joins import joined_sides, repeating_table
from calliope.sql.probes import Probes
from calliope.sql.scopes import Schema, own

_HAS_NONE = re.compile(r"\b(without|never|ha(s|ve|d) no|(do|does|did)( not|n['’]t) (have|own|use|contain))\b", re.I)
_BOTH = re.compile(r"\bboth\b.+\band\b", re.I)
_THE_EXTREME = re.compile(r"\bthe (most|least|\w{2,}est|maximum|minimum)\b", re.I)
_FOR_EACH = re.compile(r"\b(each|every|per|by|all|different|across|\w+ly)\b", re.I)


def doubt_wording(select: exp.Select, question: str, schema: Schema, probes: Probes) -> Iterator[Doubt]:
    if _HAS_NONE.search(question) and (test := _inequality_on_many_rows(select, schema, probes)):
        message = (
            f"{test.sql()} is tested row by row, so it also keeps what has one row that differs and one that does not."
        )
        yield Doubt("none_read_as_some", message, USE_NOT_IN)
    if _BOTH.search(question) and _takes_either(select):
        message = 'The question says "both", and the query keeps what has either value.'
        yield Doubt("both_read_as_either", message, USE_INTERSECT)
    if _THE_EXTREME.search(question) and not _FOR_EACH.search(question) and _gives_every_extreme(select):
        message = "The question asks for one highest or lowest, and the query gives one for each group."
        advice = "To find the one row with the highest or lowest value, use ORDER BY and LIMIT 1, with no GROUP BY."
        yield Doubt("one_read_as_each", message, advice)


def _inequality_on_many_rows(select: exp.Select, schema: Schema, probes: Probes) -> exp.NEQ | None:
    shown = {origin[0].alias for each in select.expressions if (origin := schema.origin(each.unalias()))}
    for test in own(select, exp.NEQ):
        origin = schema.origin(test.this)
        is_on_another_table = origin and origin[0].alias not in shown and isinstance(test.expression, exp.Literal)
        if is_on_another_table and any(repeating_table(a, joined_sides(select, schema), set(), probes) for a in shown):
            return test
    return None


def _takes_either(select: exp.Select) -> bool:
    """With HAVING it may count the values, and a total over two values is what "both" often means."""
    if select.args.get("having") or any(each.find(exp.AggFunc) for each in select.expressions):
        return False
    listed = any(len(test.expressions) == 2 for test in own(select, exp.In))
    return listed or any(either.this.this == either.expression.this for either in own(select, exp.Or))


def _gives_every_extreme(select: exp.Select) -> bool:
    is_narrowed = select.args.get("limit") or select.args.get("having")
    shows_an_extreme = any(isinstance(each.unalias(), exp.Max | exp.Min) for each in select.expressions)
    return bool(select.args.get("group")) and shows_an_extreme and not is_narrowed
