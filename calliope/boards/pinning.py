"""Reads a card's recipe out of a run, and copies the files that it needs, so that it outlives the conversation."""

import re
import shutil
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from calliope.boards.calendar import Calendar
from calliope.boards.dates import Anchors, Dates, names_a_date, periods_in, read_dates
from calliope.boards.folders import CardFolder
from calliope.boards.needs import cells_needed, files_read, reads_data
from calliope.boards.recipe import Cell, Correction, Inputs, Query, Recipe
from calliope.boards.record import Exchange, Record
from calliope.boards.typed import LEAST_DIGITS, reckoned_with, typed_figures
from calliope.charts import Drawing, default_spec
from calliope.core.boards import LONGEST_NAME, NewCard
from calliope.core.errors import InvalidInput, TooLarge
from calliope.core.principal import Principal
from calliope.core.runs import Run
from calliope.core.text import listed
from calliope.runs.context import Resources
from calliope.runs.figures import values_in
from calliope.runs.runs import Runs
from calliope.sessions.notebook.actions import Queried, Ran
from calliope.sessions.open_session import OpenSession
from calliope.sessions.opener import SessionOpener
from calliope.sql.guard import check_query
from calliope.store.disk import sync_to_disk
from calliope.store.results import ResultStore
from calliope.store.runs import RunStore

# About the answer's words, its chart or its conversation, none of which a card keeps.
_PASSING_WARNING = re.compile(r"(unverified|chart|memory|file|variables)_|no_(summary|chart|followups)")


@dataclass
class Pinner:
    _resources: Resources
    _runs: Runs
    _run_store: RunStore
    _opener: SessionOpener

    def recipe(self, principal: Principal, wanted: NewCard, folder: CardFolder) -> Recipe:
        if wanted.run_id is not None and wanted.table_id is None:
            return self._of_run(principal, wanted.run_id, folder)
        if wanted.table_id is not None and wanted.run_id is None:
            return self._of_table(principal, wanted.table_id)
        raise InvalidInput("invalid_request", "run_id: send it, or else table_id.")

    def _of_table(self, principal: Principal, table_id: str) -> Recipe:
        """There is no question, so its dates are meant as they are written."""
        table = self._resources.results.get(principal, table_id, 0)
        if not (table.sql and table.datasource):
            raise InvalidInput("nothing_to_pin", "table_id: no query made this table. Pin its run.")
        today = self._resources.datasources.seen_by(principal).get(table.datasource).today()
        text = f"{table.sql}\n{table.params}"
        return Recipe(
            title="Query",
            asked_on=today,
            datasources=[table.datasource],
            query=Query(sql=table.sql, datasource=table.datasource, params=table.params),
            drawing=_drawing(table.chart, [], self._resources.results, principal, table_id),
            fixed_dates=read_dates(text, [text], today, None).named,
            rights=principal.rights_digest,
        )

    def _of_run(self, principal: Principal, run_id: str, folder: CardFolder) -> Recipe:
        run = self._runs.get(principal, run_id)
        if run.outcome != "answered":
            raise _nothing_to_pin()
        if run.feedback and run.feedback.verdict != "right":
            if not _correction(run):
                raise InvalidInput("nothing_to_pin", "This answer is marked as wrong. Ask again, or correct its SQL.")
            run = run.model_copy(update={"warnings": []})  # They are about the wrong query.
        with self._opener.exclusively(principal, run.session_id) as session:
            last = self._run_store.get(principal, run_id)
            record = Record(principal, last, self._run_store, session.sessions, session.results)
            return _Reader(self._resources.seen_by(principal), session, record, run, folder).recipe()


