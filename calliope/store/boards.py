"""Boards, their cards, and each viewer's last result of a card."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime
from typing import Any

import sqlalchemy as sa
from pydantic import BaseModel

from calliope.core.boards import CardOutline, Parameter, Value
from calliope.core.errors import NotFound
from calliope.store.database import Store
from calliope.store.leases import clock, new_lease
from calliope.store.schema import board_viewers as viewers
from calliope.store.schema import boards, cards
from calliope.store.schema import card_results as results

_OUTLINE = (cards.c.id.label("card_id"), cards.c.title, cards.c.size)
_IN_ORDER = (cards.c.position, cards.c.id)
_SEEN = sa.select(boards, viewers).join(viewers).where(viewers.c.viewer == sa.bindparam("user"))
_ONE_SEEN = _SEEN.where(boards.c.id == sa.bindparam("board"))
_CARDS = (
    sa.select(*_OUTLINE, results.c.terms, results.c.result, results.c.tried_at)
    .outerjoin(results, (results.c.card_id == cards.c.id) & (results.c.viewer == sa.bindparam("user")))
    .where(cards.c.board_id == sa.bindparam("board"))
    .order_by(*_IN_ORDER)
)


class BoardRecord(BaseModel):
    """A board, with what one of its viewers has chosen."""

    id: str
    owner: str
    title: str
    parameters: list[Parameter]
    schedule: str | None
    timezone: str
    due_at: float | None
    created_at: datetime
    viewer: str
    chosen: dict[str, Value]
    approved: list[str]

    @property
    def values(self) -> dict[str, Value]:
        return {each.name: self.chosen.get(each.name, each.default) for each in self.parameters}


class CardRecord(CardOutline):
    """A card, with one viewer's result if they have one."""

    terms: str | None
    result: str | None
    tried_at: float | None


