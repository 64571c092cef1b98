"""Reads, out of a run's events, the queries and cells that it ran, each with what it gave."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from calliope.store.archive import ArchivedEvent


@dataclass
class Queried:
    table_id: str
    charts: list[dict[str, Any]] = field(default_factory=list)


@dataclass
class Ran:
    code: str
    results: dict[str, str]  # the query results that it was handed: a table's id for each variable
    stdout: str = ""
    error: str | None = None
    finished: bool = False
    charts: list[dict[str, Any]] = field(default_factory=list)
    files: list[dict[str, Any]] = field(default_factory=list)
    downloads: dict[str, str] = field(default_factory=dict)
    queries: list[tuple[str, str]] = field(default_factory=list)  # each as it was written, with its table's id

    def part_that_ran(self) -> str:
        """Of a cell that raised: the statements before the one at fault, since later cells may build on them."""
        if not (place := re.search(r"^  Line (\d+)$", self.error or "", re.MULTILINE)):
            return ""
        try:
            done = [node for node in ast.parse(self.code).body if (node.end_lineno or 0) < int(place[1])]
        except (SyntaxError, ValueError):
            return ""
        if all(ast.unparse(node).startswith("print(") for node in done):
            return ""
        return "\n".join(self.code.split("\n")[: done[-1].end_lineno])


def actions_of(events: Iterable[ArchivedEvent]) -> list[Queried | Ran]:
    actions: list[Queried | Ran] = []
    cell: Ran | None = None  # the one that is running
    written = ""
    for event in events:
        data = event.data
        match event.type:
            case "cell":
                handed = {each["variable"]: each["table_id"] for each in data.get("results", ())}
                actions.append(cell := Ran(data["code"], handed))
            case "query":
                written = data["code"]
            case "table" if cell:
                cell.queries.append((written, data["id"]))
            case "table":
                actions.append(Queried(data["id"]))
            case "chart" if actions:
                actions[-1].charts.append(data)
            case "stdout" if cell:
                cell.stdout += data["text"]
            case "file" if cell:
                cell.files.append(data)
            case "download" if cell:
                cell.downloads[data["url"]] = data["path"]
            case "step_failed" if cell:
                cell.error = data["error"]["message"]
            case "cell_ended" if cell:
                cell.finished, cell = True, None
    return actions
