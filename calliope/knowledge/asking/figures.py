"""Which metrics some words could name."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from calliope.knowledge.asking.columns import label_of
from calliope.knowledge.asking.values import Likeness
from calliope.knowledge.asking.wording import IDLE, KINDS_OF_FIGURE, Wording, content_of
from calliope.knowledge.metrics.metric import Metric
from calliope.sql.profiles.names import is_same_word, thing_of
from calliope.sql.scopes import Schema
from calliope.sql.words import readable

# Of two embeddings: two forms of a word, such as "sell" and "sold", reach it.
SAME_WORD = 0.88
_OTHER_NAMES = re.compile(r"(?i)\b(?:also called|also known as|aka|a\.k\.a\.|synonyms?:) ([^.;()]+)")
_RATES = ("rate", "pct", "percent", "percentage")


@dataclass(frozen=True)
class Figure:
    """Metrics, and the words that name them."""

    metrics: tuple[str, ...]
    words: frozenset[int]
    is_sure: bool  # they were named in full


class Figures:
    def __init__(self, metrics: Mapping[str, Metric], schema: Schema, likeness: Likeness) -> None:
        self._metrics, self._likeness = metrics, likeness
        self._by_name: dict[tuple[str, ...], list[str]] = {}
        self._wider = {alias: m.name for m in metrics.values() if m.lifted for alias in _aliases(m, schema)}
        for name, metric in (each for each in metrics.items() if not each[1].lifted):
            self._by_name.setdefault(content_of(readable(name)), []).insert(0, name)
            for alias in _aliases(metric, schema):
                self._by_name.setdefault(alias, []).append(name)

    def in_full(self, wording: Wording) -> list[Figure]:
        """Each metric that is named in full, or list of them, as in "orders and revenue"."""
        rest, named = wording.copy(), []
        for span in rest.spans():
            names = list(dict.fromkeys(self._by_name.get(rest.content(span), ())))
            if names := [name for name in names if not rest.is_a_list(span) or self._has_and(name, rest.said(span))]:
                is_own_name = content_of(readable(names[0])) == rest.content(span)
                named += [
                    (span, name, is_own_name or len(names) == 1) for name in (names[:1] if is_own_name else names)
                ]
                rest.taken.update(span)
        found, last = list[Figure](), None
        for span, name, is_sure in sorted(named, key=lambda each: each[0].start):
            between = wording.between(last, span) if last else ""
            if (
                is_sure
                and found
                and found[-1].is_sure
                and re.fullmatch(r"(,|,? and|\s*&)( the)?( number of)? ", between)
            ):
                earlier = found.pop()
                found.append(Figure((*earlier.metrics, name), earlier.words | set(span), True))
            else:
                found.append(Figure((name,), frozenset(span), is_sure))
            last = span
        return found

    def widened(self, wording: Wording) -> Iterator[Figure]:
        """The counts that go without a usual condition, where the question names their table."""
        for span in wording.spans():
            if name := self._wider.get(wording.content(span)):
                yield Figure((name,), frozenset(span), True)

    def in_part(self, wording: Wording) -> Iterator[Figure]:
        """The metrics that have a part of their name in the question, as "revenue" is of net revenue."""
        for name in (name for name, metric in self._metrics.items() if not metric.lifted):
            parts = [word for word in content_of(readable(name)) if word not in IDLE]
            places = {part: self._places(part, wording) for part in parts}
            is_that_kind = all(places[part] for part in parts if part in KINDS_OF_FIGURE)
            # Plain "fees" may be net fees, but not the fees of one town.
            is_narrower = "filtered" in parts or sum(not found for found in places.values()) > 1
            if is_that_kind and not is_narrower and any(places[part] for part in parts if part not in KINDS_OF_FIGURE):
                yield Figure((name,), frozenset(at for each in places.values() for at in each), False)

    def take_repeats(self, wording: Wording, names: Sequence[str]) -> None:
        """Takes the words that name these metrics again, or only quote their descriptions."""
        metrics = [self._metrics[name] for name in names]
        known = {content_of(readable(name)) for name in names} | {each for m in metrics for each in _clauses(m)}
        for span in wording.spans():
            if (said := wording.content(span)) in known and (len(said) > 1 or said in self._by_name):
                wording.taken.update(span)

    def _has_and(self, name: str, said: str) -> bool:
        """ "Orders and revenue" is not the order revenue."""
        return said.casefold() in readable(f"{name} {self._metrics[name].description}").casefold()

    def _places(self, part: str, wording: Wording) -> list[int]:
        left = wording.left
        scores = self._likeness(part, [wording.key(at) for at in left])
        return [
            at
            for at, score in zip(left, scores, strict=True)
            if score >= SAME_WORD or re.fullmatch(rf"{re.escape(part.removesuffix('ed'))}(e?d|ing)?", wording.key(at))
        ]


def _clauses(metric: Metric) -> list[tuple[str, ...]]:
    return [found for clause in re.split(r"[,.;:()]", metric.description) if (found := content_of(clause))]


def _aliases(metric: Metric, schema: Schema) -> set[tuple[str, ...]]:
    """Its description's first sentence, unless that goes on to narrow it, any initials in brackets, and what it is
    "also called".

    A rate may be called a percentage, and a table's count of rows is called as the table is.
    """
    opening, own = re.split(r"[.:(]", metric.description)[0], " ".join(content_of(readable(metric.name)))
    names = [*([] if re.search("[,;]", opening) else [opening]), *re.findall(r"\(([A-Z]{2,6})\)", metric.description)]
    names += [re.sub(rf"\b({'|'.join(_RATES)})$", each, own) for each in _RATES]
    for listed in _OTHER_NAMES.findall(metric.description):
        names += re.split(r",|/|\bor\b|\band\b", listed)
    if not metric.rows and (ratio := re.fullmatch(r"(\w+) ?/ ?(\w+)", metric.expression)):
        names.append(readable(f"average {ratio[1]} per {ratio[2]}"))
    if metric.expression == "COUNT(*)" and (table := schema.named(re.sub("_count(_of_any_.+)?$", "", metric.name))):
        names += [" ".join(thing_of(table)), " ".join(label_of(table.comment))]
        keys = ((each, key) for each in schema.tables.values() for key in each.foreign_keys if key.table == table.name)
        labels = (label_of(column.comment) for each, key in keys if (column := each.column(key.columns[0])))
        names += [label[0] for label in labels if label and is_same_word(label[0], thing_of(table)[0])]
    return set(filter(None, map(content_of, names)))
