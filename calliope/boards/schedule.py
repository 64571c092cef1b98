"""Refreshes the boards whose cron line is due. Of all the processes that try, the one with the lease does it."""

from contextlib import suppress
from dataclasses import dataclass, field

from calliope.boards.cron import next_time
from calliope.boards.refreshing import Refresher
from calliope.core.cancel import CancelToken
from calliope.core.errors import Cancelled, NotFound, RightsChanged, ShuttingDown
from calliope.core.logs import labelled
from calliope.store.boards import BoardRecord, BoardStore
from calliope.store.keys import Keys


@dataclass
class Scheduler:
    _store: BoardStore
    _refresher: Refresher
    _keys: Keys
    _holder: str  # this process's name
    _board_id: str | None = None  # of the one in hand
    _cancel: CancelToken = field(default_factory=CancelToken)
    _stopping: bool = False

    def refresh_due(self) -> None:
        """A refresh that is cut off stays due, and is finished by whoever takes it once the lease has lapsed."""
        while not self._stopping and (board := self._store.claim_due(self._holder)):
            self._board_id = board.id
            try:
                for viewer in dict.fromkeys([board.owner, *self._store.viewers_with_results(board.id)]):
                    self._refresh(board, viewer)
                # Counted from now, so times that were missed are made up for once, and refreshes never overlap.
                self._store.release(board, self._holder, next_time(board.schedule, board.timezone, self._store.now()))
            except (Cancelled, ShuttingDown):
                self._store.release(board, self._holder, board.due_at)
            finally:
                self._board_id = None

    def renew(self) -> None:
        board_id, cancel = self._board_id, self._cancel
        if board_id and not self._store.renew(board_id, self._holder) and cancel is self._cancel:
            cancel.cancel()

    def stop(self) -> None:
        self._stopping = True
        self._cancel.cancel()

    def _refresh(self, board: BoardRecord, viewer: str) -> None:
        self._cancel = self._refresher.time_limit()
        if self._stopping:
            raise ShuttingDown
        # The viewer may have lost their key, their rights or the board meanwhile.
        with labelled(user=viewer), suppress(NotFound, RightsChanged):
            if principal := self._keys.principal_of(viewer):
                seen, due_at = self._store.get(viewer, board.id), board.due_at or 0
                self._refresher.cards(principal, seen, lambda card: (card.tried_at or 0) < due_at, self._cancel)
