"""The rules by which the training changes.

Of items that are rivals, the one trained last is in use. An item stays as long as some source holds it.
What gives way is retired, never deleted, so that it can be restored.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, Field

from calliope.core.errors import Conflict, NotFound
from calliope.core.ids import new_id
from calliope.core.principal import Principal
from calliope.core.training import Action, TrainingItem
from calliope.knowledge.subjects import DESCRIPTIONS, are_rivals, subject_of

SAME_FILE_SHARE = 0.5
# The fields of an item that say how it is used, and not what it says.
FLAGS = {"status", "always", "disputed"}


class Source(BaseModel):
    """Where an item came from: a file, as it was trained for one datasource or for all."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    file: str | None = Field(description="Null for what was typed in.")
    datasource: str | None = None


TYPED = Source(file=None)


class IncomingItem(TrainingItem):
    """An item that is about to be stored, with where it comes from."""

    file: str | None = None  # that it was read from
    held_by: list[Source] = Field([])  # as an export tells; they then hold it in place of `file`
    problem: str | None = None  # as an export tells; it is then stored even if it does not fit


@dataclass(eq=False)
class Record:
    """A stored item, with its sources, its proposer and its place in the order of training."""

    item: TrainingItem
    sources: set[Source] = field(default_factory=set)  # none if unknown: the first to train it again then holds it
    proposed_by: str | None = None  # the user who is no admin, until an admin approves it
    position: int = 0  # in the order of training

    @classmethod
    def of_row(cls, row: Mapping[Any, Any]) -> Self:
        sources = {Source(**each) for each in row["sources"]}
        return cls(TrainingItem(**row), sources, row["proposed_by"], row["position"])

    def as_row(self) -> dict[str, Any]:
        sources = sorted((source.model_dump() for source in self.sources), key=str)
        return self.item.model_dump() | {"sources": sources, "proposed_by": self.proposed_by, "position": self.position}

    @property
    def meaning(self) -> object:
        """All but its position, which moves each time that it is trained again."""
        return self.item, self.sources, self.proposed_by

    @property
    def is_held_back(self) -> bool:
        """Whether a source still says this, and another's item has taken its place."""
        return bool(self.sources) and self.item.status == "retired" and not self.item.disputed

    def is_rival_of(self, other: "Record") -> bool:
        """Of two on one subject. What different files say of a table or a column adds up."""
        ours, theirs = ({source.file for source in each.sources} or {None} for each in (self, other))
        are_from_two_files = ours.isdisjoint(theirs) and None not in ours | theirs
        return not (self.item.kind in DESCRIPTIONS and are_from_two_files) and are_rivals(self.item, other.item)

    def set_fields(self, **values: Any) -> None:
        self.item = self.item.model_copy(update=values)


def no_such_item(item_id: str) -> NotFound:
    return NotFound("item_not_found", f"id: there is no training item {item_id!r}.")


