"""Which column some words name, going by names and descriptions."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from calliope.knowledge.asking.wording import content_of
from calliope.knowledge.metrics.layer import Group
from calliope.knowledge.metrics.request import name_parts
from calliope.sql.profiles.names import is_named_as_key, is_same_word, thing_of
from calliope.sql.profiles.profile import SHORT_LIST, ColumnProfile
from calliope.sql.scopes import Schema
from calliope.sql.values import ValueIndex, holds_text
from calliope.sql.words import readable

LONGEST_LABEL = 4
_NAMING = ("name", "nm", "title", "label", "desc", "description", "descr")
# These say how a column holds its thing, and not what that is.
_FORMS = {*_NAMING, "id", "no", "number", "key", "ref", "code", "cd", "type", "typ", "group", "txt", "mst", "dim"}


def label_of(description: str | None) -> tuple[str, ...]:
    """The words with which a description names its subject. Empty, if it opens with a code or a sentence."""
    opening = re.split(r"[,.;:(]| - | (?:of (?:every|each|all|any)|with|that|which) ", description or "")[0]
    is_a_code = re.match(r"\s*([A-Z]+|\d+|'.*')\b\W+\w", opening) and not opening.isupper()
    return () if is_a_code or len(found := content_of(opening)) > LONGEST_LABEL else found


@dataclass(eq=False)
class Column:
    """A column that a figure can be grouped or filtered by."""

    group: Group
    schema: Schema
    index: ValueIndex

    @cached_property
    def description(self) -> str:
        table, name = self.group.origin
        original = self.schema.tables[table].column(name)
        return self.group.column.comment or (original and original.comment) or ""

    @cached_property
    def role(self) -> str:
        """What the key to its table is called, if there are several ways there: "Destination port", say."""
        if not (self.group.key and len(name_parts(self.group.name)) > len(self.group.table.name.split(".")) + 1):
            return ""
        key = self.schema.tables[self.group.key[0]].column(self.group.key[1])
        return (key and key.comment) or readable(self.group.key[1])

    @cached_property
    def profile(self) -> ColumnProfile:
        profiles = self.index.profiles
        places = (self.group.origin, (self.group.table.name, self.group.column.name))
        known = (profiles[table].columns.get(name) for table, name in places if table in profiles)
        return next(filter(None, known), ColumnProfile())

    @cached_property
    def target(self) -> str | None:
        """The table whose rows it is a key to."""
        table, name = self.schema.tables[self.group.origin[0]], self.group.origin[1]
        keys = (key.table for key in table.foreign_keys if key.columns == [name])
        return next(keys, table.name if table.primary_key == [name] else None)

    @property
    def is_a_category(self) -> bool:
        table, name = self.schema.tables[self.group.origin[0]], self.group.origin[1]
        is_few = self.profile.is_complete and len(self.profile.values) <= SHORT_LIST
        is_text = holds_text(table, name) and not self.profile.holds_numbers
        return bool(self.target) or (not self.profile.holds_dates and (is_few or is_text))

    @cached_property
    def own_words(self) -> set[str]:
        names = readable(f"{self.group.column.name} {self.group.origin[1]}")
        return {*content_of(names), *label_of(self.description)}

    @cached_property
    def table_words(self) -> set[str]:
        """What its table is called, also by the keys to it. Of several ways there, only its own counts."""
        table = self.schema.tables[self.group.origin[0]]
        keys = [(each, key) for each in self.schema.tables.values() for key in each.foreign_keys]
        pointing = (each.column(key.columns[0]) for each, key in keys if key.table == table.name)
        roles = [self.role] if self.role else [each.comment for each in pointing if each]
        labels = map(label_of, [table.comment, *roles])
        return {*thing_of(table), *(word for label in labels for word in label)} - _FORMS


class Columns:
    def __init__(self, groups: Sequence[Group], schema: Schema, index: ValueIndex) -> None:
        self.all = [each for group in groups if (each := Column(group, schema, index)).is_a_category]

    def named(self, said: Sequence[str], beside: Collection[str] = ()) -> list[Column]:
        """The columns that these words name best. `beside` are words that may stand before any name."""
        scores = {each: score for each in self.all if (score := self._score(each, said, beside))}
        scores = {
            each: score
            for each, score in scores.items()
            if not any(scores[other][:2] == score[:2] and _is_nearer(other, each) for other in scores)
        }
        best = max(scores.values(), default=None)
        return list({self.shown(each)[-1]: each for each in scores if scores[each] == best}.values())

    def shown(self, column: Column) -> list[Column]:
        """What to group by for it. A key gives way to its row's name, or stays beside one that is not unique."""
        name = self._name_of(column) or self._name_further_off(column)
        if name is None:
            return [column]
        table = name.index.profiles.get(name.group.origin[0])
        return [name] if table and table.rows and name.profile.distinct == table.rows else [column, name]

    def is_about(self, word: str, column: Column) -> bool:
        """Whether a word only says which column a value is of, as "region" does in "the North region"."""
        keys = [each for each in self.all if self._name_of(each) is column]
        is_its_own = word in _FORMS or any(_has(each.own_words | _thing(each), word) for each in (column, *keys))
        return is_its_own and word != "no"  # which is short for "number" only in a column's name

    def _name_further_off(self, key: Column) -> Column | None:
        """The groups on offer take the shortest way to a table, so a key on a longer way has none with its name."""
        via, rivals = key.group.column.name, [each for each in self.all if each.target == key.target]
        namesakes = [each for each in self.all if each.target and each.group.column.name == via]
        if key.target in (None, key.group.origin[0]) or namesakes != [key]:
            return None
        names = (each for each in map(self._name_of, rivals) if each and each.group.table.name == key.target)
        name = next(names, None)
        return name and replace(name, group=replace(name.group, name=f"{via}.{key.target}.{name.group.column.name}"))

    def _name_of(self, key: Column) -> Column | None:
        steps = key.group.steps + (key.target != key.group.origin[0])
        held = [each for each in self.all if each.group.origin[0] == key.target and each.group.steps <= steps]
        held = [each for each in held if not (each.target or each.profile.holds_numbers) and _leads_to(key, each)]
        named = (each for word in _NAMING for each in held if _is_plain_name(each, word))
        coded = (each for each in held if is_named_as_key(each.group.column.name) and _is_plain_name(each, "code"))
        return next(named, None) or next(coded, None)

    def _score(self, column: Column, said: Sequence[str], beside: Collection[str]) -> tuple[int, ...] | None:
        things = [word for word in said if word not in _FORMS]
        own = column.own_words | _thing(column)
        if not things or "no" in said or not _has(own - _FORMS, things[-1]):
            return None
        matched = [word for word in said if _has(own | column.table_words, word)]
        if any(word not in matched and word not in beside for word in things):
            return None
        unsaid = [word for word in column.own_words - _FORMS if not _has(things, word)]
        is_whole = len(unsaid) < len(content_of(readable(column.group.column.name))) or not unsaid
        return len(matched), -column.group.steps, is_whole, -len(unsaid)