@dataclass
class _Reader:
    resources: Resources
    session: OpenSession
    record: Record
    run: Run
    folder: CardFolder
    dates: list[Dates] = field(default_factory=list)
    datasources: list[str] = field(default_factory=list)

    def recipe(self) -> Recipe:
        last = self.record.exchanges[-1]
        parts = self._python(last) if self.run.code else self._sql(last)
        doubtful = [each for dates in self.dates for each in dates.doubtful]
        words = " ".join(last.said)
        is_relative = set(periods_in(words)) - {"today"} and not names_a_date(words)
        moves = any(dates.moving or dates.follows_the_clock for dates in self.dates)
        recipe = Recipe(
            title=self._title(last, moves=moves),
            asked_on=self._day(last),
            datasources=list(dict.fromkeys(self.datasources)),
            fixed_dates=list(dict.fromkeys([*doubtful, *(each for dates in self.dates for each in dates.named)])),
            stays_behind=bool(doubtful or (is_relative and not moves)),
            warnings=[each for each in self.run.warnings if not _PASSING_WARNING.match(each.code)],
            rights=self.session.principal.rights_digest,
            **parts,
        )
        if recipe.stays_behind:  # With some of its dates moved and others not, it would be right for no period.
            for step in recipe.steps:
                step.anchors = {}
            recipe.title += f" (as asked on {recipe.asked_on})"
        return recipe

    def _corrected(self, last: Exchange, sql: str) -> dict[str, Any]:
        """The right query under the answer's question, with any chart that the user drew of it."""
        query = Query(sql=sql, datasource=self.resources.datasources.get(self.run.datasource).name)
        self.datasources.append(query.datasource)
        query.anchors = self._anchors(sql, last)
        for message in reversed(self.session.sessions.recent_messages(self.run.session_id, None)):
            if message.table_id and message.content == sql and (table := self.record.table(message.table_id)):
                drawing = _drawing(table.chart, last.said[:1], self.session.results, self.session.principal, table.id)
                return {"query": query, "drawing": drawing}
        return {"query": query}

    def _sql(self, last: Exchange) -> dict[str, Any]:
        if correction := _correction(self.run):
            return self._corrected(last, correction)
        queried = [each for each in last.actions if isinstance(each, Queried) and last.as_written(each.table_id)]
        if not queried:
            raise _nothing_to_pin()
        query = self._query(queried[-1].table_id)
        table = self.record.table(query.result_id)
        chart = next(reversed(queried[-1].charts), table.chart if table else None)
        drawing = _drawing(chart, last.said[:1], self.session.results, self.session.principal, query.result_id)
        return {"query": query, "drawing": drawing}

    def _python(self, last: Exchange) -> dict[str, Any]:
        if not last.cells:
            raise _nothing_to_pin()
        earlier, names = cells_needed([cell for each in self.record.exchanges[:-1] for cell in each.cells], last.cells)
        ran = [*earlier, *last.cells]
        if tools := [tool for cell in ran for tool in cell.tools]:
            message = f"run_id: its code calls the tool {tools[0]}. A card runs unattended, so it may only read data."
            raise InvalidInput("cannot_be_pinned", message)
        return {
            "cells": [self._cell(each, is_shown=at >= len(earlier)) for at, each in enumerate(ran)],
            "inputs": self._inputs(ran, names),
            "asked_for_approval": any(self.record.exchange_of(each).job.options.require_approval for each in ran),
        }

    def _query(self, table_id: str) -> Query:
        action, table = self.record.query_of(table_id), self.record.table(table_id)
        exchange = self.record.exchange_of(action) if action else self.record.exchanges[-1]
        params = table.params if table else None
        if written := exchange.as_written(table_id):
            query = Query(sql=written["code"], datasource=written["datasource"], params=params)
        elif table and table.sql and table.datasource:
            query = Query(sql=table.sql, datasource=table.datasource, params=params)
        else:
            raise InvalidInput("cannot_be_pinned", "run_id: a result that it builds on is gone. Ask again.")
        source = self.resources.datasources.get(query.datasource)
        self.datasources.append(source.name)
        for request in exchange.metric_requests:
            with suppress(InvalidInput):
                if self.resources.retriever.metrics(source).compile(request, self._day(exchange)).sql == query.sql:
                    query.sql, query.metrics = "", request
        if written and isinstance(action, Queried) and (typed := self._typed(query.sql, action)):
            numbers = reckoned_with(check_query(query.sql, source.dialect).tree)
            self._refuse_typed([each for each in typed if "." in each or each in numbers])
        text = query.metrics.model_dump_json() if query.metrics else f"{query.sql}\n{params}"
        query.anchors, query.result_id = self._anchors(text, exchange), table_id
        if query.metrics and periods_in(query.metrics.period or ""):
            self.dates[-1].follows_the_clock = True
        return query

    def _cell(self, ran: Ran, *, is_shown: bool) -> Cell:
        exchange = self.record.exchange_of(ran)
        is_by_a_model = exchange.job.cell is None
        if is_by_a_model:
            is_made_up = (ran.stdout or ran.charts or ran.files) and not reads_data(ran)
            self._refuse_typed(self._typed(ran.code, ran, 1 if is_made_up else LEAST_DIGITS))
        tables = {table_id: table for _, table_id in ran.queries if (table := self.record.table(table_id))}
        sources = [table.datasource for table in tables.values() if table.datasource]
        self.datasources += sources
        corrections = [
            Correction(sql=call["sql"], params=call["params"], datasource=written["datasource"], ran=written["code"])
            for call in ran.corrected
            if (written := exchange.as_written(call["table_id"]))
        ]
        handed = {variable: self._query(table_id) for variable, table_id in ran.results.items()}
        texts = [ran.code, *(each.ran for each in corrections)]
        return Cell(
            code=ran.code,
            datasource=ran.datasource or (sources[0] if len(set(sources)) == 1 else None),
            handed=handed,
            corrections=corrections,
            is_shown=is_shown,
            saw_figures=is_by_a_model and bool(self.record.seen_before(ran)),
            anchors=self._anchors("\n".join(texts), exchange),
        )

    def _inputs(self, cells: list[Ran], names: set[str]) -> Inputs:
        """Only what came from outside is copied. What a cell made of a query is made again, for each viewer."""
        workspace, uploads = self.session.workspace, self.session.sessions.uploads(self.session.session_id)
        originals = workspace.originals()
        wanted = {*files_read(cells, originals), *(each.path for each in uploads if each.variable in names)}
        files = {name: path for name, path in originals.items() if name in wanted}
        downloads = {url: path for cell in cells for url, path in cell.downloads.items()}
        for cell in cells:
            for path in cell.downloads.values():
                # The session has a copy of a file as its cell left it, which may be with the author's rows in it.
                if (copy := workspace.outputs.find(cell.download_digests.get(path))) is None:
                    message = (
                        f"run_id: its download {path} was not kept as it came. Ask again, leaving that file as it is."
                    )
                    raise InvalidInput("cannot_be_pinned", message)
                files.setdefault(path, copy)
        inputs = Inputs(
            files=list(files), uploads=[each for each in uploads if each.path in files], downloads=downloads
        )
        copies = dict(self._copies(files, inputs))
        if (
            sum(path.stat().st_size for path in files.values())
            > (most := self.resources.settings.max_upload_mb) * 2**20
        ):
            raise TooLarge("too_large", f"The files that this answer reads hold more than MAX_UPLOAD_MB ({most:g}).")
        for target, source in copies.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
            sync_to_disk(target)
        return inputs

    def _copies(self, files: dict[str, Path], inputs: Inputs) -> Iterator[tuple[Path, Path]]:
        yield from ((self.folder.file(name), path) for name, path in files.items())
        for each in inputs.uploads:
            yield self.folder.table(each.table_id), self.session.results.snapshot(self.session.principal, each.table_id)

    def _anchors(self, text: str, exchange: Exchange) -> Anchors:
        asked = self.record.asked_before(exchange)
        self.dates.append(read_dates(text, asked, self._day(exchange), self._calendar.fiscal))
        return self.dates[-1].moving

    def _typed(self, text: str, action: Queried | Ran, least_digits: int = LEAST_DIGITS) -> list[str]:
        said = "\n".join(each.said[0] for each in self.record.exchanges if each.said)
        return typed_figures(text, self.record.seen_before(action), said, least_digits)

    def _refuse_typed(self, figures: list[str]) -> None:
        if figures:
            raise InvalidInput(
                "cannot_be_pinned",
                f"run_id: this answer has figures from an earlier result typed into its code ({listed(figures, 5)}), "
                "and a refresh would not renew them. Ask for it again in a new conversation, as one question.",
            )

    def _title(self, last: Exchange, *, moves: bool) -> str:
        if last.job.cell is not None or not last.said:
            return "Python" if self.run.code else "Query"
        own, standing_alone = last.said[0], last.said[-1]
        # A model that makes a question stand alone may name the month for "last month", or quote an earlier result.
        is_dated = (moves and names_a_date(standing_alone)) or (periods_in(own) and not periods_in(standing_alone))
        title = " ".join((own if is_dated or self._typed(standing_alone, last.actions[0]) else standing_alone).split())
        return title if len(title) <= LONGEST_NAME // 2 else f"{title[: LONGEST_NAME // 2]}…"

    def _day(self, exchange: Exchange) -> date:
        return self._calendar.day_of(exchange.asked_at)

    @property
    def _calendar(self) -> Calendar:
        return Calendar.of(self.resources, self.datasources)


def _drawing(
    chart: dict[str, Any] | None, said: list[str], results: ResultStore, principal: Principal, table_id: str
) -> Drawing | None:
    """How to draw a chart again: without a model's words, and without a line at a figure that the user did not give."""
    if chart is None:
        return None
    try:
        drawing = Drawing.model_validate(chart.get("drawing"))
    except ValidationError:  # An earlier release kept only the figure.
        return Drawing(spec=default_spec(results.frame(principal, table_id, allow_partial=True)))
    given = values_in("\n".join([*said, "0"]))
    lines = [each for each in drawing.spec.reference if isinstance(each, str) or abs(each) in given]
    drawing.spec = drawing.spec.model_copy(update={"reference": lines, "title": "", "missing": "", "left_out": []})
    return drawing


def _correction(run: Run) -> str | None:
    """The query that the user gave in place of a SQL answer's own."""
    return run.feedback.sql if run.feedback and run.feedback.verdict == "corrected" and not run.code else None


def _nothing_to_pin() -> InvalidInput:
    return InvalidInput("nothing_to_pin", "run_id: this run has no answer that a query or a cell gave.")
