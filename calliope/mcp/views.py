"""What the assistant is shown. Its context is small, so all of it is bounded, and says when it was cut."""

import json
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from calliope.client import Result
from calliope.core.table import Table

LONGEST_VALUE = 2_000
LONGEST_TEXT = 8_000
LONGEST_LIST = 40_000  # characters of rows in one reply, or of any other list
MOST_TABLES = 3
READING_ROWS = 10

T = TypeVar("T")


def as_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def clipped(text: str, limit: int = LONGEST_TEXT) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… (cut: {len(text):,} characters in all)"


def list_view(name: str, items: Sequence[object], advice: str = "", room: int = LONGEST_LIST) -> dict[str, Any]:
    shown = _fitting(items, room)
    note = f"Only the first {len(shown):,} of {len(items):,} {name} are shown. {advice}".strip()
    return {name: shown} | ({f"{name}_cut": note} if len(shown) < len(items) else {})


def table_view(table: Table, max_rows: int, characters: int = LONGEST_LIST) -> dict[str, Any]:
    rows = _fitting((list(map(_value, row)) for row in table.rows[:max_rows]), characters)
    view = list_view("columns", [column.model_dump() for column in table.columns])
    view |= {"rows": rows, "row_count": table.row_count}
    if table.truncated or len(rows) < len(table.rows):
        total = "more" if table.row_count is None else f"{table.row_count:,}"
        view["rows_cut"] = f"Only the first {len(rows):,} of {total} rows are shown. Aggregate or filter in the query."
    return view


def run_view(run: Result, page: str, max_rows: int) -> dict[str, Any]:
    tables = run.tables[-MOST_TABLES:]
    texts = {"answer": run.answer, "sql": run.sql, "code": run.code, "stdout": run.stdout}
    view = _about(run, page) | {"outcome": run.outcome} | {name: clipped(text) for name, text in texts.items() if text}
    view["tables"] = [table_view(table, max_rows, LONGEST_LIST // len(tables)) for table in tables]
    if len(tables) < len(run.tables):
        view["tables_cut"] = f"Only the last {len(tables)} of {len(run.tables)} tables are shown."
    view |= list_view("warnings", [clipped(warning.message, LONGEST_VALUE) for warning in run.warnings])
    view |= list_view("assumptions", [clipped(sentence, LONGEST_VALUE) for sentence in run.assumptions])
    if others := [dict(reading, index=index) for index, reading in run.other_readings.items()]:
        view |= _readings_view(others)
    if run.files or run.charts:
        view |= list_view("files", [file.path for file in run.files])
        view |= {"charts": len(run.charts), "note": "The user can open the files and charts at `page`."}
    if run.status == "needs_approval":
        view["note"] = (
            f"This waits for the user's approval, which you cannot give. Ask them to decide at {page} "
            "and then call get_result. Another question in this session would cancel it."
        )
    if run.error:
        view["error"] = {"code": run.error.code, "message": clipped(run.error.message)}
    return view


def checks_view(checked: dict[str, Any], other_readings: list[dict[str, Any]]) -> dict[str, Any]:
    """What the checks said of the assistant's own query. It is empty if they had no doubt."""
    view = {"sql": clipped(checked["sql"])} if checked["changed"] else {}
    said = {"assumptions": checked["assumptions"], "warnings": [each["message"] for each in checked["warnings"]]}
    for name in filter(said.get, said):
        view |= list_view(name, [clipped(sentence, LONGEST_VALUE) for sentence in said[name]])
    return view | (_readings_view(other_readings) if other_readings else {})


def private_run_view(run: Result, page: str) -> dict[str, Any]:
    """The answer, a warning, an error and even the number of rows can each tell of a value."""
    note = "A datasource is private, so the result or error is withheld from you. The user can read it at `page`."
    return _about(run, page) | {"sql": run.sql and clipped(run.sql), "note": note}


def _readings_view(readings: list[dict[str, Any]]) -> dict[str, Any]:
    shown = [
        ({"index": each["index"]} if "index" in each else {})
        | {"description": clipped(each["description"], LONGEST_VALUE), "sql": clipped(each["sql"])}
        | table_view(each["table"], READING_ROWS, LONGEST_TEXT)
        for each in readings
    ]
    return list_view("other_readings", shown)


def _about(run: Result, page: str) -> dict[str, Any]:
    return {
        "status": run.status,
        "run_id": run.run_id,
        "session_id": run.session_id,
        "datasource": run.datasource,
        "page": page,
    }


def _value(value: object) -> object:
    text = value if isinstance(value, str) else as_json(value)
    return value if len(text) <= LONGEST_VALUE else clipped(text, LONGEST_VALUE)


def _fitting(items: Iterable[T], characters: int) -> list[T]:
    kept = []
    for item in items:
        if (characters := characters - len(as_json(item))) < 0:
            break
        kept.append(item)
    return kept
