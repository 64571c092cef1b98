"""Makes a document's parts from runs and cards."""

import base64
from collections.abc import Callable, Mapping
from typing import Any, BinaryIO

from calliope.core.boards import Card, Value
from calliope.core.errors import Gone
from calliope.core.runs import Run
from calliope.core.table import Table
from calliope.exports.document import Image, Note, Part, in_utc

IMAGE_TYPES = ("image/png", "image/jpeg")
MOST_IMAGE_BYTES = 5_000_000


def part_of_card(card: Card, values: Mapping[str, Value]) -> Part:
    """`values` are the viewer's, of the board's parameters."""
    part = Part(card.title, card.refreshed_at, sql=card.sql, code=card.code, size=card.size)
    part.tables = [card.table] if card.table else []
    part.output = None if _is_only_the_table(card) else card.stdout.rstrip() or None
    part.figures = [chart["figure"] for chart in (*card.other_charts, card.chart) if chart]
    part.images = [Image(card.title, data_url) for data_url in card.pictures]
    if card.error:
        age = card.refreshed_at and f"The refresh failed. This result is from {in_utc(card.refreshed_at)} UTC."
        part.notes.append(Note(f"{age or 'This card has no result.'} {card.error.message}", "error"))
    ignored = [each for each in card.parameters if not each.applies and values.get(each.name) is not None]
    part.notes += [Note(f"{each.name} does not narrow this card. {each.note}", "warning") for each in ignored]
    part.notes += [Note(warning.message, "warning") for warning in card.warnings]
    part.notes += map(Note, card.notes)
    return part


def _is_only_the_table(card: Card) -> bool:
    """Whether the cells printed a DataFrame and no more: its header, any index's name, and each of its rows."""
    if not card.table or card.table.sql:
        return False
    (header, *lines), columns = card.stdout.rstrip().split("\n"), card.table.columns
    rows = [line for at, line in enumerate(lines) if at > 0 or line.strip() != columns[0].name]
    return header.rstrip().endswith(columns[-1].name) and len(rows) == card.table.row_count


def add_tables(part: Part, tables: list[Table]) -> None:
    """With the charts that were drawn of them afterwards."""
    part.tables = tables
    for chart in (table.chart for table in tables if table.chart):
        part.figures.append(chart["figure"])
        part.notes += [Note(warning["message"], "warning") for warning in chart["warnings"]]


def fill_from_run(part: Part, run: Run, open_file: Callable[[str], BinaryIO]) -> None:
    part.run_id, part.at, part.sql, part.code = run.run_id, run.created_at, run.sql, run.code or part.code
    part.figures = [chart["figure"] for chart in run.charts]
    add_tables(part, run.tables)
    part.output = run.stdout.rstrip() or None
    if run.answer != run.stdout:
        part.text, part.text_html = run.answer, run.answer_html
    if run.error:
        part.notes.append(Note(run.error.message, "error"))
    elif run.status != "completed":
        part.notes.append(Note("It was stopped." if run.status == "cancelled" else "It had not finished.", "warning"))
    part.notes += [Note(f"Assumed: {sentence}") for sentence in run.assumptions]
    part.notes += [Note(f"Another reading: {each.description}") for each in run.other_readings.values()]
    part.notes += [Note(warning.message, "warning") for warning in run.warnings]
    _add_files(part, run.files, open_file)


def _add_files(part: Part, files: list[dict[str, Any]], open_file: Callable[[str], BinaryIO]) -> None:
    """Takes in the pictures, and names the files that are left out."""
    left_out = []
    for place, file in enumerate(files):
        if content := _picture(file, open_file):
            data_url = f"data:{file['media_type']};base64,{base64.b64encode(content).decode()}"
            part.images.append(Image(file["path"], data_url, place))
        else:
            left_out.append(file["path"])
    if left_out:
        part.notes.append(Note(f"Files that are not included: {', '.join(left_out)}"))


def _picture(file: dict[str, Any], open_file: Callable[[str], BinaryIO]) -> bytes | None:
    if file["media_type"] not in IMAGE_TYPES:
        return None
    try:
        with open_file(file["path"]) as opened:
            content = opened.read(MOST_IMAGE_BYTES + 1)
    except Gone:
        return None
    return content if len(content) <= MOST_IMAGE_BYTES else None
