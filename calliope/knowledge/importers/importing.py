"""Trains on uploads in one change, and reports what was taken and what was left."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from calliope.core.errors import CalliopeError, InvalidInput, NotFound, TooLarge
from calliope.core.notice import Notice
from calliope.core.principal import Principal
from calliope.core.text import joined
from calliope.core.training import Imported, Left, Taken
from calliope.knowledge.changes import IncomingItem
from calliope.knowledge.importers.dbt.folders import project_in
from calliope.knowledge.importers.files import read_files
from calliope.knowledge.importers.findings import Entry, Findings, refusal
from calliope.knowledge.importers.uploads import Tree, Upload
from calliope.knowledge.subjects import DESCRIPTIONS, subject_of
from calliope.knowledge.training import Training, require_admin

MOST_LEFT = 500  # that are listed for one source

AsItems = Callable[[dict[str, Any]], list[IncomingItem]]  # raises InvalidInput for fields that make no item


@dataclass
class _Candidate:
    item: IncomingItem
    entry: Entry
    source: str  # as the report names it
    is_required: bool  # If it is refused, nothing is stored.


@dataclass
class Import:
    """One request's import. Only a single file that lists items is all or none, unless `skip_invalid` is set."""

    training: Training
    principal: Principal
    as_items: AsItems
    datasource: str | None = None
    skip_invalid: bool = False
    _candidates: list[_Candidate] = field(default_factory=list)
    _left: list[Left] = field(default_factory=list)
    _gone: set[str] = field(default_factory=set)
    _partly_read: set[str] = field(default_factory=set)

    def run(self, uploads: Sequence[Upload]) -> Imported:
        require_admin(self.principal)
        known = self.training.files(self.principal)
        schema = cache(lambda: self.training.schema(self.principal, self.datasource))
        with TemporaryDirectory() as folder:
            trees = [Tree.of(upload, Path(folder, str(number))) for number, upload in enumerate(uploads)]
            for tree in trees:
                is_alone = len(trees) == 1 and not tree.is_folder
                self._add(tree, list(read_files(tree.files, schema)), known, is_alone=is_alone)
        imported = self._store(self._without_rivals())
        known = self.training.files(self.principal)
        imported.notes += [
            Notice(code="same_name", message=f"{each} was trained too, and is still used. If it is this one, clear it.")
            for tree in trees
            for each in known
            if tree.root in known and each.endswith(f"/{tree.root}")
        ]
        return imported

    def _add(self, tree: Tree, readings: list[Findings], known: list[str], *, is_alone: bool) -> None:
        if is_alone and not any(found.entries for found in readings):
            raise refusal(
                " ".join(
                    [
                        *(f"{str(left).rstrip('.')}." for found in readings for left in found.left[:3]),
                        "Nothing was trained.",
                    ]
                )
            )
        unread = [found.name for found in readings if not (found.is_whole and found.entries)]
        gone = tree.supersede([found.name for found in readings], unread, known)
        # A folder in which nothing can be read is more likely the wrong one than one that was emptied.
        self._gone |= gone if any(found.entries for found in readings) else set()
        for found in readings:
            source = tree.source_of(found.name)
            left = list({str(each): each for each in found.left}.values())
            self._left += left[:MOST_LEFT]
            if more := len(left[MOST_LEFT:]):
                self._left.append(Left(file=found.name, reason=f"{more:,} more parts."))
            if source and not found.is_whole:
                self._partly_read.add(source)
            elif found.entries and (project := project_in(found.name)):
                self._gone |= {each for each in known if project_in(each) == project and each != source}
            is_required = is_alone and found.is_all_or_none
            for entry in found.entries:
                try:
                    items = self.as_items(entry.fields | {"source": source})
                except (InvalidInput, TooLarge) as error:
                    self._refuse(entry, error, is_required=is_required)
                    self._partly_read.add(source or "")
                else:
                    self._candidates += [_Candidate(item, entry, found.name, is_required) for item in items]

    def _without_rivals(self) -> list[_Candidate]:
        """Settles what would replace each other: a file's descriptions are joined, and of queries the last is kept."""
        by_subject = defaultdict(list)
        for each in self._candidates:
            item = each.item
            is_plain = (item.name or item.question) and not (item.held_by or "status" in item.model_fields_set)
            scope = item.file if item.kind in DESCRIPTIONS else None
            by_subject[(scope, item.datasource, subject_of(item)) if is_plain else id(each)].append(each)
        beaten = set()
        for rivals in (each for each in by_subject.values() if len(each) > 1):
            last = rivals[-1]
            if last.item.kind in DESCRIPTIONS:
                description = joined([each.item.content for each in rivals])
                for each in rivals:
                    each.item.name, each.item.content = last.item.name, description
            elif last.item.kind == "sql":
                for each in rivals[:-1]:
                    if each.item.content != last.item.content and not each.is_required:
                        beaten.add(id(each))
                        self._leave(each.entry, f"A later query, in {last.entry.file}, has the same title.")
        return [each for each in self._candidates if id(each) not in beaten]

    def _store(self, candidates: list[_Candidate]) -> Imported:
        refused = set()

        def on_refusal(position: int, error: CalliopeError) -> None:
            refused.add(position)
            self._refuse(candidates[position].entry, error, is_required=candidates[position].is_required)

        items = [each.item for each in candidates]
        trained = self.training.train(
            self.principal, items, self.datasource, on_refusal, gone=self._gone, partly_read=self._partly_read
        )
        kinds: dict[str, dict[str, str]] = defaultdict(dict)
        stored = [each for position, each in enumerate(candidates) if position not in refused]
        for each, item_id in zip(stored, trained.ids, strict=True):
            kinds[each.source][item_id] = each.item.kind
        notes = [Notice(code="left_out", message=f"Left out {left}") for left in self._left]
        return Imported(
            ids=trained.ids,
            removed=trained.removed,
            change_id=trained.change_id,
            notes=notes + trained.notes,
            taken=[Taken(source=source, counts=Counter(held.values())) for source, held in kinds.items()],
            left=self._left,
        )

    def _refuse(self, entry: Entry, error: CalliopeError, *, is_required: bool) -> None:
        """Leaves an item that is at fault. Any other error, such as a database that is away, stops everything."""
        if (is_required and not self.skip_invalid) or not isinstance(error, InvalidInput | NotFound | TooLarge):
            place = Left(file=entry.file, part=entry.part, reason=error.message)
            raise CalliopeError(error.code, f"{place} Nothing was stored.", status=error.status)
        self._leave(entry, error.message)

    def _leave(self, entry: Entry, reason: str) -> None:
        self._left.append(Left(file=entry.file, part=entry.part, reason=reason))
