"""Reads one file, or several of a kind, as a single table."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from calliope.core.errors import CalliopeError, InvalidInput
from calliope.core.notice import FileNote
from calliope.ingest.columns import as_written, type_together
from calliope.ingest.dates import in_one_zone
from calliope.ingest.formats import Found, check_named_columns, find_tables
from calliope.ingest.grid import Grid
from calliope.ingest.headers import unique_names
from calliope.ingest.reading import NamedTable, Reading, ReadOptions, listed

EVERY_SHEET = "*"
SOURCE = "source"
COVER_ROWS = 20


@dataclass
class _Part:
    label: str
    found: Found
    columns: dict[str, pa.ChunkedArray]

    @property
    def units(self) -> dict[str, str]:
        return self.found.units if isinstance(self.found, Grid) else {}


def read_stacked(files: Iterable[tuple[Path, str]], options: ReadOptions, *, with_source: bool) -> Reading:
    """`files` gives each path with its owner's name for it. Rows from several tables always get a source column."""
    reading, parts = Reading(), list[_Part]()
    for path, name in files:
        own = _parts_of(path, name, options.within(name) if with_source else options, reading)
        for part in own:
            if with_source and isinstance(part.found, Grid):
                part.found.confine_rows_to(name)
        parts += own
    if not parts:
        raise InvalidInput("not_a_table", " ".join(note.message for note in reading.notes[:5]))
    grids = [part.found for part in parts if isinstance(part.found, Grid)]
    typed = iter(type_together(grids, options))
    for part in parts:
        table = next(typed) if isinstance(part.found, Grid) else part.found.data
        part.columns = dict(zip(table.column_names, table.columns, strict=True))
    check_named_columns(options, [name for part in parts for name in part.columns])
    _tell_notes(parts, reading)
    reading.tables.append(NamedTable(None, _stack(parts, reading, with_source=with_source or len(parts) > 1)))
    return reading


def _parts_of(path: Path, name: str, options: ReadOptions, reading: Reading) -> list[_Part]:
    every_sheet, own = options.sheet == EVERY_SHEET, Reading()
    try:
        found = find_tables(
            path, name, options.model_copy(update={"sheet": None}) if every_sheet else options, own, whole=True
        )
    except CalliopeError as error:
        raise type(error)(error.code, f"{name}: {error.message}") from None
    if not found:
        own.note("not_a_table", "It was not read as a table. If it is one, set `separator`.")
    reading.pass_on(own.notes, f"{name}: ")
    by_member = defaultdict[str | None, list[Found]](list)
    for table in found:
        if not (isinstance(table, Grid) and table.is_further):
            by_member[table.member].append(table)
    parts = []
    for member, sheets in by_member.items():
        label = f"{name}/{member}" if member else name
        if every_sheet or len(sheets) == 1:
            parts += [_Part(f"{label} {each.name}" if len(sheets) > 1 else label, each, {}) for each in sheets]
            continue
        first = min(sheets, key=lambda sheet: (isinstance(sheet, Grid) and sheet.is_hidden, _is_cover(sheet)))
        others = listed((sheet.name for sheet in sheets if sheet is not first), 30)
        advice = f'Set `sheet` to one of them, or to "{EVERY_SHEET}" to stack all.'
        reading.note("other_sheets", f"{label}: Only {first.name!r} was read, and not {others}. {advice}")
        parts.append(_Part(label, first, {}))
    return parts


def _is_cover(sheet: Found) -> bool:
    """A few lines of words, such as a "Read me" before the data."""
    if not isinstance(sheet, Grid) or sheet.cells.num_columns > 1 or sheet.cells.num_rows > COVER_ROWS:
        return False
    lines = [*sheet.cells.column_names, *(cell for (cell,) in sheet.rows(0, COVER_ROWS))]
    return sum(len(line.split()) > 2 for line in lines) >= len(lines) / 2


