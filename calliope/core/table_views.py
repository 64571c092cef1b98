"""A table's first rows, for a terminal or a notebook. Names and values stay text."""

import html
import json
from collections.abc import Iterable

from calliope.core.table import Table

SHOWN_ROWS = 20
SHOWN_CHARACTERS = 200


def table_as_text(table: Table) -> str:
    rows = _shown(table)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    return "\n".join([*lines, f"({note})"] if (note := _what_is_shown(table)) else lines)


def row_as_text(cells: Iterable[object]) -> str:
    return " | ".join(map(_cell, cells))


def table_as_html(table: Table) -> str:
    def line(tag: str, cells: list[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in cells)}</tr>"

    header, *rows = _shown(table)
    body = "".join(line("td", row) for row in rows)
    note = f"<p><small>{note.capitalize()}</small></p>" if (note := _what_is_shown(table)) else ""
    return without_mathjax(f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>{note}")


def without_mathjax(markup: str) -> str:
    """Jupyter would set the text between two dollar signs as mathematics. Front ends differ in the class."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'


def _shown(table: Table) -> list[list[str]]:
    return [
        [_cell(value) for value in row] for row in ([each.name for each in table.columns], *table.rows[:SHOWN_ROWS])
    ]


def _cell(value: object) -> str:
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
    text = "NULL" if value is None else " ".join(text.split())
    return text[:SHOWN_CHARACTERS] + "…" * (len(text) > SHOWN_CHARACTERS)


def _what_is_shown(table: Table) -> str | None:
    if len(table.rows) <= SHOWN_ROWS and not table.truncated:
        return None
    total = "many" if table.row_count is None else f"{table.row_count:,}"
    return f"the first {min(len(table.rows), SHOWN_ROWS)} of {total} rows"
