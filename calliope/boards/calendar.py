"""The calendar by which a card's dates move."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, tzinfo
from typing import Any

from calliope.boards.dates import moved
from calliope.boards.recipe import Cell, Query, Recipe
from calliope.knowledge.metrics.fiscal import Fiscal
from calliope.knowledge.metrics.periods import read_period
from calliope.runs.context import Resources


@dataclass(frozen=True)
class Calendar:
    today: date
    timezone: tzinfo | None = None
    fiscal: Fiscal | None = None

    @classmethod
    def of(cls, resources: Resources, datasources: Sequence[str]) -> "Calendar":
        """That of the first datasource, or else the server's."""
        if not datasources:
            return cls(datetime.now().astimezone().date())
        source = resources.datasources.get(datasources[0])
        return cls(source.today(), source.settings.timezone, resources.retriever.metrics(source).fiscal)

    def day_of(self, moment: datetime) -> date:
        return moment.astimezone(self.timezone).date()

    def up_to_date(self, recipe: Recipe) -> Recipe:
        query = recipe.query and self._query(recipe.query)
        return recipe.model_copy(update={"query": query, "cells": list(map(self._cell, recipe.cells))})

    def notes(self, recipe: Recipe) -> list[str]:
        periods = dict.fromkeys(anchor.period for step in recipe.steps for anchor in step.anchors.values())
        notes = [f"The period is {read_period(each, self.today, self.fiscal).description}." for each in periods]
        return notes + [f"These dates are fixed: {', '.join(recipe.fixed_dates)}."] * bool(recipe.fixed_dates)

    def _query(self, query: Query) -> Query:
        return Query(**dict(query) | self._moved(query, {"sql", "params", "metrics"}))

    def _cell(self, cell: Cell) -> Cell:
        handed = {variable: self._query(query) for variable, query in cell.handed.items()}
        return Cell(**dict(cell) | self._moved(cell, {"code", "corrections"}) | {"handed": handed})

    def _moved(self, step: Query | Cell, fields: set[str]) -> dict[str, Any]:
        changed: dict[str, Any] = moved(step.model_dump(include=fields), step.anchors, self.today, self.fiscal)
        return changed
