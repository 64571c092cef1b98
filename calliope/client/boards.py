"""Boards of pinned answers, which the server refreshes with no model."""

from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import Field

from calliope.client.display import printable
from calliope.client.results import ResultTable
from calliope.client.runs import run_id_of
from calliope.client.transport import StrPath, Transport, route
from calliope.core import boards as shown
from calliope.core.errors import NotFound
from calliope.core.runs import Run
from calliope.core.sessions import Session
from calliope.core.table import Table
from calliope.core.table_views import table_as_html, table_as_text, without_mathjax

if TYPE_CHECKING:
    import pandas as pd
    from plotly.graph_objects import Figure


class Card(shown.Card):
    table: ResultTable | None = None

    @property
    def df(self) -> "pd.DataFrame":
        if self.table is None:
            raise NotFound("no_table", f"This card has no table. {self.error.message if self.error else ''}".strip())
        return self.table.df

    @property
    def figure(self) -> "Figure | None":
        from plotly.graph_objects import Figure

        return Figure(self.chart["figure"], skip_invalid=True) if self.chart else None

    @property
    def _remarks(self) -> list[str]:
        return [
            *([f"Refreshed at {self.refreshed_at:%Y-%m-%d %H:%M %Z}."] if self.refreshed_at else []),
            *([f"The last refresh failed: {self.error.message}"] if self.error else []),
            *(f"Warning: {each.message}" for each in self.warnings),
            *self.notes,
            *(f"{each.name}: {each.note}" for each in self.parameters),
        ]

    def __repr__(self) -> str:
        figures = self.stdout.strip() or (table_as_text(self.table) if self.table else "")
        return printable("\n".join(filter(None, [self.title, *self._remarks, figures])))

    __str__ = __repr__

    def _ipython_display_(self) -> None:
        import plotly.io
        from IPython.display import publish_display_data as publish

        parts = [f"<h4>{escape(self.title)}</h4>", *(f"<p><small>{escape(each)}</small></p>" for each in self._remarks)]
        parts += [
            f"<pre>{escape(self.stdout)}</pre>" if self.stdout else "",
            table_as_html(self.table) if self.table else "",
        ]
        publish({"text/html": without_mathjax("".join(parts)), "text/plain": repr(self)})
        for chart in filter(None, [*self.other_charts, self.chart]):
            plotly.io.show(chart["figure"], validate=False)
        for picture in self.pictures:
            publish({"image/png": picture.partition(",")[2], "text/plain": "A picture"})


class Board(shown.Board):
    cards: list[Card] = Field([])  # type: ignore[assignment]

    def __repr__(self) -> str:
        return "\n\n".join([printable(self.title), *map(repr, self.cards)])

    __str__ = __repr__

    def _ipython_display_(self) -> None:
        from IPython.display import publish_display_data as publish

        publish({"text/html": without_mathjax(f"<h3>{escape(self.title)}</h3>"), "text/plain": printable(self.title)})
        for card in self.cards:
            card._ipython_display_()


BoardOrId = shown.BoardHeading | str
CardOrId = shown.CardOutline | str


class BoardCalls:
    _transport: Transport
    session_id: str | None

    def new_board(self, title: str, **fields: Any) -> Board:
        """The fields are `shared_with`, `schedule`, `timezone` and `parameters`."""
        return self._board(self._transport.post("/boards", title=title, **fields))

    def boards(self) -> list[shown.ListedBoard]:
        """Yours and those shared with you, without their results."""
        return [shown.ListedBoard(**each) for each in self._transport.every("/boards", "boards")]

    def board(self, board: BoardOrId) -> Board:
        return self._board(self._transport.get(_route(board)))

    def update_board(self, board: BoardOrId, **changes: Any) -> Board:
        """Takes the fields of `new_board`, and `order`, a list of cards. `schedule=None` ends the schedule."""
        if "order" in changes:
            changes["order"] = list(map(_card_id, changes["order"]))
        return self._board(self._transport.send("PATCH", _route(board), **changes))

    def refresh_board(self, board: BoardOrId, **options: Any) -> Board:
        """`values` sets your own values of its parameters. `cards` and `approve` are lists of cards."""
        options |= {name: list(map(_card_id, options[name])) for name in ("cards", "approve") if options.get(name)}
        return self._board(self._transport.post(_route(board, "refresh"), **options))

    def export_board(self, board: BoardOrId, path: StrPath) -> Path:
        """Saves it with your results, in the format that `path` ends in: .html or .xlsx."""
        return self._transport.save(_route(board, "export"), path, format=Path(path).suffix[1:].lower())

    def delete_board(self, board: BoardOrId) -> None:
        self._transport.call("DELETE", _route(board))

    def pin(
        self, answer: Run | Table | str, board: BoardOrId, title: str | None = None, size: str | None = None
    ) -> Card:
        """`answer` is a result or its run's id, or the table of a query of your own."""
        pinned = {"table_id": answer.id} if isinstance(answer, Table) else {"run_id": run_id_of(answer)}
        return self._card(self._transport.post(_route(board, "cards"), **pinned, title=title, size=size))

    def update_card(self, board: BoardOrId, card: CardOrId, title: str | None = None, size: str | None = None) -> Card:
        return self._card(self._transport.send("PATCH", _route(board, "cards", _card_id(card)), title=title, size=size))

    def remove_card(self, board: BoardOrId, card: CardOrId) -> None:
        self._transport.call("DELETE", _route(board, "cards", _card_id(card)))

    def ask_about(self, board: BoardOrId, card: CardOrId) -> Session:
        """Starts a session from the card. The next `chat` goes there."""
        session = Session(**self._transport.post(_route(board, "cards", _card_id(card), "ask")))
        self.session_id = session.session_id
        return session

    def _board(self, fields: dict[str, Any]) -> Board:
        return Board.model_validate(fields, context=self._transport)

    def _card(self, fields: dict[str, Any]) -> Card:
        return Card.model_validate(fields, context=self._transport)


def _route(board: BoardOrId, *rest: str) -> str:
    return route("boards", board if isinstance(board, str) else board.board_id, *rest)


def _card_id(card: CardOrId) -> str:
    return card if isinstance(card, str) else card.card_id
