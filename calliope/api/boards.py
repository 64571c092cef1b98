from flask import Response

from calliope.api.current import principal, services
from calliope.api.routes import Deleted, Routes
from calliope.api.tables import attachment
from calliope.core.boards import Board, BoardChanges, Card, CardChanges, ListedBoard, NewBoard, NewCard, Refresh
from calliope.core.fields import Page, Query
from calliope.core.sessions import Session
from calliope.exports.exporter import DocumentFormat

blueprint = Routes("boards", __name__)


class BoardExport(Query):
    format: DocumentFormat = "html"


@blueprint.post("/boards", status=201)
def create_board(body: NewBoard) -> Board:
    """Start a board"""
    return services().boards.create(principal(), body)


@blueprint.get("/boards")
def list_boards(query: Page) -> tuple[list[ListedBoard], int]:
    """List your boards and those shared with you, the newest first"""
    return services().boards.page(principal(), query.limit, query.offset)


@blueprint.get("/boards/<board_id>", waits=True)
def get_board(board_id: str) -> Board | Response:
    """Get a board with your results, first running any card that has none for you"""
    return Response(services().boards.as_json(principal(), board_id), mimetype="application/json")


@blueprint.patch("/boards/<board_id>", waits=True)
def change_board(board_id: str, body: BoardChanges) -> Board:
    """Rename, share, schedule or order a board, or set its parameters"""
    return services().boards.change(principal(), board_id, body)


@blueprint.delete("/boards/<board_id>")
def delete_board(board_id: str) -> Deleted:
    """Delete a board, with its cards and everyone's results"""
    services().boards.delete(principal(), board_id)
    return Deleted()


@blueprint.get("/boards/<board_id>/export", waits=True)
def export_board(board_id: str, query: BoardExport) -> Response:
    """Get a board with your results, as a page that opens offline or as a workbook"""
    return attachment(services().exporter.board(principal(), board_id, query.format), "board", query.format)


@blueprint.post("/boards/<board_id>/refresh", waits=True)
def refresh_board(board_id: str, body: Refresh) -> Board:
    """Run the cards again under your rights, with no model"""
    return services().boards.refresh(principal(), board_id, body)


@blueprint.post("/boards/<board_id>/cards", waits=True, status=201)
def pin(board_id: str, body: NewCard) -> Card:
    """Pin an answer"""
    return services().boards.pin(principal(), board_id, body)


@blueprint.patch("/boards/<board_id>/cards/<card_id>", waits=True)
def change_card(board_id: str, card_id: str, body: CardChanges) -> Card:
    """Rename or resize a card"""
    return services().boards.change_card(principal(), board_id, card_id, body)


@blueprint.delete("/boards/<board_id>/cards/<card_id>")
def remove_card(board_id: str, card_id: str) -> Deleted:
    """Remove a card"""
    services().boards.remove_card(principal(), board_id, card_id)
    return Deleted()


@blueprint.post("/boards/<board_id>/cards/<card_id>/ask", waits=True, status=201)
def ask_about(board_id: str, card_id: str) -> Session:
    """Start a session from a card, with today's result under your rights"""
    return services().boards.ask_about(principal(), board_id, card_id)
