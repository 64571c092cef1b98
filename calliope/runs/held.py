"""The runs that this process holds. Renewing their leases is also how it hears of a cancel made elsewhere."""

from calliope.core.cancel import CancelToken
from calliope.store.runs import RunRecord, RunStore


class HeldRuns:
    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._held: dict[str | None, tuple[RunRecord, CancelToken]] = {}  # by holder

    @property
    def records(self) -> list[RunRecord]:
        return [record for record, _ in list(self._held.values())]

    def add(self, record: RunRecord, cancel: CancelToken) -> None:
        self._held[record.holder] = (record, cancel)

    def drop(self, record: RunRecord) -> None:
        """Lets go of a run. Call it before the run ends, or a renewal would cancel a table that is still filling."""
        self._held.pop(record.holder, None)

    def interrupt(self, run_id: str | None = None) -> None:
        """Cancels the work of one run, or with no id, of all."""
        for record, cancel in list(self._held.values()):
            if run_id in (record.id, None):
                cancel.cancel()

    def renew(self) -> None:
        if not (records := self.records):
            return
        wanted = {record.holder for record in self._store.renew(records) if not record.cancel_requested}
        for record in records:
            if record.holder not in wanted and (held := self._held.get(record.holder)):
                held[1].cancel()
