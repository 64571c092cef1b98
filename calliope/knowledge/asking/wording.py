"""A question as a row of words, each of which something must account for."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from calliope.sql.profiles.typed import Word, key_of, words_in

LONGEST_PHRASE = 7


def _set_of(listed: str) -> frozenset[str]:
    return frozenset(key_of(listed))


# Words that ask, and change nothing of what is asked for.
IDLE = _set_of("""
    a an the our we us i me my you it its their them they there s this that is are was were be been do does did have
    has had what how much many number count total overall amount figure value level of in on at for to from with
    during via through using and also please can could would tell show give list find display get got see know want
    like need calculate compute report make made generate generated earn earned take took bring brought receive
    received achieve achieved record recorded place placed come came go went look all only just as
    use used chart plot graph draw
""")
_SIZES = _set_of("high big large")  # idle only after "how"
PREPOSITIONS = _set_of("of in on at for to from with via through")
# What follows one of these is a group. Each must have one.
SPLITS = _set_of("by per each every across which")
BESIDE_A_SPLIT = _set_of("break broken breakdown down split grouped trend")
HIGHEST = _set_of("top highest most largest biggest greatest descending")
LOWEST = _set_of("bottom lowest least fewest smallest ascending")
BEST, WORST = _set_of("best"), _set_of("worst")
BESIDE_A_RANK = _set_of("rank ranked sort sorted")
SORTING = _set_of("ascending descending sort sorted")
EXCEPT = _set_of("without excluding except outside")
# A name that has one of these is another figure without it.
KINDS_OF_FIGURE = _set_of("average avg mean median rate ratio share pct percent percentage per max min distinct unique")
NUMBERS = {word: number for number, word in enumerate("one two three four five six seven eight nine ten".split(), 1)}  # noqa: SIM905


def content_of(text: str) -> tuple[str, ...]:
    """A name's words, less those that only join them."""
    return tuple(word for word in key_of(text) if word not in _JOINING)


_JOINING = _set_of("a an the of in on at for to as and")


@dataclass
class Wording:
    text: str
    words: Sequence[Word]
    taken: set[int]

    @classmethod
    def of(cls, text: str) -> Self:
        return cls(text, words_in(text), set())

    def copy(self) -> "Wording":
        return Wording(self.text, self.words, set(self.taken))

    def key(self, at: int) -> str:
        """Empty for a word that is taken, or that lies beyond the question."""
        return self.words[at].key if 0 <= at < len(self.words) and at not in self.taken else ""

    def said(self, span: range) -> str:
        return self.text[self.words[span[0]].start : self.words[span[-1]].end]

    def between(self, one: range, later: range) -> str:
        return self.text[self.words[one[-1]].end : self.words[later[0]].start]

    def is_a_list(self, span: range) -> bool:
        """ "Product and category" has the content of "product category", and names two things."""
        return any(self.key(at) == "and" for at in span)

    def content(self, span: range) -> tuple[str, ...]:
        return tuple(key for at in span if (key := self.key(at)) not in _JOINING)

    def where(self, among: Collection[str]) -> list[int]:
        return [at for at in range(len(self.words)) if self.key(at) in among]

    def take_all(self, among: Collection[str]) -> bool:
        self.taken.update(found := self.where(among))
        return bool(found)

    def spans(self) -> Iterator[range]:
        """Each run of words that are free when it is reached, longest first. None crosses a comma."""
        for length in range(LONGEST_PHRASE, 0, -1):
            for span in (range(start, start + length) for start in range(len(self.words) - length + 1)):
                is_whole = self.taken.isdisjoint(span) and "," not in self.said(span)
                if is_whole and (length == 1 or _JOINING.isdisjoint([self.key(span[0]), self.key(span[-1])])):
                    yield span

    def before(self, at: int, skipping: Collection[str] = _JOINING) -> int:
        """The place of the word before, those that only join aside."""
        at -= 1
        while self.key(at) in skipping:
            at -= 1
        return at

    def number(self, at: int) -> int | None:
        word = self.key(at)
        return int(word) if word.isascii() and word.isdigit() and len(word) < 5 else NUMBERS.get(word)

    @property
    def left(self) -> list[int]:
        """The words that nothing accounts for."""
        return [at for at in range(len(self.words)) if self.key(at) and not self._is_idle(at)]

    def _is_idle(self, at: int) -> bool:
        """Not a code that is spelt like such a word, as in "the US" or "IT"."""
        word, before = self.words[at], self.words[at - 1].key if at else ""
        is_a_code = word.is_set_apart and word.text != "I" and (at > 0 or word.text != "A")
        is_idle = word.key in IDLE or (word.key in _SIZES and before == "how")
        return is_idle and not (is_a_code or (before == "the" and word.key in ("us", "it")))
