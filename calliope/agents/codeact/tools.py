"""The tools that a cell calls on the server. `sandbox/guest/tools.py` has the functions that the cell sees."""

import inspect
import json
import re
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pandas as pd
from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationError

from calliope.core.cancel import CancelToken
from calliope.core.errors import Forbidden, InvalidInput
from calliope.core.logs import audit
from calliope.core.settings import Settings
from calliope.core.text import shorten
from calliope.ingest import ReadOptions
from calliope.runs.calls import authorize, perform
from calliope.runs.context import Context
from calliope.runs.kinds import Tool
from calliope.runs.results import as_arrow, as_json
from calliope.sandbox.calls import Work, refuse_every_call
from calliope.sandbox.guest.tools import NAMES, Tools
from calliope.tools.download import download
from calliope.tools.loading import load_table
from calliope.tools.search import search

_URL = re.compile(r"https?://[^\s<>\"`]+")
_AFTER_A_URL = ".,;:!?')]}"

SUMMARY_CHARACTERS = 300
_PYTHON_TYPES = {
    "string": "str",
    "integer": "int",
    "number": "float",
    "boolean": "bool",
    "array": "list",
    "object": "dict",
}

_Value = str | int | float | bool | None


class _Call(BaseModel):
    model_config = ConfigDict(extra="forbid")

    def run(self, context: Context, cancel: CancelToken) -> JsonValue:
        raise NotImplementedError


class _LoadTable(_Call):
    paths: list[str] = Field(min_length=1, max_length=10_000)
    stack: bool
    options: ReadOptions

    def run(self, context: Context, cancel: CancelToken) -> JsonValue:
        workspace, settings = context.session.workspace, context.resources.settings
        reading = load_table(
            self.paths, self.options, stack=self.stack, workspace=workspace, settings=settings, cancel=cancel
        )
        cancel.raise_if_cancelled()
        file = context.session.lend(reading.tables[0].data)
        return {"file": file.name, "notes": [note.model_dump() for note in reading.notes]}


class _Query(_Call):
    sql: str
    datasource: str | None
    params: dict[str, _Value | list[_Value]] | None

    def run(self, context: Context, cancel: CancelToken) -> JsonValue:
        executed = replace(context, cancel=cancel).execute_for_agent(self.sql, self.datasource, self.params)
        return context.session.lend_result(executed.table_id).name


class _Download(_Call):
    url: str = Field(max_length=8000)

    def run(self, context: Context, cancel: CancelToken) -> JsonValue:
        workspace = context.session.workspace
        with tempfile.TemporaryFile(dir=workspace.root) as body:
            name = download(self.url, body, context.resources.settings, cancel)
            body.seek(0)
            path = workspace.save(name, body).path
        context.report.download(self.url, path)
        return path


class _Search(_Call):
    query: str = Field(min_length=1, max_length=500)
    max_results: int = Field(ge=1, le=50)

    def run(self, context: Context, cancel: CancelToken) -> JsonValue:
        return [dict(found) for found in search(self.query, self.max_results, context.resources.settings)]


_LOCAL: dict[str, type[_Call]] = {"load_table": _LoadTable, "query": _Query}
_NETWORKED: dict[str, type[_Call]] = {"download_dataset": _Download, "search": _Search}


@dataclass(frozen=True)
class CellTools:
    context: Context
    typed: Iterable[str]  # what the user wrote in this conversation

    @property
    def signatures(self) -> dict[str, list[str]]:
        """The registered tools, each with the names of its parameters."""
        return {name: list(tool.parameters.get("properties", ())) for name, tool in _registered(self.context).items()}

    def admit(self, tool: str, arguments: dict[str, Any]) -> Work:
        if (kind := (_LOCAL | _NETWORKED).get(tool)) is None:
            return self._admit_registered(tool, arguments)
        try:
            call = kind.model_validate(arguments)
        except ValidationError as error:
            raise InvalidInput("invalid_arguments", _explain(tool, error)) from None
        if tool in _NETWORKED:
            self._allow_network(tool, call)
        if tool != "query":  # which is recorded as SQL
            audit("tool", self.context.principal.user, tool=tool, arguments=arguments)
        return partial(call.run, self.context)

    def _admit_registered(self, name: str, arguments: dict[str, Any]) -> Work:
        if (tool := _registered(self.context).get(name)) is None:
            return refuse_every_call(name, arguments)
        context, checked = replace(self.context, in_cell=True), tool.check(arguments)
        authorize(context, tool, checked)

        def work(cancel: CancelToken) -> JsonValue:
            value = perform(replace(context, cancel=cancel), tool, checked)
            if isinstance(value, pd.DataFrame | pd.Series):
                return {"file": context.session.lend(as_arrow(value)).name}
            return {"value": json.loads(as_json(value))}

        return work

    def _allow_network(self, tool: str, call: _Call) -> None:
        settings = self.context.resources.settings
        if not has_network(settings):
            setting = "OFFLINE=true" if settings.offline else "NETWORK_TOOLS=off"
            raise Forbidden("network_off", f"{tool} is switched off by {setting}. The user can upload the data.")
        if settings.network_tools == "allow" or (isinstance(call, _Download) and self._was_typed(call.url)):
            return
        if not (decision := self.context.approve_call(tool, call.model_dump())).approved:
            raise Forbidden("tool_refused", f"{tool} was not approved. {decision.reason or ''}".strip())

    def _was_typed(self, url: str) -> bool:
        """The whole of it: with anything added, a URL could carry data out."""
        typed = (found for text in self.typed for found in _URL.findall(text))
        return any(found.startswith(url) and not found[len(url) :].strip(_AFTER_A_URL) for found in typed)


def describe_tools(context: Context) -> list[str]:
    """One line for each tool that can work here."""
    settings, has_database = context.resources.settings, bool(context.resources.datasources)
    absent = ([] if has_database else ["query"]) + ([] if has_network(settings) else list(_NETWORKED))
    lines = []
    for name in (name for name in NAMES if name not in absent):
        function = getattr(Tools, name)
        _, *parameters = inspect.signature(function).parameters.values()
        signature = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
        lines.append(f"{name}{signature}: {summary}".removesuffix(": "))
    return lines + list(map(_describe, _registered(context).values()))


def _registered(context: Context) -> dict[str, Tool]:
    """Less `query` and `search`, of which a cell has its own."""
    tools = context.resources.tools()
    return {name.replace("-", "_"): tool for name, tool in tools.items() if name not in NAMES}


def _describe(tool: Tool) -> str:
    parameters = []
    for name, schema in tool.parameters.get("properties", {}).items():
        described = schema if isinstance(schema, dict) else {}
        kind = " | ".join(map(repr, described.get("enum", ()))) or _PYTHON_TYPES.get(str(described.get("type")))
        default = "" if name in tool.parameters.get("required", ()) else f" = {described.get('default')!r}"
        parameters.append(f"{name}: {kind}{default}" if kind else f"{name}{default}")
    summary = " ".join(tool.description.partition("\n\n")[0].split())
    return f"{tool.name.replace('-', '_')}({', '.join(parameters)}): {shorten(summary, SUMMARY_CHARACTERS)}"


def has_network(settings: Settings) -> bool:
    return settings.network_tools != "off" and not settings.offline


def _explain(tool: str, error: ValidationError) -> str:
    first = error.errors()[0]
    if first["type"] == "extra_forbidden" and first["loc"][0] == "options":
        return f"{tool} has no option {first['loc'][-1]!r}. Its options are: {', '.join(ReadOptions.model_fields)}."
    return f"{tool}: {'.'.join(map(str, first['loc'][:2]))}: {first['msg']}."
