"""The way from a card to the datasources: compiled if it names metrics, narrowed to the parameters, and then run."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from calliope.boards.parameters import Narrower
from calliope.boards.recipe import Query
from calliope.core.boards import ParameterUse
from calliope.core.cancel import CancelToken
from calliope.core.notice import Notice
from calliope.runs.context import Resources
from calliope.sql.engines.base import Datasource
from calliope.store.boards import BoardRecord

# Runs SQL with its params, and gives the id of the stored result.
Execute = Callable[[Datasource, str, Mapping[str, Any], CancelToken], str]


@dataclass
class CardQueries:
    """Serves one card, once, and keeps what there is to tell of its queries."""

    resources: Resources  # as the viewer sees them
    board: BoardRecord
    code: str  # of its cells, which may keep to a period of their own
    execute: Execute
    table_ids: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    sql: str | None = None  # of the last, before it was narrowed
    _uses: list[ParameterUse] = field(default_factory=list)

    def run(self, query: Query, cancel: CancelToken) -> str:
        source, sql, params = self.resources.datasources.get(query.datasource), query.sql, query.params or {}
        if query.metrics:
            compiled = self.resources.retriever.metrics(source).compile(query.metrics, source.today())
            sql = compiled.sql
            self.notes += compiled.definitions
        self.sql = sql
        if self.board.parameters:
            narrower = Narrower(self.resources, source.name)
            narrowed = narrower.narrow(sql, self.code, self.board.parameters, self.board.values)
            sql, params = narrowed.sql, params | narrowed.params
            self._uses += narrowed.uses
            self.warnings += narrowed.warnings
        self.table_ids.append(self.execute(source, sql, params, cancel))
        return self.table_ids[-1]

    def parameter_uses(self, *, reads_files: bool) -> list[ParameterUse]:
        combined = []
        for parameter in self.board.parameters:
            uses = [each for each in self._uses if each.name == parameter.name]
            applies = any(each.applies for each in uses)
            notes = [
                f"For one query it does not: {each.note}" if applies > each.applies else each.note for each in uses
            ]
            notes += ["It does not narrow files."] * (reads_files or not uses)
            combined.append(ParameterUse(name=parameter.name, applies=applies, note=" ".join(dict.fromkeys(notes))))
        return combined
