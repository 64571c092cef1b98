"""`response_format`: an answer as JSON that is valid under a schema."""

from collections.abc import Mapping
from typing import Any

import pydantic_core
import referencing.exceptions
from jsonschema import Draft202012Validator, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from pydantic import BaseModel

from calliope.core.errors import InvalidInput
from calliope.core.fences import fenced_blocks
from calliope.core.text import shorten
from calliope.models.prompts import Prompts

Schema = dict[str, Any]
ResponseFormat = str | Mapping[str, Any] | type[BaseModel]

ATTEMPTS = 3
ANY_OBJECT: Schema = {"type": "object"}


def schema_of(response_format: ResponseFormat) -> Schema:
    """The JSON schema for "json", a schema, a pydantic model, or either of OpenAI's two forms."""
    if isinstance(response_format, type):
        return response_format.model_json_schema()
    kind = response_format if isinstance(response_format, str) else response_format.get("type")
    if kind in ("json", "json_object"):
        return ANY_OBJECT
    schema: Any = response_format
    if kind == "json_schema" and isinstance(schema, Mapping):
        wrapped = schema.get("json_schema", schema)
        schema = wrapped.get("schema") if isinstance(wrapped, Mapping) else None
    if not isinstance(schema, Mapping):
        raise _bad_format('it must be "json" or a JSON schema')
    try:
        Draft202012Validator.check_schema({"$schema": schema.get("$schema", "")})
        validator_for(schema, Draft202012Validator).check_schema(dict(schema))
    except SchemaError as error:
        raise _bad_format(shorten(f"at {error.json_path}, {error.message}", 300)) from None
    if schema and Draft202012Validator.VALIDATORS.keys().isdisjoint(schema):
        raise _bad_format('it is no JSON schema. One looks like {"type": "object", "properties": {...}}')
    return dict(schema) or ANY_OBJECT


def object_of(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def violation(value: Any, schema: Schema) -> str | None:
    kind = validator_for(schema, Draft202012Validator)
    # With a registry of its own, a $ref is never fetched from the network or the disk.
    validator = kind(schema, registry=referencing.Registry(), format_checker=kind.FORMAT_CHECKER)
    try:
        error = best_match(validator.iter_errors(value))
    except referencing.exceptions.Unresolvable as unresolved:
        raise _bad_format(f"the $ref {unresolved.ref!r} is not within the schema") from None
    except RecursionError:
        raise _bad_format("a $ref leads only to itself") from None
    return None if error is None else shorten(f"At {error.json_path}: {error.message}", 500)


def conform(model: BaseChatModel, prompts: Prompts, request: str, answer: str, schema: Schema) -> Any:
    """Reads the JSON value in `answer`. If none fits the schema, the model is told why, and writes it again."""
    messages: list[Any] = [HumanMessage(request), AIMessage(answer or "(nothing)")]
    for attempt in range(ATTEMPTS + 1):
        value, fault = _read(messages[-1].text, schema)
        if fault is None:
            return value
        if attempt < ATTEMPTS:
            messages.append(HumanMessage(prompts.render("compose/as_json", fault=fault)))
            messages.append(model.invoke(messages, json_schema=schema))
    raise InvalidInput("invalid_output", f"In {ATTEMPTS} tries the model gave no JSON that fits the format. {fault}.")


def _read(text: str, schema: Schema) -> tuple[Any, str | None]:
    for candidate in (text, *(body.removeprefix("json") for _, body in fenced_blocks(text))):
        try:
            value = pydantic_core.from_json(candidate, allow_inf_nan=False)
        except ValueError:
            continue
        return value, violation(value, schema)
    return None, "It is not JSON"


def _bad_format(cause: str) -> InvalidInput:
    return InvalidInput("invalid_request", f"response_format: {cause}.")
