"""A filter that finds a value in one spelling, and misses it in another."""

import re
from collections.abc import Iterator
from functools import partial

from sqlglot import exp

from calliope.sql.checks.comparisons import Comparison, comparable
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.matching import Match, alike
from calliope.sql.checks.places import quoted
from calliope.sql.checks.subject import Subject
from calliope.sql.probes import MOST_CANDIDATES
from calliope.sql.words import accents

MOST_SPELLED_OUT = 50
# What a query may strip from both sides, where it cannot list the stored spellings. The least that serves is used.
STRIPPED = ["", " ", " -_", " -_.,'()"]


def doubt_spellings(comparison: Comparison, found: dict[str, Match], subject: Subject) -> Iterator[Doubt]:
    missing = {text: match for text, match in found.items() if match.missed}
    if not missing:
        return
    place, sought = comparison.place, quoted(text.strip("%") for text in missing)
    stored = list(dict.fromkeys(value for match in missing.values() for value in (*match.matched, *match.missed)))
    missed = list(dict.fromkeys(value for match in missing.values() for value in match.missed))
    is_held = all(match.matched for match in missing.values())
    where = f"the {place.noun} in {place.table.name}"
    if not subject.shows_values:
        others, change = "another way", f"Took {sought} to mean {where} however it is spelt."
    elif comparison.is_like:
        others, change = (
            f"as in {quoted(missed)}",
            f"Looked for {sought} in {where} in any spelling, as in {quoted(missed)}.",
        )
    else:
        others, change = quoted(missed), f"Took {sought} to mean {where} that is written {quoted(stored)}."
    risk = f"{sought} does not match {where} where that is written {others}."
    # A code, a part of a word, or a name without accents may be meant letter for letter.
    differs_in_accents = any(accents(each) != accents(text) for text in missing for each in missing[text].missed)
    may_be_exact = is_held and (comparison.is_like or differs_in_accents or any(map(_is_code, missing)))
    counter = _counter(comparison, found, len(missed), subject)
    yield Doubt(
        "several_spellings",
        risk,
        counter,
        change if counter else "",
        f"Took {sought} to mean {where} only where it is written exactly so." if may_be_exact else "",
        ask=None if is_held else f"{risk} How exactly is it written?",
    )


def stripped(node: exp.Expr, characters: str) -> exp.Expr:
    """SQL for the text in lower case, without those characters or the spaces around it."""
    node = exp.Trim(this=node.copy())
    for character in characters:
        node = exp.Replace(this=node, expression=exp.Literal.string(character), replacement=exp.Literal.string(""))
    return exp.Lower(this=node)


def _is_code(text: str) -> bool:
    has_odd_capitals = bool(re.search("[a-z][A-Z]", text)) and " " not in text
    return len(text) <= 2 or has_odd_capitals or bool(re.fullmatch(r"(?=.*\d)(?=.*[A-Za-z])\S+", text))


def _counter(comparison: Comparison, found: dict[str, Match], count: int, subject: Subject) -> exp.Expr | None:
    may_list = subject.shows_values and count <= MOST_SPELLED_OUT
    # A pattern stays a pattern where it can, so that the query still serves when there are new rows.
    for characters in [] if may_list and comparison.is_equality else STRIPPED[: 1 if may_list else None]:
        if _serves(characters, comparison, found, subject):
            return comparison.rewritten(partial(_strip, comparison, characters), subject.schema)
    return comparison.rewritten(partial(_spell_out, comparison, found), subject.schema) if may_list else None


def _stripped_value(comparison: Comparison, text: str, characters: str) -> exp.Expr:
    removed = characters.replace("_", "") if comparison.is_like else characters
    bare = "".join(letter for letter in text.strip(" ") if letter not in removed)
    return exp.Literal.string(bare.lower()) if bare.isascii() else exp.Lower(this=exp.Literal.string(bare))


def _serves(characters: str, comparison: Comparison, found: dict[str, Match], subject: Subject) -> bool:
    """Whether stripping finds every spelling, and nothing else."""
    for text, match in found.items():
        got: set[str] = set()
        for place in comparison.places:
            stored = comparable(place)
            test = comparison.condition(stripped(stored, characters), _stripped_value(comparison, text, characters))
            query = place.select(stored).distinct().where(test).limit(MOST_CANDIDATES)
            got |= {str(value) for (value,) in subject.probes.rows(query)}
        is_alike = alike(text, comparison, match.matched)
        is_whole = len(got) >= MOST_CANDIDATES or got.issuperset(match.missed)
        if not (is_whole and all(map(is_alike, got.difference(match.matched)))):
            return False
    return True


def _strip(
    comparison: Comparison, characters: str, test: exp.Expr, operand: exp.Expr, values: dict[str, exp.Expr]
) -> None:
    operand.replace(stripped(exp.cast(operand, "TEXT") if comparison.place.type == "ENUM" else operand, characters))
    for text, written in values.items():
        written.replace(_stripped_value(comparison, text, characters))


def _spell_out(
    comparison: Comparison, found: dict[str, Match], test: exp.Expr, operand: exp.Expr, values: dict[str, exp.Expr]
) -> None:
    for text, match in found.items():
        if not match.missed:
            continue
        written, others = values[text], [exp.Literal.string(value) for value in dict.fromkeys(match.missed)]
        spellings = [written.copy(), *others] if match.matched else others
        if isinstance(test, exp.Case) and (branch := written.parent):
            branch.replace([exp.If(this=each, true=branch.args["true"].copy()) for each in spellings])
        elif written.index is not None:
            written.replace(spellings)
        elif len(spellings) == 1 and comparison.is_equality:
            written.replace(spellings[0])
        else:
            either: exp.Expr = operand.isin(*(others if comparison.is_like else spellings))
            if comparison.is_like and match.matched:
                either = exp.paren(exp.or_(comparison.condition(operand, written), either))
            elif isinstance(test, exp.NullSafeEQ | exp.NullSafeNEQ):
                either = exp.Coalesce(this=either, expressions=[exp.false()])
            whole = test.parent if test.parent and comparison.escape else test
            whole.replace(exp.paren(exp.Not(this=either)) if comparison.is_negated else either)
