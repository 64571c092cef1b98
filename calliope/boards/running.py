"""Works a card out for one viewer, under their rights and with no model."""

from dataclasses import dataclass

from calliope.boards.recipe import Recipe
from calliope.core.boards import CardResult
from calliope.core.cancel import CancelToken
from calliope.core.principal import Principal
from calliope.runs.context import Resources
from calliope.store.schema import now

CARD_ROWS = 50


@dataclass
class CardRunner:
    _resources: Resources

    def run(self, principal: Principal, recipe: Recipe, cancel: CancelToken) -> CardResult:
        resources, query = self._resources.seen_by(principal), recipe.query
        source = resources.datasources.get(query.datasource)
        table_id = resources.queries.run(principal, source, query.sql, params=query.params, cancel=cancel).table_id
        frame = resources.results.frame(principal, table_id, allow_partial=True)
        return CardResult(
            sql=query.sql,
            datasource=source.name,
            table=resources.results.get(principal, table_id, CARD_ROWS),
            chart=recipe.drawing and recipe.drawing.of(frame).model_dump(include={"figure", "code"}),
            refreshed_at=now(),
        )
