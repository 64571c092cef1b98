from calliope import Client
from tests.boards.sales import ANOTHER_SALE, TOTAL, ask


def test_the_client_fills_refreshes_and_asks_about_a_board(start, sales):
    server = start()
    with Client(server.url) as client:
        board = client.new_board("Sales", schedule="0 0 1 7 *")
        total = client.pin(ask(server, TOTAL)["run_id"], board, title="Total")
        own = client.pin(client.run_sql(f"{TOTAL} WHERE sold_on >= :day", params={"day": "2025-02-01"}), board)
        assert (own.df.total.tolist(), own.notes) == ([4003], ["These dates are fixed: 2025-02-01."])
        client.update_card(board, own, title="Since February")
        assert client.update_board(board, order=[own], schedule=None).schedule is None
        sales.run(ANOTHER_SALE)
        refreshed = client.refresh_board(board, cards=[total])
        assert [(card.title, card.df.total[0]) for card in refreshed.cards] == [
            ("Since February", 4003),
            ("Total", 54123),
        ]
        client.remove_card(board, own)
        assert [card.title for card in client.boards()[0].cards] == ["Total"]
        assert client.ask_about(board, total).session_id == client.session_id
        client.delete_board(board)
        assert client.boards() == []