def _tell_notes(parts: Sequence[_Part], reading: Reading) -> None:
    """What holds for several files is said once."""
    told: dict[str, tuple[FileNote, list[str]]] = {}
    for part in parts:
        for note in part.found.notes if isinstance(part.found, Grid) else ():
            told.setdefault(note.message, (note, []))[1].append(part.label)
    for note, files in told.values():
        reading.pass_on([note], "" if len(files) == len(parts) else f"{listed(files)}: ")


def _stack(parts: Sequence[_Part], reading: Reading, *, with_source: bool) -> pa.Table:
    spellings = _match_names(parts, reading)
    sizes = [len(next(iter(part.columns.values()), [])) for part in parts]
    stacked = {}
    for name, by_part in spellings.items():
        if lacking := [part.label for index, part in enumerate(parts) if index not in by_part]:
            reading.note("differing_columns", f"The column {name!r} is not in {listed(lacking)}, so it is empty there.")
        pieces = {index: parts[index].columns[spelt] for index, spelt in by_part.items()}
        pieces = dict(zip(pieces, in_one_zone(list(pieces.values())), strict=True))
        units = {parts[index].units.get(spelt) for index, spelt in by_part.items()} - {None}
        if len(units) > 1 or (kind := _common_type(list(pieces.values()))) is None:
            kind, pieces = pa.string(), {index: _as_text(parts[index], spelt) for index, spelt in by_part.items()}
            reading.note("differing_types", f"The column {name!r} is kept as text: its type or unit differs by file.")
        chunks: list[pa.Array] = []
        for index, size in enumerate(sizes):
            is_empty = index not in pieces or pieces[index].null_count == size
            chunks += [pa.nulls(size, kind)] if is_empty else pieces[index].cast(kind).chunks
        stacked[name] = pa.chunked_array(chunks, kind)
    if with_source:
        labels = [pa.repeat(part.label, size) for part, size in zip(parts, sizes, strict=True)]
        stacked[unique_names([*stacked, SOURCE])[-1]] = pa.chunked_array(labels, pa.string())
    return pa.table(stacked)


def _match_names(parts: Sequence[_Part], reading: Reading) -> dict[str, dict[int, str]]:
    """For each column, how each part spells it. Case, spaces and underscores do not tell two files' columns apart."""

    def key(name: str) -> str:
        return "".join(name.casefold().replace("_", " ").split())

    spellings: dict[str, dict[int, str]] = {}
    first_spelling: dict[str, str] = {}
    for index, part in enumerate(parts):
        for spelt in part.columns:
            name = first_spelling.setdefault(key(spelt), spelt)
            if spelt in spellings or name in part.columns or index in spellings.get(name, ()):
                name = spelt
            if name != spelt and spelt not in spellings[name].values():
                reading.note("respelt_columns", f"The column {spelt!r} of {part.label} was taken for {name!r}.")
            spellings.setdefault(name, {})[index] = spelt
    return spellings


def _common_type(pieces: list[pa.ChunkedArray]) -> pa.DataType | None:
    """One that holds every value exactly."""
    filled = [piece for piece in pieces if piece.null_count < len(piece)] or pieces[:1]
    kinds = [piece.type for piece in filled]
    if any(map(pa.types.is_timestamp, kinds)):
        kinds = [pa.timestamp("s") if pa.types.is_date(kind) else kind for kind in kinds]
    try:
        kind = pa.unify_schemas([pa.schema([("x", kind)]) for kind in kinds], promote_options="permissive")[0].type
        for piece in filled:
            piece.cast(kind)
    except pa.ArrowException:
        return None
    return kind


def _as_text(part: _Part, name: str) -> pa.ChunkedArray:
    if isinstance(part.found, Grid):
        return as_written(part.found.cells[name])
    values = part.columns[name].to_pylist()
    return pa.chunked_array([[None if value is None else str(value) for value in values]], pa.string())