class BoardStore(Store):
    """A method that deletes results returns the ids of their tables, for the caller to delete."""

    def create(self, board_id: str, owner: str, **values: Any) -> None:
        with self._engine.begin() as connection:
            connection.execute(boards.insert().values(id=board_id, owner=owner, **values))
            connection.execute(viewers.insert().values(board_id=board_id, viewer=owner, chosen={}, approved=[]))

    def get(self, user: str, board_id: str) -> BoardRecord:
        if not (found := self._rows(_ONE_SEEN, user=user, board=board_id)):
            raise NotFound("board_not_found", f"board_id: there is no board {board_id[:100]!r}.")
        return BoardRecord(**found[0])

    def page(self, user: str, limit: int, offset: int) -> tuple[list[BoardRecord], int]:
        rows, total = self._page(_SEEN.params(user=user).order_by(boards.c.created_at.desc()), limit, offset)
        return [BoardRecord(**row) for row in rows], total

    def count_owned(self, user: str) -> int:
        return self._value(sa.select(sa.func.count()).where(boards.c.owner == user)) or 0

    def change(self, board_id: str, **values: Any) -> None:
        self._write(boards.update().filter_by(id=board_id).values(**values))

    def delete(self, board_id: str) -> list[str]:
        with self._engine.begin() as connection:
            _lock(connection, board_id)
            table_ids = _delete_results(connection, _of_board(board_id))
            connection.execute(boards.delete().filter_by(id=board_id))
        return table_ids

    def viewers(self, board_id: str) -> Sequence[str]:
        return self._values(sa.select(viewers.c.viewer).filter_by(board_id=board_id).order_by(viewers.c.viewer))

    def viewers_with_results(self, board_id: str) -> Sequence[str]:
        return self._values(sa.select(results.c.viewer).where(_of_board(board_id)).distinct())

    def set_viewers(self, board_id: str, users: Collection[str]) -> list[str]:
        with self._engine.begin() as connection:
            _lock(connection, board_id)
            connection.execute(viewers.delete().filter_by(board_id=board_id).where(viewers.c.viewer.not_in(users)))
            staying = connection.scalars(sa.select(viewers.c.viewer).filter_by(board_id=board_id)).all()
            for user in set(users).difference(staying):
                connection.execute(viewers.insert().values(board_id=board_id, viewer=user, chosen={}, approved=[]))
            return _delete_results(connection, _of_board(board_id) & results.c.viewer.not_in(users))

    def change_viewer(self, board_id: str, user: str, **values: Any) -> None:
        self._write(viewers.update().filter_by(board_id=board_id, viewer=user).values(**values))

    def forget_choices(self, board_id: str) -> None:
        self._write(viewers.update().filter_by(board_id=board_id).values(chosen={}))

    def outlines(self, board_ids: Collection[str]) -> dict[str, list[CardOutline]]:
        found = defaultdict(list)
        query = sa.select(cards.c.board_id, *_OUTLINE).where(cards.c.board_id.in_(board_ids))
        for row in self._rows(query.order_by(*_IN_ORDER)):
            found[row["board_id"]].append(CardOutline(**row))
        return found

    def cards(self, board: BoardRecord) -> list[CardRecord]:
        return [CardRecord(**row) for row in self._rows(_CARDS, user=board.viewer, board=board.id)]

    def recipe(self, board_id: str, card_id: str) -> dict[str, Any] | None:
        found: dict[str, Any] | None = self._value(sa.select(cards.c.recipe).filter_by(board_id=board_id, id=card_id))
        return found

    def add_card(self, board_id: str, card_id: str, most: int, **values: Any) -> bool:
        """Puts it last, unless the board already has the `most` cards."""
        with self._engine.begin() as connection:
            _lock(connection, board_id)
            taken = connection.scalars(sa.select(cards.c.position).filter_by(board_id=board_id)).all()
            if has_room := len(taken) < most:
                position = max(taken, default=0) + 1
                connection.execute(cards.insert().values(id=card_id, board_id=board_id, position=position, **values))
        return has_room

    def change_card(self, card_id: str, **values: Any) -> None:
        self._write(cards.update().filter_by(id=card_id).values(**values))

    def order_cards(self, card_ids: Sequence[str]) -> None:
        positions = sa.case({card_id: at for at, card_id in enumerate(card_ids)}, value=cards.c.id)
        self._write(cards.update().where(cards.c.id.in_(card_ids)).values(position=positions))

    def delete_card(self, board_id: str, card_id: str) -> list[str]:
        with self._engine.begin() as connection:
            _lock(connection, board_id)
            table_ids = _delete_results(connection, results.c.card_id == card_id)
            connection.execute(cards.delete().filter_by(id=card_id))
        return table_ids

    def save_result(self, board: BoardRecord, card_id: str, terms: str, result: str, table_id: str | None) -> list[str]:
        """Puts it in the place of the viewer's last one, unless the card or the viewer has gone meanwhile."""
        key = {"card_id": card_id, "viewer": board.viewer}
        wanted = sa.select(cards.c.id).join(viewers, viewers.c.board_id == cards.c.board_id)
        with self._engine.begin() as connection:
            _lock(connection, board.id)
            if not connection.scalar(wanted.where(cards.c.id == card_id, viewers.c.viewer == board.viewer)):
                return [table_id] if table_id else []
            replaced = _delete_results(connection, (results.c.card_id == card_id) & (results.c.viewer == board.viewer))
            values = {"terms": terms, "result": result, "table_id": table_id, "tried_at": clock(self._engine)}
            connection.execute(results.insert().values(**key, **values))
        return [each for each in replaced if each != table_id]

    def now(self) -> float:
        """By the clock that every replica agrees on."""
        return float(self._value(sa.select(clock(self._engine))))

    def claim_due(self, holder: str) -> BoardRecord | None:
        """Takes the lease of the board whose refresh has been due longest, and gives it as its author has it."""
        is_free = (boards.c.due_at <= clock(self._engine)) & (boards.c.lease_until < clock(self._engine))
        for board_id in self._values(sa.select(boards.c.id).where(is_free).order_by(boards.c.due_at)):
            claim = boards.update().where(boards.c.id == board_id, is_free).returning(boards.c.owner)
            for owner in self._write(claim.values(holder=holder, lease_until=new_lease(self._engine))):
                return self.get(owner, board_id)
        return None

    def renew(self, board_id: str, holder: str) -> bool:
        renewal = boards.update().filter_by(id=board_id, holder=holder).values(lease_until=new_lease(self._engine))
        return bool(self._write(renewal.returning(boards.c.id)))

    def release(self, board: BoardRecord, holder: str, due_at: float | None) -> None:
        """Ends the lease. A schedule that was changed meanwhile keeps its own time."""
        is_unchanged = (boards.c.schedule == board.schedule) & (boards.c.timezone == board.timezone)
        values = {"holder": None, "lease_until": 0, "due_at": sa.case((is_unchanged, due_at), else_=boards.c.due_at)}
        self._write(boards.update().filter_by(id=board.id, holder=holder).values(**values))


def _lock(connection: sa.Connection, board_id: str) -> None:
    """Changes to one board take turns. It is a write, since SQLite has no lock for a row."""
    connection.execute(boards.update().filter_by(id=board_id).values(title=boards.c.title))


def _of_board(board_id: str) -> sa.ColumnElement[bool]:
    return results.c.card_id.in_(sa.select(cards.c.id).filter_by(board_id=board_id))


def _delete_results(connection: sa.Connection, which: sa.ColumnElement[bool]) -> list[str]:
    return list(filter(None, connection.scalars(results.delete().where(which).returning(results.c.table_id))))
