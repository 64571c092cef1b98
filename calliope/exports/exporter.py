"""Writes a conversation or a board as one file, from what its caller may read."""

import re
import tempfile
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Literal

from calliope.boards.boards import Boards
from calliope.core.boards import Value
from calliope.core.principal import Principal
from calliope.exports.document import Document, Part
from calliope.exports.page import write_page
from calliope.exports.parts import add_tables, fill_from_run, part_of_card
from calliope.exports.workbook import write_workbook
from calliope.runs.runs import Runs
from calliope.sessions.files import Files
from calliope.store.results import ResultStore
from calliope.store.sessions import Message, SessionStore

DocumentFormat = Literal["html", "xlsx"]
_OWN_CELL = re.compile(r"```python\n(.*)\n```", re.DOTALL)


@dataclass
class Exporter:
    _folder: Path
    _boards: Boards
    _sessions: SessionStore
    _runs: Runs
    _files: Files
    _results: ResultStore

    def board(self, principal: Principal, board_id: str, file_format: DocumentFormat) -> IO[bytes]:
        board = self._boards.get(principal, board_id)
        parts = [part_of_card(card, board.values) for card in board.cards]
        for part in parts:
            # A card holds only its first few rows. Its stored table has the narrowed query, less the values.
            tables = (self._results.get(principal, table.id) for table in part.tables)
            part.tables = [table.model_copy(update={"sql": part.sql}) for table in tables]
        facts = [f"{each.name}: {_written(board.values.get(each.name))}" for each in board.parameters]
        facts += [f"Under the rights of {principal.user}"] * bool(board.shared_with)
        return self._write(principal, Document(board.title, "board", parts, facts), file_format)

    def conversation(self, principal: Principal, session_id: str, file_format: DocumentFormat) -> IO[bytes]:
        title = self._sessions.get(principal, session_id).title or "Conversation"
        self._results.wait_for_session(session_id)
        document = Document(title, "conversation", self._turns(principal, session_id))
        return self._write(principal, document, file_format)

    def _turns(self, principal: Principal, session_id: str) -> list[Part]:
        parts: list[Part] = []
        seen = set()
        for message in self._sessions.recent_messages(session_id, None):
            result_id = message.run_id or message.table_id
            if message.role not in ("user", "assistant") or (message.role == "assistant" and result_id in seen):
                continue
            if message.role == "user":
                parts.append(_asked(message))
            elif not parts or parts[-1].at:  # No question is waiting for this reply.
                parts.append(Part("Reply"))
            part = parts[-1]
            if result_id in seen:
                continue
            if message.run_id:
                open_file = partial(self._files.open_of_run, principal, message.run_id)
                fill_from_run(part, self._runs.get(principal, message.run_id), open_file)
            elif message.table_id:
                table = self._results.get(principal, message.table_id)
                part.at, part.sql = message.created_at, table.sql
                add_tables(part, [table])
            elif message.role == "assistant":
                part.at, part.text = message.created_at, message.content
            if result_id:
                seen.add(result_id)
        return parts

    def _write(self, principal: Principal, document: Document, file_format: DocumentFormat) -> IO[bytes]:
        with ExitStack() as on_failure:
            file = on_failure.enter_context(tempfile.TemporaryFile(dir=self._folder))
            if file_format == "html":
                write_page(document, file)
            else:
                write_workbook(document, self._results, principal, file)
            on_failure.pop_all()
        file.seek(0)
        return file


def _asked(message: Message) -> Part:
    if cell := _OWN_CELL.fullmatch(message.content):
        return Part("Your code", code=cell[1])
    return Part("Your query" if message.table_id else message.content)


def _written(value: Value) -> str:
    return "all" if value is None else "; ".join(map(str, value if isinstance(value, list) else [value]))
