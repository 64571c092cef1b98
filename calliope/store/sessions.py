"""Sessions, their transcripts, and which variable each upload became."""

import re
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel, Field

from calliope.core import sessions as shown
from calliope.core.errors import NotFound
from calliope.core.ids import new_id
from calliope.core.principal import Principal
from calliope.core.sessions import Session
from calliope.store.database import read_page
from calliope.store.schema import messages, sessions, uploads

TITLE_LENGTH = 80
_FENCE = re.compile(r"```\w*")


class Message(shown.Message):
    # What later turns need to know of an answer: its SQL, its code, the question as it was understood.
    details: dict[str, Any] = Field({}, exclude=True)


class Upload(BaseModel):
    path: str
    variable: str
    table_id: str
    # What it takes to read the file again: which of its several tables this is, and the options that were set.
    part: str | None = None
    options: dict[str, Any] = {}


def insert_message(connection: sa.Connection, principal: Principal, session_id: str, message: Message) -> Message:
    """Takes a connection, so that a run and its message are stored together or not at all."""
    values = message.model_dump(exclude={"created_at"}) | {"details": message.details}
    insert = messages.insert().values(session_id=session_id, owner=principal.user, **values)
    stored = connection.execute(insert.returning(messages)).mappings().one()
    title = sa.func.coalesce(sessions.c.title, " ".join(_FENCE.sub("", message.content).split())[:TITLE_LENGTH])
    connection.execute(sessions.update().where(sessions.c.id == session_id).values(title=title))
    return Message(**stored)


class SessionStore:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def create(self, principal: Principal, title: str | None = None) -> Session:
        session_id = new_id()
        with self._engine.begin() as connection:
            connection.execute(sessions.insert().values(id=session_id, owner=principal.user, title=title))
        return self.get(principal, session_id)

    def get(self, principal: Principal, session_id: str) -> Session:
        with self._engine.connect() as connection:
            row = connection.execute(self._owned(principal).where(sessions.c.id == session_id)).mappings().first()
        if row is None:
            raise NotFound("session_not_found", f"session_id: there is no session {session_id!r}.")
        return Session(**row)

    def page(self, principal: Principal, limit: int, offset: int) -> tuple[list[Session], int]:
        newest_first = self._owned(principal).order_by(sessions.c.updated_at.desc())
        rows, total = read_page(self._engine, newest_first, limit, offset)
        return [Session(**row) for row in rows], total

    def rename(self, session_id: str, title: str) -> None:
        self._execute(sessions.update().where(sessions.c.id == session_id).values(title=title))

    def delete(self, session_id: str) -> None:
        self._execute(sessions.delete().where(sessions.c.id == session_id))

    def add_messages(self, principal: Principal, session_id: str, *added: Message) -> list[Message]:
        with self._engine.begin() as connection:
            return [insert_message(connection, principal, session_id, message) for message in added]

    def recent_messages(self, session_id: str, count: int | None) -> list[Message]:
        query = sa.select(messages).where(messages.c.session_id == session_id).order_by(messages.c.id.desc())
        with self._engine.connect() as connection:
            return [Message(**row) for row in connection.execute(query.limit(count)).mappings()][::-1]

    def latest_turn(self, session_id: str) -> list[Message]:
        """The user's last message, and all that has followed it."""
        own = messages.c.session_id == session_id
        asked = sa.select(sa.func.max(messages.c.id)).where(own, messages.c.role == "user").scalar_subquery()
        query = sa.select(messages).where(own, messages.c.id >= asked).order_by(messages.c.id)
        with self._engine.connect() as connection:
            return [Message(**row) for row in connection.execute(query).mappings()]

    def clear_messages(self, session_id: str) -> None:
        self._execute(messages.delete().where(messages.c.session_id == session_id))

    def add_upload(self, principal: Principal, session_id: str, upload: Upload) -> None:
        self._execute(uploads.insert().values(session_id=session_id, owner=principal.user, **upload.model_dump()))

    def uploads(self, session_id: str) -> list[Upload]:
        query = sa.select(uploads).where(uploads.c.session_id == session_id).order_by(uploads.c.created_at)
        with self._engine.connect() as connection:
            return [Upload(**row) for row in connection.execute(query).mappings()]

    @staticmethod
    def _owned(principal: Principal) -> sa.Select[Any]:
        return sa.select(sessions, sessions.c.id.label("session_id")).where(sessions.c.owner == principal.user)

    def _execute(self, statement: sa.Executable) -> None:
        with self._engine.begin() as connection:
            connection.execute(statement)
