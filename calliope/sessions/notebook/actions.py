"""Reads, out of a run's events, the queries and cells that it ran, each with what it gave."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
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
    started_at: datetime | None = None
    datasource: str | None = None  # of its queries that name none
    stdout: str = ""
    error: str | None = None
    finished: bool = False
    charts: list[dict[str, Any]] = field(default_factory=list)
    files: list[dict[str, Any]] = field(default_factory=list)
    downloads: dict[str, str] = field(default_factory=dict)
    download_digests: dict[str, str | None] = field(default_factory=dict)  # of each path, as it came
    queries: list[tuple[str, str]] = field(default_factory=list)  # each as it was written, with its table's id
    corrected: list[dict[str, Any]] = field(default_factory=list)  # the calls whose query a check changed
    tools: list[str] = field(default_factory=list)  # the deployer's, that it called


def actions_of(events: Iterable[ArchivedEvent]) -> list[Queried | Ran]:
    actions: list[Queried | Ran] = []
    # By step, since agents may work at the same time.
    running: dict[str, Ran] = {}
    written: dict[str, str] = {}
    for event in events:
        data = event.data
        cell = running.get(step := data.get("step_id", ""))
        match event.type:
            case "cell":
                handed = {each["variable"]: each["table_id"] for each in data.get("results", ())}
                started = datetime.fromisoformat(data["started_at"]) if data.get("started_at") else None
                running[step] = Ran(data["code"], handed, started, data.get("datasource"))
                actions.append(running[step])
            case "query":
                written[step] = data["code"]
            case "table" if cell:
                cell.queries.append((written.get(step, ""), data["id"]))
            case "table":
                actions.append(Queried(data["id"]))
            case "corrected" if cell:
                cell.corrected.append(data)
            case "chart" if cell:
                cell.charts.append(data)
            case "chart":
                for action in actions:
                    if isinstance(action, Queried) and action.table_id == data.get("table_id"):
                        action.charts.append(data)
            case "call" if cell:
                cell.tools.append(data["tool"])
            case "stdout" if cell:
                cell.stdout += data["text"]
            case "file" if cell:
                cell.files.append(data)
            case "download" if cell:
                cell.downloads[data["url"]] = data["path"]
                cell.download_digests[data["path"]] = data.get("sha256")
            case "step_failed" if cell:
                cell.error = data["error"]["message"]
            case "cell_ended" if cell:
                running.pop(step).finished = True
    return actions