class TrainingChange:
    """Applies one principal's change to the records, in memory. The store then writes those that differ."""

    def __init__(self, records: Sequence[Record], principal: Principal, action: Action, run_id: str | None) -> None:
        self.id, self.action, self.run_id = new_id(), action, run_id
        self.logged_id: str | None = None  # set once it is stored, if it changed anything
        self._principal = principal
        self._proposer = None if principal.admin else principal.user
        self._positions = count(max((record.position for record in records), default=0) + 1)
        self._by_subject: dict[object, list[Record]] = defaultdict(list)
        self._retired: dict[Record, None] = {}
        for record in records:
            self._peers(record.item, record.proposed_by).append(record)

    @property
    def records(self) -> list[Record]:
        return [record for peers in self._by_subject.values() for record in peers]

    @property
    def removed(self) -> list[TrainingItem]:
        """The items that this change has retired."""
        return [record.item for record in self._retired if record.item.status == "retired"]

    def train(
        self,
        incoming: Sequence[IncomingItem],
        datasource: str | None = None,
        refused: Collection[IncomingItem] = (),
        gone: Collection[str] = (),
        partly_read: Collection[str] = (),
    ) -> list[TrainingItem]:
        """Stores the items, and returns them as stored. What else their files held for `datasource` is retired.

        The last good version of an item that was `refused` is not dropped, nor is any item of a file that was only
        `partly_read`. A file that is `gone` drops all.
        """
        by_file = defaultdict(list)
        for each in incoming:
            by_file[each.file].append(each)
        known = self._contents_by_file()
        files = {
            name: Source(file=self._full_name(name, items, known), datasource=datasource or _datasource_of_all(items))
            for name, items in by_file.items()
            if name
        }
        stored, still_held = [], set()
        for each in incoming:
            sources = set(each.held_by) or {files[each.file] if each.file else TYPED}
            stored.append(record := self._store(each, sources))
            still_held |= {(record, source) for source in sources}

        # An export may cover only one datasource, and then says nothing of what its files hold for the others.
        exported = {(source, each.datasource) for each in incoming for source in each.held_by if source != TYPED}
        retrained: dict[str | None, Source] = {file: Source(file=file, datasource=datasource) for file in gone}
        retrained |= {source.file: source for name, source in files.items() if name not in partly_read}
        spared = set(map(subject_of, refused))
        self._drop(
            [
                (record, source)
                for record in self.records
                for source in record.sources
                if (record, source) not in still_held
                and (_overlap(source, retrained.get(source.file)) or (source, record.item.datasource) in exported)
                and subject_of(record.item) not in spared
            ]
        )
        return [record.item for record in stored]

    def forget(self, file: str) -> None:
        """Takes a file out of every item's sources, which retires the items that have no other."""
        self._drop([(record, source) for record in self.records for source in record.sources if source.file == file])

    def edit(self, item_id: str, changes: dict[str, Any]) -> TrainingItem:
        record = self._find(item_id)
        before = record.item
        self._peers(before, record.proposed_by).remove(record)
        record.set_fields(**changes)
        is_reworded = record.item.fingerprint != before.fingerprint
        if record.item.status == "active" and before.status != "active":
            record.proposed_by, record.position = None, next(self._positions)
            record.sources = record.sources or {TYPED}

        peers = self._peers(record.item, record.proposed_by)
        for twin in [each for each in peers if each.item.fingerprint == record.item.fingerprint]:
            if is_reworded and twin.item.status != "retired":
                raise Conflict("item_exists", "The change would repeat another item. Delete one of the two.")
            record.sources |= twin.sources
            peers.remove(twin)
        peers.append(record)
        if record.item.status == "active":
            self._take_place_of_rivals(record)
        return record.item

    def retire(self, item_id: str) -> TrainingItem:
        """Takes an item out of use, even if its file is trained again. What it had replaced returns, if still held."""
        self._retire(record := self._find(item_id))
        record.set_fields(disputed=True)
        self._restore_rivals(record)
        return record.item

    def delete(self, item_id: str) -> None:
        record = self._find(item_id)
        self._peers(record.item, record.proposed_by).remove(record)

    def put_back(self, versions: Mapping[str, Record | None]) -> None:
        """Sets these items, by id, to earlier versions. None stands for an item that did not exist."""
        for peers in self._by_subject.values():
            peers[:] = [record for record in peers if record.item.id not in versions]
        for record in filter(None, versions.values()):
            self._peers(record.item, record.proposed_by).append(record)

    def dispute(self, pair: TrainingItem) -> list[TrainingItem]:
        """Sets this pair aside for review, if it is stored. A user who is no admin reaches only their own proposal."""
        found = [
            record
            for record in self._peers(pair, self._proposer)
            if record.item.fingerprint == pair.fingerprint and record.item.status != "retired"
        ]
        for record in found:
            record.set_fields(status="pending", disputed=True)
        return [record.item for record in found]

    def _find(self, item_id: str) -> Record:
        """A user who is no admin reaches only their own proposals."""
        for record in self.records:
            if record.item.id == item_id and self._proposer in (None, record.proposed_by):
                return record
        raise no_such_item(item_id)

    def _store(self, incoming: IncomingItem, sources: set[Source]) -> Record:
        item, peers = TrainingItem(**incoming.model_dump()), self._peers(incoming, self._proposer)
        twins = [each for each in peers if each.item.fingerprint == item.fingerprint]
        if record := max(twins, key=lambda each: each.position, default=None):
            known = record.item
            # Training again keeps what someone has set since, unless it says otherwise.
            kept = set() if known.status == "retired" and not known.disputed else FLAGS - incoming.model_fields_set
            if known.disputed and (TYPED in sources or not sources <= record.sources):
                kept -= {"status", "disputed"}  # Someone vouches for it anew. Its old file only repeats itself.
            record.item = item.model_copy(update=known.model_dump(include={"id", *kept}))
        else:
            peers.append(record := Record(item, proposed_by=self._proposer))
        record.sources |= sources
        record.position = next(self._positions)
        if record.item.status == "active" or record.proposed_by:
            for rival in self._rivals(record):
                rival.sources -= sources  # A source says one thing on a subject.
            for rival in self._take_place_of_rivals(record):
                if item.name:  # A definition or a column keeps its id from one version to the next.
                    record.item.id, rival.item.id = rival.item.id, record.item.id
        return record

    def _take_place_of_rivals(self, record: Record) -> list[Record]:
        """Retires and returns the items that this one replaces. A proposal replaces only its author's own."""
        record.set_fields(disputed=False)
        replaced = [rival for rival in self._rivals(record) if rival.item.status == record.item.status]
        for rival in replaced:
            self._retire(rival)
        return replaced

    def _drop(self, holds: Sequence[tuple[Record, Source]]) -> None:
        """Removes these sources, and retires an item left with none. What it replaced is restored, if still held."""
        orphans = []
        for record, source in holds:
            if self._may_change(record.item):
                record.sources.discard(source)
                if not record.sources and record.item.status != "retired":
                    self._retire(record)
                    orphans.append(record)
        for record in orphans:
            self._restore_rivals(record)

    def _restore_rivals(self, record: Record) -> None:
        for rival in sorted(self._rivals(record), key=lambda each: each.position, reverse=True):
            if rival.is_held_back and all(each.item.status != "active" for each in self._rivals(rival)):
                rival.set_fields(status="active")

    def _retire(self, record: Record) -> None:
        record.set_fields(status="retired", disputed=False)
        self._retired[record] = None

    def _contents_by_file(self) -> dict[str, set[str]]:
        contents = defaultdict(set)
        for record in self.records:
            for file in filter(None, (source.file for source in record.sources)):
                contents[file].add(record.item.content)
        return contents

    def _full_name(self, name: str, incoming: Sequence[TrainingItem], known: dict[str, set[str]]) -> str:
        """The name that a file is kept under. An upload comes without its folder, and the same file with it.

        Two such names are one file if half of what it held is still there, and the longer one then stands for both.
        """
        contents = {each.content for each in incoming}
        shares = {
            file: len(held & contents) / len(held)
            for file, held in known.items()
            if file.endswith(f"/{name}") or name.endswith(f"/{file}")
        }
        if name in known or max(shares.values(), default=0) < SAME_FILE_SHARE:
            return name
        earlier = max(shares, key=shares.__getitem__)
        name = max(name, earlier, key=len)
        for record in self.records:
            record.sources = {
                each.model_copy(update={"file": name}) if each.file == earlier else each for each in record.sources
            }
        return name

    def _may_change(self, item: TrainingItem) -> bool:
        return self._principal.datasources is None or item.datasource in self._principal.datasources

    def _rivals(self, record: Record) -> Iterator[Record]:
        peers = self._peers(record.item, record.proposed_by)
        return (each for each in peers if each is not record and each.is_rival_of(record))

    def _peers(self, item: TrainingItem, proposed_by: str | None) -> list[Record]:
        """The records on this item's subject. Each user's proposals are apart from the shared training."""
        return self._by_subject[proposed_by, item.datasource, subject_of(item)]


def _datasource_of_all(items: Sequence[TrainingItem]) -> str | None:
    named = {item.datasource for item in items}
    return named.pop() if len(named) == 1 else None


def _overlap(held: Source, retrained: Source | None) -> bool:
    """Whether two trainings of a file cover the same datasource. One that names none covers them all."""
    return retrained is not None and len({held.datasource, retrained.datasource} - {None}) < 2
