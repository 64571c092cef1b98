"""Hands each file to its reader."""

from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from calliope.core import training_paths
from calliope.core.errors import InvalidInput, NotFound, TooLarge
from calliope.core.text_files import read_text
from calliope.ingest.formats import read_cells
from calliope.ingest.objects import field_name
from calliope.knowledge.importers.dbt.folders import read_dbt
from calliope.knowledge.importers.dictionary import Sheet, read_sheet
from calliope.knowledge.importers.findings import Findings, refusal, tidied
from calliope.knowledge.importers.headers import MOST_TITLE_ROWS, find_header, header_by_cells
from calliope.knowledge.importers.items import CONTENT_COLUMNS, read_items
from calliope.knowledge.importers.names import TableFinder
from calliope.knowledge.importers.prose import read_prose
from calliope.knowledge.importers.queries import read_queries
from calliope.sql.scopes import Schema

MOST_FILE_MB = 50  # A larger file holds data, and would take the server's memory. dbt's own files may be larger.


def read_files(files: dict[str, Path | None], schema: Callable[[], Schema]) -> Iterator[Findings]:
    """Reads a folder's files, given by their names within it. One that cannot be read is left, with the reason."""
    projects, rest = read_dbt({name: path for name, path in files.items() if path}, schema)
    yield from projects
    for name, path in files.items():
        if path is None or name in rest:
            found = Findings(name)
            try:
                _read(path, schema, found)
            except (InvalidInput, NotFound, TooLarge) as error:
                found = Findings(name, is_whole=False)
                found.leave(error.message.replace(path.name, "It") if path else error.message)
            if not (found.entries or found.left):
                found.leave("It holds nothing to train on.")
            yield found


def _read(path: Path | None, schema: Callable[[], Schema], found: Findings) -> None:
    if path is None:
        raise refusal("train reads SQL, Markdown, text, JSON, CSV, Excel and dbt's YAML, and this is none of them.")
    if path.stat().st_size > MOST_FILE_MB << 20:
        raise refusal(f"It is larger than {MOST_FILE_MB} MB. Split it.")
    if path.suffix in training_paths.SQL:
        read_queries(read_text(path), found)
    elif path.suffix in training_paths.PROSE:
        read_prose(read_text(path), schema, found)
    elif path.suffix in training_paths.TABLES:
        _read_table(path, schema, found)
    elif path.suffix in training_paths.YAML:
        raise refusal("It is not dbt's: it lists no models, sources or metrics.")
    else:
        read_items(path, found)


def _read_table(path: Path, schema: Callable[[], Schema], found: Findings) -> None:
    """Reads a dictionary, or else a table of items."""
    grids = read_cells(path)
    tops = [[[*map(tidied, cells)] for cells in grid.rows(0, MOST_TITLE_ROWS)] for grid in grids]
    headers = [find_header(top) for top in tops]
    words = {field_name(cell) for top in tops for row in top for cell in row}
    if {"question", "sql"} <= words or (not any(headers) and words.intersection(CONTENT_COLUMNS)):
        return read_items(path, found)
    if not any(headers):
        headers = [header_by_cells(top, TableFinder(schema())) for top in tops]
    if not any(headers):
        raise refusal(
            "Its header must name the columns of a dictionary, such as table, column and description; "
            "of a glossary, term and definition; or of items, such as question and sql."
        )
    for grid, header in zip(grids, headers, strict=True):
        place = f"sheet {grid.name!r}, " if len(grids) > 1 else ""
        if header is None:
            found.leave("It has no header of a dictionary or a glossary.", f"sheet {grid.name!r}")
            continue
        rows = [
            (f"{place}row {n}", [*map(tidied, cells)]) for n, cells in enumerate(grid.rows(0, grid.cells.num_rows), 1)
        ]
        name = grid.name or PurePosixPath(found.name).stem
        read_sheet(Sheet(name, rows, is_alone=len(grids) == 1), header, schema, found)
    return None
