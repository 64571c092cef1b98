"""A value or a pattern that matches nothing, which would be answered as 0 or as no rows."""

import re
from collections.abc import Iterator

from sqlglot import exp

from calliope.sql.advice import how_to_join
from calliope.sql.checks.comparisons import Comparison, is_coded
from calliope.sql.checks.doubt import Doubt
from calliope.sql.checks.places import Place, as_text, place_of, places_of, quoted
from calliope.sql.checks.subject import Subject
from calliope.sql.nearness import nearest
from calliope.sql.probes import MOST_CANDIDATES
from calliope.sql.values import holds_text
from calliope.sql.words import spelling_key, words

MOST_LISTED = 12
MOST_EXAMPLES = 3
MOST_ELSEWHERE = 3
LONGEST_COMPARED = 200
WORD_START = 4
KEEP_IT = "Use another value only if it means the same. If none does, keep {} and its condition."
# These mean something else in every column that holds them.
_FLAG = re.compile(r".|yes|no|true|false|none|other|unknown|n/a|[\d.]+", re.I)
_CODE = re.compile(r"\S{1,2}|[a-z]{3}|[A-Z]{3,4}|\S*[\d_]\S*")


def doubt_absent(comparison: Comparison, texts: list[str], decides: bool, subject: Subject) -> Iterator[Doubt]:
    """`texts` match nothing. Where the answer does not hang on them alone (`decides`), it is still given."""
    place, sought = comparison.place, quoted((text.strip("%") or text for text in texts), "or")
    stored = _stored(comparison, texts, subject)
    if not stored and not any(subject.probes.any(each.select(exp.convert(1))) for each in comparison.places):
        yield Doubt("value_not_found", empty := f"There is nothing at all in {place.table.name}.", change=empty)
        return
    what = f"the {place.noun} {sought}" if comparison.is_equality else f"{sought} in its {place.noun}"
    risk = f"Nothing in {place.table.name} has {what}."
    near = list(dict.fromkeys(value for text in texts for value in nearest(text, stored)))
    beside = _beside(comparison, texts, subject) if comparison.is_equality else []
    hints = _elsewhere(comparison, texts, [other for _, other in beside], subject)
    if not (decides or near or hints):
        yield Doubt("value_not_found", risk, change=risk)
        return

    instead = ""
    if not subject.shows_values:
        instead = "It has something like it. How exactly is it written?" if near else ""
    elif near:
        instead = f"Did you mean {quoted(near, 'or')}?"
        # The neighbours of a code with digits are other things, and a small model would take them all.
        if subject.shows_samples and not (len(near) > 1 and re.search(r"\d", "".join(texts))):
            hints.insert(0, f"The nearest values are {quoted(near)}.")
    elif len(stored) > MOST_LISTED:
        instead = f"Its values include {quoted(stored[:MOST_EXAMPLES])}, and none is close."
    elif stored:
        instead = f"The {place.noun} is always {quoted(sorted(stored), 'or', MOST_LISTED)}."
        if subject.shows_samples and not hints and _may_go_by_another_name(texts, stored, subject.question):
            hints.insert(0, f"Its only values are {quoted(sorted(stored), most=MOST_LISTED)}.")
    if beside:
        nouns = " and ".join(f"the {other.noun} in {other.table.name}" for _, other in beside[:MOST_ELSEWHERE])
        instead = f"{instead} It is found as {nouns}.".strip()
    said = f"{risk} {instead or 'Which ' + place.noun + ' do you mean?'}"
    advice = " ".join([f"{place} has no match for {quoted(texts, 'or')}.", *hints, KEEP_IT.format(quoted(texts))])
    counter, change = None, ""
    is_an_alternative = any(test.find_ancestor(exp.Or) for test in comparison.tests)
    is_alone = len(texts) == len(comparison.values) and (decides or not is_an_alternative)
    column, other = beside[0] if is_alone and len(beside) == 1 else (None, place)
    if column and (_is_called_for(other, place, subject) or (not near and _is_mistaken(comparison, other, subject))):
        counter = comparison.rewritten(lambda _, operand, __: operand.replace(column.copy()), subject.schema)
        change = f"{risk} It was taken as the {other.noun} in {other.table.name}, which has it."
    yield Doubt(
        "value_not_found",
        risk if decides else f"{risk} {instead}".strip(),
        counter,
        change,
        advice=advice if hints and not counter else None,
        ask=said if decides else None,
    )


def is_referred_to(text: str, comparison: Comparison, subject: Subject) -> bool:
    """Whether the value is a real one of the table that its column refers to, and only has no rows here."""
    place = comparison.place
    for key in place.table.foreign_keys:
        if place.column in key.columns and (table := subject.schema.named(key.table)):
            target = place_of(table, key.references[key.columns.index(place.column)])
            shaped = place.shaped.transform(lambda n, to=target: to.shaped.copy() if isinstance(n, exp.Column) else n)
            test = comparison.condition(as_text(shaped), comparison.values[text])
            if subject.probes.any(target.select(exp.convert(1)).where(test)):
                return True
    return False


