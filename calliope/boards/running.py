"""Works a card out for one viewer, under their rights and with no model."""

import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from calliope.boards.calendar import Calendar
from calliope.boards.cells import CellRunner, Output
from calliope.boards.folders import BoardFolder, CardFolder
from calliope.boards.querying import CardQueries
from calliope.boards.recipe import Recipe
from calliope.charts import Drawing
from calliope.charts.figure import chart_incomplete
from calliope.charts.inert import inert_figure
from calliope.core.boards import CardResult
from calliope.core.cancel import CancelToken
from calliope.core.errors import Forbidden, InvalidInput, TooLarge
from calliope.core.notice import Notice
from calliope.core.principal import Principal
from calliope.runs.context import Resources
from calliope.sandbox.kernels import Kernels
from calliope.sessions.opener import SessionOpener
from calliope.sql.engines.base import Datasource
from calliope.store.boards import BoardRecord
from calliope.store.schema import now
from calliope.store.snapshot import unique_names

CARD_ROWS = 50


@dataclass(frozen=True)
class Showing:
    """One card of a board, for one viewer."""

    principal: Principal
    board: BoardRecord
    card_id: str
    recipe: Recipe
    board_folder: BoardFolder

    @property
    def folder(self) -> CardFolder:
        return self.board_folder.card(self.card_id)


@dataclass
class CardRunner:
    _resources: Resources
    _opener: SessionOpener
    _kernels: Kernels

    def run(self, card: Showing, cancel: CancelToken) -> CardResult:
        """Of the tables that it stores on the way, only the card's own stays."""
        principal, resources = card.principal, self._resources.seen_by(card.principal)

        def execute(source: Datasource, sql: str, params: Mapping[str, Any], cancel: CancelToken) -> str:
            executed = resources.queries.run(principal, source, sql, params=params, cancel=cancel)
            queries.notes += executed.assumptions
            return executed.table_id

        cancel.raise_if_cancelled()
        queries, kept = CardQueries(resources, card.board, card.recipe.code or "", execute), None
        try:
            result = self._result(card, queries, cancel)
            kept = result.table and result.table.id
            return result
        finally:
            for table_id in set(queries.table_ids) - {kept}:
                resources.results.delete(id=table_id)

    def blank(self, card: Showing) -> CardResult:
        """What a card with no figures shows. Its code names tables, so that is only for those who may use them."""
        recipe = card.recipe
        if not all(map(card.principal.may_use, recipe.datasources)):
            return CardResult()
        return CardResult(sql=recipe.query.sql or None if recipe.query else None, code=recipe.code)

    def permit(self, card: Showing) -> None:
        """Raises unless the card may run for this viewer. Its author agreed to its code by pinning it."""
        if not all(map(card.principal.may_use, card.recipe.datasources)):
            raise Forbidden("datasource_not_granted", "This card reads a datasource that your key does not grant.")
        if not card.recipe.cells:
            return
        self._kernels.check_available()
        is_agreed = card.principal.user == card.board.owner or card.card_id in card.board.approved
        if not is_agreed and (self._resources.settings.code_approval == "always" or card.recipe.asked_for_approval):
            raise Forbidden("needs_approval", "This card runs Python, which needs your approval. Read its code first.")

    def _result(self, card: Showing, queries: CardQueries, cancel: CancelToken) -> CardResult:
        self.permit(card)
        calendar, results = Calendar.of(queries.resources, card.recipe.datasources), queries.resources.results
        recipe, started = calendar.up_to_date(card.recipe), now()
        if recipe.query:
            output = Output(queried=queries.run(recipe.query, cancel))
            if recipe.drawing:
                self._draw(card.principal, recipe.drawing, output)
        else:
            output = self._run_cells(card, recipe, queries, cancel)
        table_id, table = output.queried, None
        if (printed := output.printed) is not None:
            table_id = results.store_upload(
                card.principal, None, printed.rename_columns(unique_names(printed.column_names))
            )
            queries.table_ids.append(table_id)
        if table_id:
            results.snapshot(card.principal, table_id, allow_partial=True)  # which waits for its last row
            table = results.get(card.principal, table_id, CARD_ROWS)
        files = [f"It reads {', '.join(recipe.inputs.files)}, as pinned."] if recipe.inputs.files else []
        is_unworked = recipe.cells and output.queried and printed is None
        origin = ["The table is what its last query gave, before any Python."] * bool(is_unworked)
        charts = [each | {"figure": _to_store(each["figure"])} for each in output.charts]
        capped = [Notice(code="table_capped", message="Only part of this result is stored.")]
        warnings = [*_standing_warnings(card), *queries.warnings, *output.warnings]
        return CardResult(
            sql=queries.sql if recipe.query else None,
            code=recipe.code,
            datasource=next(iter(recipe.datasources), None),
            table=table,
            chart=charts[-1] if charts else None,
            other_charts=charts[:-1],
            pictures=list(output.pictures.values()),
            stdout=output.stdout,
            notes=list(dict.fromkeys([*queries.notes, *calendar.notes(recipe), *files, *origin])),
            warnings=list(dict.fromkeys(warnings + capped * bool(table and table.snapshot == "capped"))),
            parameters=queries.parameter_uses(reads_files=bool(files)),
            refreshed_at=started,
        )

    def _draw(self, principal: Principal, drawing: Drawing, output: Output) -> None:
        try:
            chart = drawing.of(self._resources.results.frame(principal, str(output.queried)))
        except (InvalidInput, TooLarge) as error:
            output.warnings.append(chart_incomplete(f"These rows could not be drawn. {error.message}"))
        else:
            output.charts.append({"figure": chart.figure, "code": chart.code})
            output.warnings += chart.warnings

    def _run_cells(self, card: Showing, recipe: Recipe, queries: CardQueries, cancel: CancelToken) -> Output:
        """In a kernel and a folder of their own, so that nothing passes from one card or viewer to the next."""
        workspace = card.board_folder.scratch(card.principal.user)
        with self._opener.scratch(card.principal, workspace) as session:
            session.prestart()
            for name in recipe.inputs.files:
                shutil.copyfile(card.folder.file(name), workspace.place_for(name, original=False))
            uploads = {
                each.variable: shutil.copyfile(
                    table := card.folder.table(each.table_id), workspace.inputs_dir / table.name
                )
                for each in recipe.inputs.uploads
            }
            return CellRunner(session, queries, recipe, cancel).run(uploads)


