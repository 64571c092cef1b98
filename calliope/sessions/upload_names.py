"""Names the variable that each of an upload's tables becomes."""

import builtins
import itertools
import keyword
import re
import unicodedata
from collections.abc import Collection
from pathlib import PurePosixPath

from calliope.ingest import NamedTable, Reading
from calliope.ingest.archives import without_gz
from calliope.sandbox.guest import tools
from calliope.sandbox.ledger import Ledger
from calliope.sessions.open_session import SQL_RESULT, OpenSession

_RESERVED = {"pd", "np", "plt", "px", "sns", "fig", *tools.NAMES, SQL_RESULT, *keyword.kwlist, *dir(builtins)}
LONGEST_VARIABLE = 40


def variables_for(session: OpenSession, path: str, reading: Reading, *, over_cells: bool, keep: bool) -> list[str]:
    """`over_cells` lets a table take the name of a cell's variable. With `keep`, one that has a name keeps it."""
    uploads = session.sessions.uploads(session.session_id)
    own = {upload.part or "": upload.variable for upload in uploads if upload.path == path}
    taken = {upload.variable for upload in uploads if upload.path != path}
    if not over_cells:  # The kernel may be in another process, where only the ledger can tell what it holds.
        taken.update(Ledger.of(session.workspace).variables.keys() - set(own.values()))
    # A sheet has no `part` while it is read alone.
    keys = (table.label if table.label in own else part_of(table, reading) or "" for table in reading.tables)
    kept = [own.pop(key, None) if keep else None for key in keys]
    taken.update(filter(None, kept))
    variables = []
    for table, earlier in zip(reading.tables, kept, strict=True):
        variables.append(earlier or variable_name(_label(path, table, reading), taken))
        taken.add(variables[-1])
    return variables


def part_of(table: NamedTable, reading: Reading) -> str | None:
    """Tells a table from the others of its file, if there are any."""
    return table.label if len(reading.tables) > 1 else None


def _label(path: str, table: NamedTable, reading: Reading) -> str:
    stem = PurePosixPath(without_gz(table.member or path)).stem
    has_siblings = sum(other.member == table.member for other in reading.tables) > 1
    return " ".join(filter(None, (stem, table.name if has_siblings else None, PurePosixPath(path).parent.name)))


def variable_name(label: str, taken: Collection[str]) -> str:
    # Python itself reads identifiers in NFKC form.
    letters = (
        letter if f"a{letter}".isidentifier() else "_" for letter in unicodedata.normalize("NFKC", label.lower())
    )
    stem = re.sub(r"_+", "_", "".join(letters))[:LONGEST_VARIABLE].strip("_") or "data"
    if not stem.isidentifier() or stem in _RESERVED:
        stem = f"data_{stem}"
    candidates = itertools.chain([stem], (f"{stem}_{copy}" for copy in itertools.count(2)))
    return next(name for name in candidates if name not in taken)
