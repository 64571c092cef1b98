"""Which of a query's sources a question speaks of, going by the words of their names."""

from calliope.sql.checks.joins.joined import Joined
from calliope.sql.words import search_terms, stems


def named(joined: Joined, text: str | None = None) -> list[str]:
    """In the order of the question, or of `text`. "Invoices" names `invoices`, and not also `invoice_lines`."""
    terms = search_terms(joined.subject.question if text is None else text)
    of = {alias: stems(joined.name(alias)) for alias in joined.sources}
    found = {}
    for alias, own in of.items():
        telling = own.difference(*(other for other in of.values() if other < own))
        # By a word's start, since "who ordered" speaks of `orders`.
        if places := [at for at, term in enumerate(terms) if term.startswith(tuple(telling))]:
            # In "invoice lines" the longer name is meant.
            found[alias] = max(places[0] - len(own - telling), 0), -len(own)
    return sorted(found, key=found.__getitem__)


def is_spoken_of(joined: Joined, aliases: set[str]) -> bool:
    """Whether the question or a rule names one of them, or the question has a word that only they explain."""
    if aliases & {*named(joined), *named(joined, joined.subject.told)}:
        return True
    theirs = {word for alias in aliases for word in _words_of(joined, alias, with_neighbours=True)}
    others = {word for alias in set(joined.sources) - aliases for word in _words_of(joined, alias)}
    return bool((theirs - others) & stems(joined.subject.question))


def _words_of(joined: Joined, alias: str, *, with_neighbours: bool = False) -> set[str]:
    source = joined.sources[alias]
    referred_to = [key.table for key in source.table.foreign_keys] if source.table and with_neighbours else []
    return stems(" ".join([joined.name(alias), *(source.columns or ()), *referred_to]))
