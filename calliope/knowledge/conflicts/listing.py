"""Lists the contradictions that an admin may see."""

from dataclasses import dataclass
from itertools import chain

from calliope.core.principal import Principal
from calliope.core.training import Contradiction
from calliope.knowledge.conflicts.finding import (
    against_the_rules,
    defined_twice,
    described_twice,
    nearly_alike,
    replaced,
)
from calliope.knowledge.retrieval import Retriever
from calliope.knowledge.store import TrainingStore
from calliope.knowledge.training import Training, require_admin
from calliope.sql.catalog import Datasources, problem_with


@dataclass(frozen=True)
class Conflicts:
    _datasources: Datasources
    _retriever: Retriever
    _store: TrainingStore
    _training: Training

    def find(self, principal: Principal, datasource: str | None) -> list[Contradiction]:
        """Each set of items once, for the first reason that was found."""
        require_admin(principal)
        seen = self._datasources.seen_by(principal)
        sources = list(seen) if datasource is None else [seen.get(datasource)]
        names = {None, *(source.name for source in sources)}
        active, retired = (
            [each for each in self._store.records(principal, status=status) if each.item.datasource in names]
            for status in ("active", "retired")
        )
        stored = {record.item.id: record.item for record in active}
        habits = (self._retriever.habits(source.name) for source in sources if not problem_with(source))
        found: dict[frozenset[str], Contradiction] = {}
        for each in chain(
            replaced([*active, *retired]),
            nearly_alike(active),
            defined_twice(active),
            described_twice(active),
            *(against_the_rules(own, stored) for own in habits),
        ):
            found.setdefault(frozenset(item.id for item in each.items), each)
        return [
            each.model_copy(update={"items": self._training.described(principal, each.items)})
            for each in found.values()
        ]
