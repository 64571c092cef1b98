"""Picks what the model must know of how the uploads were read: titles and units first, then what could bend a sum."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from calliope.core.notice import FileNote
from calliope.core.text import shorten
from calliope.core.uploads import UploadRecord
from calliope.store.sessions import Upload

LONGEST_NOTE = 300
# The notes whose own lines are shown, and how each line is introduced.
_QUOTED = {"title_rows": "Above the table", "column_notes": "Under the header", "footnotes": "Under the table"}
# Their messages quote the totals, which would pass for results.
_REWORDED = {
    "total_row": "Its total rows are already left out.",
    "balance_row": "Its opening or closing balance is already left out.",
}
# What the columns' types and values show as well, or what changes no result.
_ROUTINE = {
    *("encoding", "separator", "escaped_quotes", "rules", "row_names", "blank_rows", "repeated_header", "renamed"),
    *("trimmed", "accents", "wide_digits", "text_guards", "codes", "dates", "number_format", "decimal_comma"),
    *("two_row_header", "renamed_columns", "empty_sheets", "json_tables", "no_rows", "labels_filled", "rows_skipped"),
}


def notes_by_variable(
    uploads: Sequence[Upload], records: Mapping[str, UploadRecord], room: int
) -> dict[str, list[str]]:
    """Within `room` characters. Every table gets its first sentence before any gets a second."""
    said = []
    for newness, upload in enumerate(reversed(uploads)):
        notes = records[upload.path].notes if upload.path in records else []
        # A note that names no table is about the whole file, or its first table, and is said once.
        is_first = upload == next(each for each in uploads if each.path == upload.path)
        own = [note for note in notes if (note.table == upload.part if note.table and upload.part else is_first)]
        said += [(turn, newness, upload.variable, text) for turn, text in enumerate(_sentences(own))]
    shown, left_out = defaultdict[str, list[str]](list), defaultdict[str, int](int)
    for *_, variable, text in sorted(said):
        if len(text) <= room:
            room -= len(text)
            shown[variable].append(text)
        else:
            left_out[variable] += 1
    for variable, count in left_out.items():
        shown[variable].append(f"{count} more, which load_table() of the file gives in .attrs['notes'].")
    return dict(shown)


def _sentences(notes: Sequence[FileNote]) -> list[str]:
    """A survey's hundred questions come after the first few lines of every other note."""
    ranked = []
    for note in (note for note in notes if note.code not in _ROUTINE):
        if place := _QUOTED.get(note.code):
            ranked += [(number // 4, 0, f"{place}: {line!r}") for number, line in enumerate(note.lines)]
        else:
            ranked.append((0, 1, _REWORDED.get(note.code, note.message)))
    return [shorten(text, LONGEST_NOTE) for *_, text in sorted(ranked, key=lambda each: each[:2])]
