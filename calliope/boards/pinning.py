"""Reads a card's recipe out of a run."""

from dataclasses import dataclass

from calliope.boards.recipe import Query, Recipe
from calliope.core.errors import InvalidInput
from calliope.core.principal import Principal
from calliope.runs.runs import Runs
from calliope.store.sessions import SessionStore


@dataclass
class Pinner:
    _runs: Runs
    _sessions: SessionStore

    def recipe(self, principal: Principal, run_id: str) -> Recipe:
        run = self._runs.get(principal, run_id)
        if run.outcome != "answered" or not (run.sql and run.datasource) or run.code:
            raise InvalidInput("nothing_to_pin", "run_id: this run has no answer that a query gave.")
        asked = self._runs.asked(principal, run_id)
        events = self._sessions.events_of(run.session_id, "chart")
        drawings = [each.data.get("drawing") for each in events if each.run_id == run_id]
        return Recipe(
            question=asked.question if asked else "Card",
            query=Query(sql=run.sql, datasource=run.datasource),
            drawing=drawings[-1] if drawings else None,
        )
