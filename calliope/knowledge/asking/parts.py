"""Finds the groups, filters and ranking that stand around a figure in a question."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from calliope.knowledge.asking import wording as said
from calliope.knowledge.asking.columns import Column, Columns
from calliope.knowledge.asking.figures import Figure, Figures
from calliope.knowledge.asking.senses import asks_for_another_figure, asks_to_count
from calliope.knowledge.asking.times import Times, words_of_change
from calliope.knowledge.asking.values import Found, Likeness, Values
from calliope.knowledge.asking.wording import Wording, content_of
from calliope.knowledge.metrics.layer import MetricLayer
from calliope.sql.profiles.names import is_drawn_from, is_same_word, thing_of
from calliope.sql.profiles.names import parts as name_words
from calliope.sql.scopes import Schema
from calliope.sql.values import ValueIndex
from calliope.sql.words import readable

_GRAINS = {"day": "daily", "week": "weekly", "month": "monthly", "quarter": "quarterly", "year": "yearly annual"}
_RANKS = said.HIGHEST | said.LOWEST | said.BEST | said.WORST
_UNITS = {"usd", "dollar", "eur", "euro", "gbp", "pound", "chf", "franc", "percent", "day", "hour", "minute", "unit"}


@dataclass
class Parts:
    """One way to read the question. Where a list has several, the model is still to pick one."""

    figure: Figure
    wording: Wording
    columns: Columns
    groups: list[tuple[str, list[Column] | str]] = field(default_factory=list)
    filters: list[tuple[str, list[Found], bool]] = field(default_factory=list)  # with whether it is to be left out
    rank: str | None = None
    limit: int | None = None
    names_its_date: bool = False
    places: list[range] = field(default_factory=list)  # of the filters' words
    is_listed: bool = False  # its groups are asked for "by" or "per", so all are wanted


@dataclass
class PartsFinder:
    layer: MetricLayer
    schema: Schema
    index: ValueIndex
    figures: Figures
    likeness: Likeness

    def around(self, figure: Figure, wording: Wording, times: Times) -> Parts | None:
        """Reads the rest of the question, given that it asks for this figure."""
        wording.taken |= figure.words
        self.figures.take_repeats(wording, figure.metrics)
        if asks_for_another_figure(wording, figure, self.layer, is_compared=bool(times.compare)):
            return None
        parts = Parts(figure, wording, Columns(self.layer.groups(figure.metrics), self.schema, self.index))
        self._take_event(parts)
        if not self._take_filters(parts):
            return None
        self._take_groups(parts)
        self._take_subject(parts)
        _take_owners(parts)
        return parts if self._take_rank(parts) else None

    def _take_event(self, parts: Parts) -> None:
        """Takes the verb that names the date by which the figure goes, as in "parcels that we shipped in March"."""
        wording, times = parts.wording, self.layer.time_columns(parts.figure.metrics)
        events = [name_words(column)[0] for _, column in times]
        for at in (at for at in wording.left if wording.key(at).endswith("ed") or "did" in wording.text):
            verb = re.sub(r"(.)\1?ed$", r"\1", wording.key(at))
            has_up = wording.key(at + 1) == "up"
            if any(is_drawn_from(each, f"{verb}up") if has_up else is_same_word(each, verb) for each in events):
                wording.taken.update([at, at + has_up])
                parts.names_its_date = True

    def _take_filters(self, parts: Parts) -> bool:
        """False if a word may be a stored value and may as well not be, as "monthly", "used" and "Rose" may."""
        wording, mentioned = parts.wording, self.index.mentioned_in(parts.wording.text)
        values = Values(parts.columns.all, [each for each in mentioned if each.is_mistyped], self.likeness)
        for ways in (values.by_spelling, values.by_likeness):
            for span in wording.spans():
                follows_a_split = wording.key(wording.before(span.start)) in said.SPLITS
                is_a_currency = (wording.key(span.start), wording.key(span.start + 1)) == ("us", "dollar")
                if (
                    is_a_currency
                    or set(span).isdisjoint(wording.left)
                    or (follows_a_split and parts.columns.named(wording.content(span)))
                ):
                    continue
                if found := ways(wording, span):
                    words = wording.said(span)
                    wording.taken.update(span)
                    taken = len(wording.taken)
                    found, start = _with_their_column(found, parts, span)
                    is_alone, keys = taken == len(wording.taken), content_of(words)
                    if is_alone and (_grain(keys) or _RANKS.issuperset(keys or [""])):
                        return False
                    parts.places.append(span)
                    is_left_out = wording.key(before := wording.before(start)) in said.EXCEPT
                    # "Paid by card" asks for no groups.
                    wording.taken.update([before] if is_left_out or wording.key(before) == "by" else [])
                    parts.filters.append((words, found, is_left_out))
        return not _passes_over_a_value(parts, values)

    def _take_groups(self, parts: Parts) -> None:
        wording, found = parts.wording, dict[range, list[Column] | str]()
        # "Sales channel" is a channel, but "new customers" are not all customers.
        names = {name: content_of(readable(name)) for name in self.layer.metrics}
        beside = {word for name, own in names.items() for word in (own if name in parts.figure.metrics else own[-1:])}
        is_ranked, free = bool(wording.where(_RANKS)), wording.copy()
        for span in free.spans():
            words = free.content(span)
            is_one_name = not (set(span).isdisjoint(free.left) or free.is_a_list(span))
            if is_one_name and (group := _grain(words) or parts.columns.named(words, beside)):
                free.taken.update(span)
                found[span] = group
        end_of_last = None
        for span, group in sorted(found.items(), key=lambda each: each[0].start):
            before = wording.before(span.start, {"the", "and", "of", "our", "calendar"})
            is_listed = before + 1 == end_of_last and (before + 1 < span.start or "," in wording.text)
            is_repeated = any(group == other for _, other in parts.groups)
            is_adverb = isinstance(group, str) and wording.key(span[-1]) not in _GRAINS
            is_split = wording.key(before) in said.SPLITS
            if is_split or is_listed or is_repeated or is_adverb or (is_ranked and not parts.groups):
                parts.is_listed |= is_split and wording.key(before) != "which"
                parts.groups += [] if is_repeated else [(wording.said(span), group)]
                while wording.key(before) in said.SPLITS or wording.key(before + 1) == "calendar":
                    wording.taken.update([before] if wording.key(before) in said.SPLITS else [before + 1])
                    before -= wording.key(before) == ""
                wording.taken.update(span)
                end_of_last = span.stop
        if parts.groups:
            wording.take_all(said.BESIDE_A_SPLIT)
            # "Products by revenue"
            wording.taken.update(at for at in wording.where(["by"]) if wording.before(min(parts.figure.words)) == at)

    def _take_subject(self, parts: Parts) -> None:
        """Takes a word for the very rows that are measured, or for the unit that they are in."""
        wording, own = parts.wording, [each for each in parts.columns.all if not each.group.steps]
        metrics = [self.layer.metrics[name] for name in parts.figure.metrics]
        tables = {each.group.table.name: each.group.table for each in own}.values()
        texts = [*(table.comment or "" for table in tables), *(f"{m.name} {m.description}" for m in metrics)]
        units = set(content_of(readable(" ".join(texts))))
        units |= {"usd", "dollar"} if units & {"usd", "dollar"} else set()
        for at in wording.left:
            is_a_unit = wording.key(wording.before(at, {"us"})) == "in" and wording.key(at) in units & _UNITS
            is_the_rows = len(tables) == 1 and any(wording.key(at) in thing_of(table) for table in tables)
            is_counted = asks_to_count(wording) and at < min(parts.figure.words)
            if is_a_unit:
                wording.taken.update([at, at - (wording.key(at - 1) == "us")])
            elif is_the_rows and not is_counted and wording.key(at - 1) in ("on", "from", "for", ""):
                wording.taken.add(at)

    def _take_rank(self, parts: Parts) -> bool:
        wording = parts.wording
        if not (ranks := wording.where(_RANKS)):
            return True
        numbers = [at for at in wording.left if wording.number(at)]
        if len(parts.groups) != 1 or len(parts.figure.metrics) > 1 or len(numbers) > 1:
            return False
        words = parts.groups[0][0]
        parts.rank, is_one = wording.key(ranks[0]), len(ranks) == 1 and not words.casefold().endswith("s")
        firsts = [at + 1 for at in ranks if wording.key(at + 1) == "first"]
        is_sorted = parts.is_listed or firsts or wording.where(said.SORTING) or "each" in wording.text
        parts.limit = wording.number(numbers[0]) if numbers else 1 if is_one and not is_sorted else None
        # "Top 5 and bottom 5" is no one order, though "from highest to lowest" is.
        is_one_order = not parts.limit or len({wording.key(at) in said.LOWEST | said.WORST for at in ranks}) == 1
        is_beside = all(at - 1 in ranks or at + 1 in ranks or at + 1 in wording.taken for at in numbers)
        wording.taken.update([*ranks, *numbers, *firsts])
        wording.take_all(said.BESIDE_A_RANK)
        return is_one_order and is_beside


def _grain(words: Sequence[str]) -> str | None:
    *kind, last = words or [""]
    grain = next((grain for grain, adverbs in _GRAINS.items() if last in (grain, *adverbs.split())), None)
    if kind in (["fiscal"], ["financial"]) and grain in ("quarter", "year"):
        return f"fiscal_{grain}"
    return grain if kind in ([], ["calendar"]) else None


def _take_owners(parts: Parts) -> None:
    """Takes the word for the rows that have a value, as "members" is in "fees from junior members"."""
    wording = parts.wording
    for span, (_, found, _) in zip(parts.places, parts.filters, strict=True):
        limits_the_figure = span.start > max(parts.figure.words) and wording.key(span.start - 1) in (
            "from",
            "for",
            "to",
        )
        if limits_the_figure and all(wording.key(span.stop) in each.column.table_words for each in found):
            wording.taken.add(span.stop)


def _passes_over_a_value(parts: Parts, values: Values) -> bool:
    """Whether a word that was taken for grammar is a stored value, and stands where one would: "used cars"."""
    wording, whole = parts.wording, Wording.of(parts.wording.text)
    passed_over = {*wording.where(said.IDLE), *words_of_change(whole)} - {*wording.left, *parts.figure.words}
    placed = (at for at in passed_over if at + 1 in parts.figure.words or whole.key(at - 1) in said.PREPOSITIONS)
    return any(whole.content(span) and values.by_spelling(whole, span) for span in (range(at, at + 1) for at in placed))


def _with_their_column(found: list[Found], parts: Parts, span: range) -> tuple[list[Found], int]:
    """Narrows a value to the column that the words beside it name, or else to the nearest. Gives where those start."""
    wording, start = parts.wording, span.start
    for at in (span.stop, wording.before(span.start), span.stop + 1, wording.before(span.start) - 1):
        is_touching = at + 1 >= wording.before(start) + 1 if at < start else at - 1 in wording.taken
        about = [each for each in found if wording.key(at) and parts.columns.is_about(wording.key(at), each.column)]
        if about and is_touching:
            found, start = about, min(start, at)
            wording.taken.add(at)
    nearest = min(each.column.group.steps for each in found)
    return [each for each in found if each.column.group.steps == nearest], start