def _to_store(figure: dict[str, Any]) -> dict[str, Any]:
    """Safe to show, and without the styles of the kinds of trace that it lacks, which are most of a small figure."""
    safe: dict[str, Any] = inert_figure(figure)
    match safe:
        case {"data": list(traces), "layout": {"template": {"data": dict(styles)} as template}}:
            kinds = {str(each.get("type", "scatter")) for each in traces}
            template["data"] = {kind: style for kind, style in styles.items() if kind in kinds}
    return safe


def _standing_warnings(card: Showing) -> list[Notice]:
    recipe, warnings = card.recipe, []
    if recipe.stays_behind:
        message = f"Some or all of its dates do not move with the calendar. Those are as meant on {recipe.asked_on}."
        warnings.append(Notice(code="fixed_dates", message=message))
    if (card.principal.user, card.principal.rights_digest) == (card.board.owner, recipe.rights):
        warnings += [
            Notice(code=each.code, message=f"On {recipe.asked_on}: {each.message}") for each in recipe.warnings
        ]
    elif recipe.warnings:
        codes = ", ".join(dict.fromkeys(each.code for each in recipe.warnings))
        message = f"The answer came with a warning ({codes}) on {recipe.asked_on}. Ask its author, or ask again."
        warnings.append(Notice(code="warned_when_asked", message=message))
    return warnings
