"""Finds which stored values a comparison matches, and which it misses only by their spelling."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field

from sqlglot import exp

from calliope.sql.checks.comparisons import Comparison, comparable, is_coded
from calliope.sql.checks.places import Place, as_text, evaluated
from calliope.sql.checks.subject import Subject
from calliope.sql.dialects import traits_of
from calliope.sql.words import folded, spelling_key

MOST_FETCHED = 2000
MOST_PATTERN_LETTERS = 12
# A pattern with fewer letters, such as 'A%', is about those very letters.
SHORTEST_WORD = 3
_OFTEN_ACCENTED = "aeiouycdglnrstz"
_DATE = re.compile(r"\d{4}[-/]\d\d?([-/]\d\d?([ T].*)?)?|\d\d?[-/.]\d\d?[-/.]\d{4}( .*)?|\d\d?:\d\d(:\d\d)?")
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d+)?")


@dataclass
class Match:
    """What one of a comparison's values finds. Stored values are given as the query sees them."""

    matched: list[str] = field(default_factory=list)
    missed: list[str] = field(default_factory=list)


def matches(comparison: Comparison, subject: Subject) -> dict[str, Match]:
    """By value. One for which no rows is a plain fact, such as a date among dates, is left out."""
    texts = [text for text in comparison.values if not _may_be_absent(text, comparison, subject)]
    found = {text: Match() for text in texts}
    for place in comparison.places:
        known = {text: _from_sample(text, comparison, place, subject) for text in texts}
        unknown = [text for text in texts if not known[text]]
        rows = _candidates(unknown, comparison, place, subject) if unknown else []
        for text in texts:
            flags = [(row[0], row[1 + unknown.index(text)]) for row in rows] if text in unknown else []
            if comparison.is_like and len(flags) == MOST_FETCHED:  # a broad pattern may have crowded this one out
                flags = [(row[0], row[1]) for row in _candidates([text], comparison, place, subject)]
            matched = known[text] or [str(value) for value, is_matched in flags if is_matched]
            others = [value for value, is_matched in flags if not is_matched and isinstance(value, str)]
            found[text].matched += matched
            found[text].missed += sorted(filter(alike(text, comparison, matched), others))
    return found


def alike(text: str, comparison: Comparison, matched: list[str]) -> Callable[[str], bool]:
    """A test of whether a stored value is what `text` seeks, spelling aside."""
    pieces = _pieces(text, comparison)
    if comparison.is_equality or (comparison.is_like and len(pieces) == 1):
        key = spelling_key(pieces[0])
        return lambda value: spelling_key(value) == key
    if not comparison.is_like or (matched and sum(map(len, pieces[::2])) < SHORTEST_WORD):
        return lambda _: False
    pattern, keys = _regex(pieces, folded), set(map(spelling_key, matched))
    # Only as a last resort, since without its spaces "with tea" contains "hte".
    is_loose = not matched and "_" not in pieces[1::2] and any(re.search(r"\w\W+\w|\d{4}", each) for each in pieces)
    loose = _regex(pieces, _bare) if is_loose else None
    return lambda value: bool(
        pattern.fullmatch(folded(value).strip())
        or spelling_key(value) in keys
        or (loose and loose.fullmatch(_bare(value)))
    )


def _bare(text: str) -> str:
    return re.sub(r"(?<=\d)[ ()-]+(?=\d)|[()]", "", spelling_key(text))


def _pieces(text: str, comparison: Comparison) -> list[str]:
    """A LIKE pattern's plain text and its wildcards, by turns."""
    if not comparison.is_like:
        return [text]
    pieces = [""]
    for token in re.findall(f"{re.escape(comparison.escape or chr(92))}?.", text, re.DOTALL):
        if token in ("%", "_"):
            pieces += [token, ""]
        else:
            pieces[-1] += token[-1]
    return pieces


def _regex(pieces: list[str], fold: Callable[[str], str] = str) -> re.Pattern[str]:
    parts = [{"%": "\0", "_": "."}[each] if at % 2 else re.escape(fold(each)) for at, each in enumerate(pieces)]
    first, *rest = "".join(parts).split("\0")
    # Atomic groups, or a pattern with many wildcards could take for ever.
    return re.compile(
        first + "".join([*(f"(?>.*?{part})" for part in rest[:-1]), *(f".*{p}" for p in rest[-1:])]), re.S
    )


