"""Makes a Tool of a function, an object's methods, a LangChain tool or a tool on an MCP server."""

import asyncio
import inspect
import typing
from collections.abc import Callable
from functools import partial
from typing import Any

from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from langchain_core.utils.json_schema import dereference_refs
from langgraph.prebuilt import ToolNode
from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError
from pydantic_core import to_jsonable_python

from calliope.core.errors import CalliopeError, InvalidInput, StartupError
from calliope.core.ids import new_id
from calliope.runs.context import Context
from calliope.runs.kinds import Arguments, Tool
from calliope.runs.output import violation
from calliope.tools.mcp import RemoteTool


def tools_of(source: Any) -> list[Tool]:
    if isinstance(source, BaseTool):
        return [_of_langchain(source)]
    if inspect.isroutine(getattr(source, "__wrapped__", source)):
        return [of_function(source)]
    if inspect.isclass(source):
        raise StartupError(f"A tool's class must be made first: pass {source.__name__}(), with the brackets")
    methods = [name for name, _ in inspect.getmembers(type(source), inspect.isfunction) if not name.startswith("_")]
    if not methods or hasattr(source, "invoke"):
        raise StartupError(
            f"A {type(source).__name__} is no tool. Pass a function, an object with public methods, or a LangChain "
            "tool. To use an agent as a tool, register it and give its name"
        )
    return [of_function(getattr(source, name)) for name in methods]


def of_function(function: Callable[..., Any]) -> Tool:
    """Makes a tool of a typed function. A parameter annotated `Context` is filled in, and hidden from the model."""
    name = function.__name__
    try:
        hints = typing.get_type_hints(function, include_extras=True)
        injected = [each for each, hint in hints.items() if hint is Context]
        adapter = _arguments_adapter(function, hints, injected)
        # Not every provider follows a $ref.
        parameters = dereference_refs(adapter.json_schema())
    except (NameError, PydanticUserError) as error:
        cause = str(error).partition("\n")[0].partition(". Set")[0]
        raise StartupError(f"The tool {name!r} needs parameters that JSON can carry: {cause}") from None
    parameters.pop("$defs", None)

    def run(context: Context, arguments: Arguments) -> Any:
        result = function(**adapter.validate_python(arguments), **dict.fromkeys(injected, context))
        return asyncio.run(result) if inspect.iscoroutine(result) else result

    description = inspect.getdoc(function) or name.replace("_", " ")
    return Tool(name, description, parameters, partial(_checked, adapter.validate_python), run, source=function)


def of_remote(remote: RemoteTool) -> Tool:
    return Tool(
        remote.name,
        remote.description,
        remote.schema,
        partial(_checked_by_schema, remote.schema),
        lambda context, arguments: remote.call(arguments, context.cancel),
        approval=remote.needs_approval,
    )


def _arguments_adapter(function: Callable[..., Any], hints: dict[str, Any], injected: list[str]) -> TypeAdapter[Any]:
    """Validates a call without making it, so that an approver sees the arguments that would be used."""

    def arguments(**given: Any) -> Arguments:
        return given

    shown = [
        each.replace(kind=each.KEYWORD_ONLY)
        for each in inspect.signature(function).parameters.values()
        if each.name not in injected and each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    arguments.__signature__ = inspect.Signature(shown)  # type: ignore[attr-defined]
    arguments.__annotations__ = {each.name: hints.get(each.name, Any) for each in shown}
    return TypeAdapter(arguments)  # type: ignore[arg-type]


def _of_langchain(tool: BaseTool) -> Tool:
    parameters = convert_to_openai_tool(tool)["function"]["parameters"]
    shown = tool.tool_call_schema
    if inspect.isclass(shown) and issubclass(shown, BaseModel) and tool.args_schema:
        check = partial(_checked, shown.model_validate)
        needs_injecting = tool.get_input_schema().model_fields.keys() > shown.model_fields.keys()  # type: ignore[union-attr]
    else:
        check, needs_injecting = partial(_checked_by_schema, parameters), False
    is_async_only = getattr(tool, "coroutine", None) and not getattr(tool, "func", None)

    def run(context: Context, arguments: Arguments) -> Any:
        target: Any = tool
        given: Any = arguments
        if needs_injecting:
            target = ToolNode([tool], handle_tool_errors=False)
            given = [{"type": "tool_call", "id": new_id(), "name": tool.name, "args": arguments}]
        result = asyncio.run(target.ainvoke(given)) if is_async_only else target.invoke(given)
        if not needs_injecting:
            return result
        if not isinstance(result, dict):
            raise CalliopeError("tool_failed", f"{tool.name} returned a Command, which a tool here cannot.")
        return result["messages"][0].text

    return Tool(tool.name, tool.description, parameters, check, run, source=tool)


def _checked(validate: Callable[[Arguments], Any], arguments: Arguments) -> Arguments:
    try:
        return dict(to_jsonable_python(validate(arguments)))
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        raise _bad_arguments("; ".join(faults)) from None


def _checked_by_schema(schema: dict[str, Any], arguments: Arguments) -> Arguments:
    if fault := violation(arguments, schema):
        raise _bad_arguments(fault)
    return arguments


def _bad_arguments(fault: str) -> InvalidInput:
    return InvalidInput("invalid_arguments", f"The call was not made, because of its arguments. {fault}.")