def _is_nearer(key: Column, other: Column) -> bool:
    """Of two keys to one table, whether the other is in a table that this one's looks up, as a parcel's sender is."""
    table, others = key.group.origin[0], other.group.origin[0]
    are_rivals = key.target and key.target == other.target and len({table, others, key.target}) == 3
    return bool(are_rivals) and any(each.table == others for each in key.schema.tables[table].foreign_keys)


def _leads_to(key: Column, column: Column) -> bool:
    """Whether a column of the key's target is of that key's row. The destination's name is not the origin's."""
    if key.target == key.group.origin[0]:
        return column.group.key in (key.group.key, key.group.origin)
    if column.group.key and column.group.table.name == key.target:
        return column.group.key == key.group.origin
    # It is in a view, or among the metric's own tables, and which key led there is not known.
    return sum(each.table == key.target for each in key.schema.tables[key.group.origin[0]].foreign_keys) == 1


def _thing(column: Column) -> set[str]:
    """A table's own key is called as the table is."""
    return column.table_words if column.target == column.group.origin[0] else set()


def _is_plain_name(column: Column, form: str) -> bool:
    """`name` or `product_name` in the products, but not `brand_name`."""
    said = content_of(readable(column.group.column.name))
    rest = [word for word in said if not is_same_word(word, form) and word != {"code": "cd"}.get(form)]
    return len(rest) < len(said) and all(_has(column.table_words | {"full", "display"}, word) for word in rest)


def _has(words: Collection[str], word: str) -> bool:
    """Not by a short form that is spelt out as another word: beside "country", `ctry` is no category."""
    alike = [each for each in words if is_same_word(each, word)]
    others = [each for each in words if each not in alike]
    return word in words or any(
        not any(len(other) > len(each) and is_same_word(each, other) for other in others) for each in alike
    )
