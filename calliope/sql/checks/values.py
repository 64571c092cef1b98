"""Holds the values that a query filters by against those that are stored."""

from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.checks.absent import doubt_absent, is_referred_to
from calliope.sql.checks.comparisons import Comparison, as_one, batches, comparisons, is_coded
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.matching import Match, matches
from calliope.sql.checks.spellings import doubt_spellings
from calliope.sql.checks.subject import Subject

Found = dict[Comparison, dict[str, Match]]


def doubt_values(subject: Subject) -> Iterator[Doubt]:
    found: Found = {each: {} for each in comparisons(subject.tree, subject.schema)}
    for batch in batches(found):
        by_text = matches(as_one(batch), subject)
        found |= {each: {text: by_text[text] for text in each.values if text in by_text} for each in batch}
    absent: dict[Comparison, list[str]] = {}
    for comparison, by_text in found.items():
        absent[comparison] = [
            text
            for text, match in by_text.items()
            if not (match.matched or match.missed or _is_found_by_an_alternative(text, comparison, found))
            and not is_referred_to(text, comparison, subject)
        ]
        meant = {text: Match(m.matched, _left_out(m, comparison, found)) for text, m in by_text.items()}
        yield from doubt_spellings(comparison, meant, subject)
    void = {id(each.test) for each, texts in absent.items() if len(texts) == len(each.values)}
    deciding = {
        each: is_coded(each.place) or (not each.is_negated and _decides(each.test, void))
        for each, texts in absent.items()
        if texts
    }
    for decides in (True, False):
        for batch in batches(each for each in deciding if deciding[each] == decides):
            texts = list(dict.fromkeys(text for each in batch for text in absent[each]))
            yield from doubt_absent(as_one(batch), texts, decides, subject)


def _left_out(match: Match, comparison: Comparison, found: Found) -> list[str]:
    """The spellings that are missed, less those that the query lists too, or sets apart on purpose."""
    if match.matched and comparison.is_equality and comparison.place.is_key:
        return []
    named: set[str] = set()
    for other, by_text in found.items():
        matched = {value for each in by_text.values() for value in each.matched}
        is_set_apart = match.matched and str(other.place) == str(comparison.place) and matched.isdisjoint(match.matched)
        if other is comparison or (is_set_apart and other.place.shaped == comparison.place.shaped):
            named |= matched
    return [value for value in match.missed if value not in named]


def _is_found_by_an_alternative(text: str, comparison: Comparison, found: Found) -> bool:
    """As in `home = 'Leeds' OR away = 'Leeds'`."""
    either = comparison.test
    while isinstance(either.parent, exp.Or | exp.Paren):
        either = either.parent
    inside = set(map(id, either.walk()))
    return any(id(other.test) in inside and by_text.get(text, Match()).matched for other, by_text in found.items())


def _is_void(node: exp.Expr, void: set[int]) -> bool:
    """Whether a condition, or every branch of a CASE, can match no row."""
    if id(node) in void:
        return True
    if isinstance(node, exp.And | exp.Or):
        return (any if isinstance(node, exp.And) else all)(_is_void(side, void) for side in (node.left, node.right))
    if isinstance(node, exp.Case):
        return all(_is_void(branch, void) for branch in node.args["ifs"])
    return isinstance(node, exp.Paren | exp.Escape | exp.If) and _is_void(node.this, void)


def _decides(test: exp.Expr, void: set[int]) -> bool:
    """Whether the answer would be empty, or all its figures would, because this test matches nothing."""
    node = test
    while (outer := node.parent) and not isinstance(outer, exp.Select):
        if isinstance(outer, exp.Not | exp.Order) or id(test) not in void:
            return False
        if isinstance(outer, exp.Or | exp.Case) and not _is_void(outer, void):
            return False
        node = outer
    if outer is None or node.arg_key != "expressions":
        return id(test) in void
    sound = [each for each in outer.expressions if void.isdisjoint(map(id, each.walk()))]
    # What a subquery gives beside it may never reach the answer.
    if outer.parent_select or outer.find_ancestor(exp.CTE):
        return id(test) in void and not any(each.find(exp.Case, exp.If, exp.Filter) for each in sound)
    return id(test) in void and not any(each.find(exp.AggFunc) or not node.find(exp.AggFunc) for each in sound)
