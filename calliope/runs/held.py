"""The runs that this process holds.

As it renews their leases, it stops those that were cancelled elsewhere, or whose users have lost a right.
"""

from calliope.core.cancel import CancelToken
from calliope.core.errors import RightsChanged
from calliope.core.principal import Principal
from calliope.store.keys import Keys
from calliope.store.runs import RunRecord, RunStore


class HeldRuns:
    def __init__(self, store: RunStore, keys: Keys) -> None:
        self._keys = keys
        self._store = store
        self._held: dict[str | None, tuple[RunRecord, CancelToken, Principal]] = {}  # by holder

    @property
    def records(self) -> list[RunRecord]:
        return [record for record, *_ in list(self._held.values())]

    def add(self, record: RunRecord, cancel: CancelToken, principal: Principal) -> None:
        self._held[record.holder] = (record, cancel, principal)

    def drop(self, record: RunRecord) -> None:
        """Lets go of a run. Call it before the run ends, or a renewal would cancel a table that is still filling."""
        self._held.pop(record.holder, None)

    def interrupt(self, run_id: str | None = None) -> None:
        """Cancels the work of one run, or with no id, of all."""
        for record, cancel, _ in list(self._held.values()):
            if run_id in (record.id, None):
                cancel.cancel()

    def renew(self) -> None:
        if not (records := self.records):
            return
        for _, cancel, principal in list(self._held.values()):
            if self._keys.has_narrowed(principal):
                cancel.cancel(RightsChanged())
        wanted = {record.holder for record in self._store.renew(records) if not record.cancel_requested}
        for record in records:
            if record.holder not in wanted and (held := self._held.get(record.holder)):
                held[1].cancel()