def _may_go_by_another_name(texts: list[str], stored: list[str], question: str) -> bool:
    """As a code or a translation. Otherwise a small model that is shown the values would take Spain for Italy."""
    asked = f" {' '.join(words(question))} "
    return all(map(_CODE.fullmatch, stored)) or not all(f" {' '.join(words(text))} " in asked for text in texts)


def _stored(comparison: Comparison, texts: list[str], subject: Subject) -> list[str]:
    """The column's values. Where it has too many, some of them, and those that have a part of a word sought."""
    rows = []
    for place in comparison.places:
        text = as_text(place.shaped)
        cut = exp.Substring(this=text, start=exp.convert(1), length=exp.convert(LONGEST_COMPARED))
        query = place.select(cut).distinct().where(text.neq("")).limit(MOST_CANDIDATES)
        rows += (found := subject.probes.rows(query))
        parts = {part for each in texts for word in words(each) for part in (word[:WORD_START], word[-WORD_START:])}
        if len(found) == MOST_CANDIDATES and parts:
            has = [exp.case().when(exp.Lower(this=text).like(f"%{part}%"), "1").else_("0") for part in sorted(parts)]
            count = sum(has[1:], start=exp.paren(has[0]))
            rows += subject.probes.rows(query.select(count).order_by("2 DESC").limit(MOST_CANDIDATES // 10))
    return list(dict.fromkeys(row[0] for row in rows if isinstance(row[0], str)))


def _beside(comparison: Comparison, texts: list[str], subject: Subject) -> list[tuple[exp.Column, Place]]:
    """The other columns of the query's tables that hold all these values, each as the query would name it."""
    select, found = comparison.test.find_ancestor(exp.Select), []
    if select is None or any(map(_FLAG.fullmatch, texts)):
        return []
    for source in subject.schema.sources(select):
        columns: list[tuple[exp.Column, Place]] = []
        for name in source.columns or ():
            column = exp.column(name, quoted=bool(source.table and source.table.kind != "definition") or None)
            alias = source.node.args.get("alias")
            column.set("table", (alias.this if alias else source.node.this).copy() if source.alias else None)
            column.parent = select  # so that it is looked up there
            places = places_of(column, subject.schema)
            if len(places) == 1 and holds_text(places[0].table, places[0].column):
                columns += [(column, places[0])] if str(places[0]) != str(comparison.place) else []
        for table in dict.fromkeys(place.table.name for _, place in columns):
            own = [(column, place) for column, place in columns if place.table.name == table]
            held = [exp.case().when(as_text(p.shaped).isin(*texts), as_text(p.shaped)) for _, p in own]
            query = own[0][1].select(*(exp.Count(this=exp.Distinct(expressions=[each])) for each in held))
            found += [each for each, n in zip(own, subject.probes.rows(query)[0], strict=True) if n >= len(texts)]
    return found


def _is_called_for(other: Place, place: Place, subject: Subject) -> bool:
    """Whether the user's words name the other column, as "trade name" does, and not the one that was searched."""
    said = f"{subject.question} {subject.told}".casefold()
    return " " in other.noun and other.noun in said and place.noun not in said


def _is_mistaken(comparison: Comparison, other: Place, subject: Subject) -> bool:
    """Whether the query can only have meant the other column. No flight from Paris is not a flight to Paris."""
    place = comparison.place
    if is_coded(place):
        return True
    ours, theirs = (set(map(str, subject.probes.sample(p.table, p.column).values)) for p in (place, other))
    are_twins = not set(words(place.noun)).isdisjoint(words(other.noun)[-1:]) and words(other.noun)[-1:] != ["name"]
    return bool(ours) and ours.isdisjoint(theirs) and not are_twins


def _elsewhere(comparison: Comparison, texts: list[str], beside: list[Place], subject: Subject) -> list[str]:
    """Advice on the other columns that hold a value."""
    hints = [f"{quoted(texts)} is in {other}, and not in {comparison.place}." for other in beside]
    known = {str(comparison.place), *map(str, beside)}
    for text in texts if subject.values and subject.shows_samples else ():
        for found in subject.values.mentioned_in(text) if subject.values else ():
            is_same = spelling_key(found.value) == spelling_key(text.strip("%")) and not _FLAG.fullmatch(text)
            if is_same and f"{found.table}.{found.column}" not in known and found.table in subject.schema.tables:
                said = f"{quoted([found.value])} is in {found.table}.{found.column}, and not in {comparison.place}."
                way = how_to_join(subject.schema, [comparison.place.table.name], [found.table])
                hints.append(" ".join(filter(None, [said, way])))
    return hints[:MOST_ELSEWHERE]
