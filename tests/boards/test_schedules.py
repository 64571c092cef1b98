from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime

import pytest
import sqlalchemy as sa

from calliope.boards.cron import next_time
from calliope.boards.running import CardRunner
from calliope.store.boards import BoardStore
from calliope.store.schema import boards
from calliope.store.storage import open_storage
from tests.boards.sales import ANOTHER_SALE, TOTAL, apply_keys, as_user, ask, board_of, rows
from tests.support import wait_for

YEARLY = "0 0 1 7 *"


@contextmanager
def made_due(server, **values):
    """Stops the server, and lets every board's time pass. Gives the store, as another process would have it."""
    server.stop()
    with open_storage(server.settings) as storage:
        with storage.sessions.begin() as connection:
            connection.execute(sa.update(boards).values(due_at=datetime.now().astimezone().timestamp(), **values))
        yield BoardStore(storage.sessions)


@pytest.mark.parametrize(
    ("line", "after", "expected"),
    [
        ("0 7 * * MON", "2026-03-24T12:00+01:00", "2026-03-30T07:00+02:00"),
        ("30 2 * * *", "2026-03-29T01:00+01:00", "2026-03-29T03:00+02:00"),  # that night has no 2:30
        ("45 2 * * *", "2026-10-25T02:10+01:00", "2026-10-26T02:45+01:00"),  # and this one has had its first
    ],
)
def test_a_line_is_read_in_its_time_zone(line, after, expected):
    after, expected = (datetime.fromisoformat(each).timestamp() for each in (after, expected))
    assert next_time(line, "Europe/Paris", after) == expected


def test_a_schedule_is_set_and_cleared_and_a_bad_one_changes_nothing(start):
    server = start()
    path = board_of(server, schedule=YEARLY, timezone="Asia/Tokyo")
    for line in ("daily", "* * * * * *", "61 * * * *", "0 0 30 2 *", "*/0 * * * *", "² * * * *"):
        assert server.error(422, "PATCH", path, json={"schedule": line})["code"] == "schedule_invalid"
    for zone in ("Mars/Base", "../etc", "Europe"):
        assert server.error(422, "PATCH", path, json={"timezone": zone})["code"] == "timezone_invalid"
    assert server.get(path)["next_refresh_at"].endswith("-06-30T15:00:00Z")
    assert server.call("PATCH", path, json={"schedule": None})["next_refresh_at"] is None


@pytest.mark.every_store
def test_a_refresh_that_was_missed_or_cut_off_is_made_after_a_restart_for_each_viewer(team, sales):
    server, ann, bob, _ = team(ann={}, bob={}, cyd={})
    path = board_of(ann, ask(server, TOTAL, by=ann), schedule=YEARLY, shared_with=["bob", "cyd"])
    before = bob.get(path)
    sales.run(ANOTHER_SALE)
    with made_due(server, holder="a process that died", lease_until=1):
        pass
    server.start()
    with as_user(server, "ann") as ann, as_user(server, "bob") as bob:
        wait_for(lambda: ann.get(path)["next_refresh_at"] == before["next_refresh_at"])
        assert rows(ann.get(path)) == rows(bob.get(path)) == [[[54123]]]
    assert len(list((server.settings.data_dir / "tables").iterdir())) == 3  # the run's, and none for cyd


@pytest.mark.every_store
def test_of_many_processes_one_gets_each_board_that_is_due(start):
    server = start()
    paths = [board_of(server, schedule=YEARLY) for _ in range(3)]
    with made_due(server) as store, ThreadPoolExecutor(8) as pool:
        claimed = filter(None, pool.map(store.claim_due, map(str, range(16))))
        assert sorted(f"/boards/{board.id}" for board in claimed) == sorted(paths)


def test_rights_that_change_during_a_scheduled_refresh_hold_for_all_that_it_made(team, sales, monkeypatch):
    server, ann, bob, cyd = team(ann={}, bob={}, cyd={})
    run = ask(server, TOTAL, by=ann)
    path = board_of(ann, run, run, schedule=YEARLY, shared_with=["bob", "cyd"])
    due = bob.get(path)["next_refresh_at"]
    cyd.get(path)
    sales.run(ANOTHER_SALE)
    ran_for, run_card = [], CardRunner.run

    def while_keys_change(runner, card, cancel):
        ran_for.append(card.principal.user)
        if len(ran_for) == 3:  # the first card of a reader
            narrowed = {"row_filters": {"sales": {"sales": "shop_id = 2"}}}
            apply_keys(server, ann={}, **{card.principal.user: narrowed})
        return run_card(runner, card, cancel)

    monkeypatch.setattr(CardRunner, "run", while_keys_change)
    with made_due(server):
        pass
    server.start()
    with as_user(server, "ann") as ann:
        wait_for(lambda: ann.get(path)["next_refresh_at"] == due)
        assert rows(ann.get(path)) == [[[54123]]] * 2
    assert ran_for[:-1] == ["ann", "ann"]
    with as_user(server, ran_for[-1]) as reader:
        assert rows(reader.get(path)) == [[[4020]]] * 2