def _may_be_absent(text: str, comparison: Comparison, subject: Subject) -> bool:
    place = comparison.place
    if any(text in each.labels for each in comparison.places):
        return True
    is_figure = any(map(str.isdigit, text)) and not re.search(r"[^\W\d_TZ]", text)
    if not (is_figure or place.type.startswith("BOOL")):
        return False
    sampled = subject.probes.sample(place.table, place.column).values
    if is_coded(place):
        return any(isinstance(value, bool) for value in sampled)  # such an engine reads 'yes' rightly, or refuses it
    stored = [str(value) for value in sampled if str(value).strip()]
    if (numbers := list(filter(_NUMBER.fullmatch, stored))) and len(numbers) > 0.9 * len(stored):
        # Postcodes and account numbers name things, and are all of one width.
        widths = set(map(len, numbers))
        return bool(_NUMBER.fullmatch(text)) and (len(widths) > 1 or max(widths) <= len("2000"))
    shapes, sought = {re.sub(r"\d", "0", each) for each in stored if _DATE.fullmatch(each)}, re.sub(r"\d", "0", text)
    if (not comparison.is_equality and not comparison.is_like) or place.shaped.find(exp.Substring, exp.Left, exp.Right):
        return bool(shapes)
    pattern = _regex(_pieces(sought, comparison))
    # A day among timestamps is another check's.
    return any(pattern.fullmatch(shape) or sought == shape[:10] == "0000-00-00" for shape in shapes)


def _from_sample(text: str, comparison: Comparison, place: Place, subject: Subject) -> list[str]:
    """The values that it matches, where the sample proves that there are some and that it misses none."""
    sample = subject.values.sample(place.table, place.column) if subject.values else None
    if not sample or not (comparison.is_equality or comparison.is_like):
        return []
    seen = {value: evaluated(place.shaped, value) for value in sample.values}
    pattern = _regex(_pieces(text, comparison))
    matched = [each for each in dict.fromkeys(seen.values()) if each is not None and pattern.fullmatch(each)]
    if place.is_key and comparison.is_equality:  # in another spelling, it would be another key
        return matched
    if not (sample.is_complete and subject.probes.is_as_profiled(place.table)):
        return []
    is_alike, exact = alike(text, comparison, matched), set(matched)
    return [] if any(is_alike(each or value) for value, each in seen.items() if each not in exact) else matched


def _candidates(texts: list[str], comparison: Comparison, place: Place, subject: Subject) -> list[tuple[object, ...]]:
    """Each stored value that may be sought, and whether the engine matches it with each text.

    No engine folds accents and punctuation, so this fetches the values that have the same letters in the same order.
    """
    stored, lowered = comparable(place), exp.Lower(this=as_text(place.shaped))
    tests = [comparison.condition(stored, comparison.values[text]) for text in texts]
    if not (comparison.is_equality or comparison.is_like):
        found = subject.probes.rows(place.select(stored, exp.convert(1)).where(tests[0]).limit(1))
        return list(map(tuple, found))

    def has_letters(but: str) -> exp.Expr:
        return exp.or_(*(lowered.like(_letters_in_order(text, but)) for text in texts))

    may_be_alike = has_letters(but=_OFTEN_ACCENTED)
    if comparison.is_equality:
        length = exp.Anonymous(this=traits_of(subject.dialect).length_function, expressions=[exp.Trim(this=lowered)])
        may_be_alike = may_be_alike.and_(length <= 2 * max(map(len, texts)) + 4)
    in_other_case = exp.or_(*(comparison.condition(lowered, exp.Literal.string(text.lower())) for text in texts))
    rank = exp.case().when(exp.or_(*tests), "1").when(in_other_case, "0").when(has_letters(but=""), "2").else_("3")
    flags = [exp.case().when(test, "1").else_("0") for test in tests]
    query = place.select(stored, *flags, rank).distinct().where(exp.or_(*tests, may_be_alike))
    return list(map(tuple, subject.probes.rows(query.order_by(str(len(flags) + 2)).limit(MOST_FETCHED))))


def _letters_in_order(text: str, but: str) -> exp.Expr:
    # Engines differ in which letters beyond ASCII have a case.
    letters = [each for each in folded(text) if each.isalnum() and (each.isascii() or "\u4e00" <= each <= "\u9fff")]
    kept = [each for each in letters if each not in but][:MOST_PATTERN_LETTERS]
    return exp.Literal.string("%".join(["", *kept, ""]))
