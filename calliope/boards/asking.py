"""Starts a conversation from a card. The card is run again there, so it holds today's figures, and only the asker's."""

import shutil
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from calliope.agents.sql.direct import Sql
from calliope.boards.calendar import Calendar
from calliope.boards.cells import CellRunner, Output
from calliope.boards.querying import CardQueries
from calliope.boards.running import CardRunner, Showing
from calliope.core.cancel import CancelToken
from calliope.core.sessions import Session
from calliope.ingest import ReadOptions
from calliope.runs.context import Resources
from calliope.sessions.open_session import OpenSession
from calliope.sessions.opener import SessionOpener
from calliope.sessions.sessions import Sessions
from calliope.sessions.transcript import RESTRICTIONS
from calliope.sessions.uploads import Uploads
from calliope.sql.engines.base import Datasource
from calliope.sql.guard import check_query
from calliope.sql.rewriting import with_values
from calliope.store.sessions import Message, SessionStore


@dataclass
class Asker:
    _resources: Resources
    _runner: CardRunner
    _store: SessionStore
    _sessions: Sessions
    _opener: SessionOpener
    _sql: Sql
    _uploads: Uploads

    def start(self, card: Showing, title: str, cancel: CancelToken) -> Session:
        principal, resources = card.principal, self._resources.seen_by(card.principal)
        self._runner.permit(card)
        recipe = Calendar.of(resources, card.recipe.datasources).up_to_date(card.recipe)
        session_id = self._store.create(principal, title).session_id

        def as_a_turn(source: Datasource, sql: str, params: Mapping[str, Any], _: CancelToken) -> str:
            """With its values written out, since a model builds on the text alone."""
            whole = with_values(check_query(sql, source.dialect), params, source.dialect)
            return self._sql.run(principal, whole, source.name, None, 0, session_id).id

        with ExitStack() as on_failure:
            on_failure.callback(self._sessions.delete, principal, session_id)
            queries = CardQueries(resources, card.board, recipe.code or "", as_a_turn)
            if recipe.query:
                queries.run(recipe.query, cancel)
            else:
                session = self._opener.of(principal, session_id)
                output = CellRunner(session, queries, recipe, cancel).run(self._bring_files(card, session))
                self._store.add_messages(principal, session_id, *self._turn(card, title, recipe.code, output))
            on_failure.pop_all()
        return self._store.get(principal, session_id)

    def _bring_files(self, card: Showing, session: OpenSession) -> dict[str, Path]:
        """Uploads the card's files, and gives their tables by the names that its cells know."""
        inputs = card.recipe.inputs
        options = {each.path: each.options for each in inputs.uploads}
        for path in inputs.files:
            if path in options:
                (folder, _, name), how = path.rpartition("/"), ReadOptions(**options[path])
                with card.folder.file(path).open("rb") as file:
                    self._uploads.add(card.principal, session.session_id, name, file, how, folder=folder)
            else:
                shutil.copyfile(card.folder.file(path), session.workspace.place_for(path, original=False))
        table_ids = {(each.path, each.part): each.table_id for each in self._store.uploads(session.session_id)}
        return {each.variable: session.copy_in(table_ids[each.path, each.part]) for each in inputs.uploads}

    def _turn(self, card: Showing, title: str, code: str | None, output: Output) -> list[Message]:
        """Marked with its datasource, so that it is withheld from models once that is restricted."""
        sources, datasources = card.recipe.datasources, self._resources.datasources
        marks = sorted(mark for name in sources for mark in datasources.restrictions(card.principal, name))
        details = {"agent": "codeact", "code": code, "verbatim": True, RESTRICTIONS: marks}
        details["datasource"] = sources[0] if sources else None
        # With several datasources, the output could outlast a restriction on one that is not named.
        said = output.stdout.strip() if len(sources) < 2 else ""
        answer = Message(role="assistant", content=said or "The card's code has run.", details=details)
        return [Message(role="user", content=title), answer]
