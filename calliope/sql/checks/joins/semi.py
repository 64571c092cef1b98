"""Takes sources out of a SELECT's joins, so that they can be asked about with EXISTS, which repeats no row."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from sqlglot import exp

from calliope.sql.checks.joins.clauses import set_where
from calliope.sql.checks.joins.joined import Joined, sources_in
from calliope.sql.dialects import traits_of
from calliope.sql.scopes import conjuncts


@dataclass(frozen=True)
class Split:
    joined: Joined
    taken: set[str]

    @classmethod
    def of(cls, joined: Joined, taken: set[str]) -> Self | None:
        """None if the result uses any of them, or if the other sources would no longer be joined as they were."""
        kept = [alias for alias in joined.sources if alias not in taken]
        if not taken or not kept or taken & sources_in(*joined.results) or kept[0] in joined.optional:
            return None
        outer = [join for alias, join in joined.joins.items() if join.side and alias in kept]
        if any(j.side in ("RIGHT", "FULL") for j in joined.joins.values()) or taken & sources_in(*outer):
            return None
        return cls(joined, taken) if len(linked(joined.conditions, kept[0], set(kept))) == len(kept) else None

    @property
    def conditions(self) -> list[exp.Expr]:
        return [each for each in self.joined.conditions if sources_in(each) & self.taken]

    def exists(self, conditions: list[exp.Expr]) -> exp.Expr:
        """A test that the taken sources have a row which meets these conditions. It is never NULL."""
        first, *others = (source.node.copy() for alias, source in self.joined.sources.items() if alias in self.taken)
        inner = exp.select("1").from_(first)
        inner.set("joins", [exp.Join(this=node) for node in others])
        ties = [each for each in conditions if not sources_in(each) <= self.taken]
        if (
            traits_of(self.joined.subject.dialect).rescans_for_exists
            and len(ties) == 1
            and ties[0] in self.joined.links
        ):
            near, far = sorted(ties[0].iter_expressions(), key=lambda side: sources_in(side) <= self.taken)
            set_where(inner, [each for each in conditions if each not in ties])
            return exp.Coalesce(this=near.isin(query=inner.select(far.copy(), append=False)), expressions=[exp.false()])
        set_where(inner, conditions)
        return exp.Exists(this=inner)

    def counter(self, *tests: exp.Expr) -> exp.Expr:
        """The whole query without the taken sources, and with these further filters."""
        joined, select = self.joined, self.joined.select.copy()

        def staying(conditions: list[exp.Expr]) -> list[exp.Expr]:
            return [each for each in conditions if not sources_in(each) & self.taken]

        filters, joins = staying(joined.filters), []
        first = next(alias for alias in joined.sources if alias not in self.taken)
        for alias, join in joined.joins.items():
            on = staying(conjuncts(join.args.get("on")))
            if alias in self.taken or alias == first:
                filters += [] if join.side else on
            else:
                joins.append(exp.Join(this=join.this.copy(), side=join.args.get("side")).on(*on or [exp.true()]))
        select.set("joins", joins)
        set_where(select, [*filters, *tests])
        return joined.counter(select.from_(joined.sources[first].node.copy(), copy=False))


def linked(conditions: Iterable[exp.Expr], start: str, among: set[str] | None = None) -> set[str]:
    """The sources that these conditions tie to `start`, through those of `among` alone."""
    ties = [tied for tied in map(sources_in, conditions) if among is None or tied <= among]
    reached = {start}
    for _ in ties:
        reached = reached.union(*(tied for tied in ties if tied & reached))
    return reached
