"""The ways in which items contradict each other."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations

from calliope.core.training import CheckedItem, Contradiction, ContradictionKind, TrainingItem
from calliope.knowledge.changes import TYPED, Record
from calliope.knowledge.conflicts.wording import defined_term, differ_in_a_fact, say_different_things, sentences
from calliope.knowledge.habits import Habits
from calliope.knowledge.subjects import DESCRIPTIONS, are_rivals, subject_of
from calliope.sql.words import search_terms, words

# So many sentences of one pattern make a list, and no contradiction.
LIST_LENGTH = 5


def replaced(records: Sequence[Record]) -> Iterator[Contradiction]:
    """One source's item that another's has taken the place of, while the first still says it."""
    held_back = defaultdict(list)
    for record in (each for each in records if each.is_held_back):
        held_back[record.item.datasource, subject_of(record.item)].append(record)
    for record in (each for each in records if each.item.status == "active" and each.item.name):
        for earlier in held_back[record.item.datasource, subject_of(record.item)]:
            new, old = record.item, earlier.item
            differ = say_different_things(new.content, old.content) if new.kind in DESCRIPTIONS else _differ(new, old)
            if differ and are_rivals(new, old):
                reason = f"{_source(record)} replaced what {_source(earlier)} says of {new.name}."
                yield _found("replaced", reason, new, old)


def defined_twice(active: Sequence[Record]) -> Iterator[Contradiction]:
    """A term or a metric that two sources define differently."""
    definitions = defaultdict(list)
    for record in active:
        item = record.item
        if item.kind in ("metric", "definition"):
            definitions[tuple(search_terms(str(item.name)))].append((record, item.description or ""))
        for sentence in sentences(item.content) if item.kind == "documentation" else ():
            if defined := defined_term(sentence.text):
                definitions[defined[0]].append((record, defined[1]))
    for term, found in definitions.items():
        for (one, mine), (other, theirs) in combinations(found if term else (), 2):
            if one.item.kind != other.item.kind:
                differ = differ_in_a_fact(mine, theirs)  # A metric's description only sums up the rule behind it.
            else:
                differ = _differ(one.item, other.item) if one.item.name else say_different_things(mine, theirs)
            if differ and _are_apart(one, other):
                reason = f"{_source(one)} and {_source(other)} define “{' '.join(term)}” differently."
                yield _found("defined_twice", reason, one.item, other.item)


def described_twice(active: Sequence[Record]) -> Iterator[Contradiction]:
    """A table or a column of which two files say different things. Both are in use."""
    descriptions = defaultdict(list)
    for record in (each for each in active if each.item.kind in DESCRIPTIONS):
        descriptions[record.item.datasource, subject_of(record.item)].append(record)
    for one, other in (pair for found in descriptions.values() for pair in combinations(found, 2)):
        if say_different_things(one.item.content, other.item.content):
            reason = f"{_source(one)} and {_source(other)} describe {one.item.name} differently."
            yield _found("defined_twice", reason, one.item, other.item)


def nearly_alike(active: Sequence[Record]) -> Iterator[Contradiction]:
    """Rules that are the same but for a number, a value or a negation."""
    claims = defaultdict(list)
    for record in (each for each in active if each.item.kind == "documentation"):
        for sentence in sentences(record.item.content):
            for point, said in sentence.claims():
                claims[point].append((record, said, sentence.text))
    for found in claims.values():
        for (one, mine, text), (other, theirs, other_text) in combinations(
            found if len(found) < LIST_LENGTH else (), 2
        ):
            if mine != theirs and _are_apart(one, other):
                yield _found("nearly_alike", f"“{text}” and “{other_text}” cannot both hold.", one.item, other.item)


def against_the_rules(habits: Habits, stored: dict[str, TrainingItem]) -> Iterator[Contradiction]:
    """Saved queries that leave out a confirmed rule's condition or a usual one, and rules on one column."""
    for item in (stored[each.id] for each in habits.items if each.id in stored):
        rules = [stored[rule.id] for rule in habits.rules.broken_by(item) if rule.id in stored]
        for rule in rules:
            yield _found("breaks_rule", "This query leaves out the rule's condition, so it is not used.", item, rule)
        if not rules and (reasons := habits.broken_by(item)):
            yield _found("breaks_habit", " ".join(reasons), item)
    for one, other, column in habits.rules.at_odds():
        if one.id in stored and other.id in stored:
            reason = f"These rules put different conditions on {column}. Queries are held to the later one."
            yield _found("nearly_alike", reason, stored[one.id], stored[other.id])


def _differ(one: TrainingItem, other: TrainingItem) -> bool:
    """Whether they compute something else, layout and description aside."""

    def computed(item: TrainingItem) -> object:
        texts = {"": item.content} | {name: str(value) for name, value in item.details.items()}
        return {name: "".join(text.casefold().split()) for name, text in texts.items()}

    if one.kind == "accepted_values":
        return set(words(one.content)) != set(words(other.content))
    return computed(one) != computed(other)


def _are_apart(one: Record, other: Record) -> bool:
    """Whether two items apply together and come from different places. What was typed in comes from anywhere."""
    share_a_file = (one.sources & other.sources) - {TYPED}
    return one is not other and not share_a_file and len({one.item.datasource, other.item.datasource} - {None}) < 2


def _source(record: Record) -> str:
    return min((each.file for each in record.sources if each.file), default="An item that was typed in")


def _found(kind: ContradictionKind, reason: str, *items: TrainingItem) -> Contradiction:
    return Contradiction(kind=kind, reason=reason, items=[CheckedItem(**dict(item)) for item in items])
