"""Says in plain words what is wrong with the fields of a request or a file."""

import re
from typing import Any

from pydantic import ValidationError, ValidatorFunctionWrapHandler, WrapValidator
from pydantic_core import ErrorDetails

from calliope.core.errors import InvalidInput

MOST_FIELDS_NAMED = 5

_BY_TYPE = {
    "missing": "required",
    "extra_forbidden": "there is no such field; /api/docs lists the ones that there are",
    "string_type": "must be text",
    "string_pattern_mismatch": "is not written as it must be; /api/docs gives the form",
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "must be a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "must be a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false"),
    **dict.fromkeys(("dict_type", "model_type", "model_attributes_type"), "must be an object"),
    "list_type": "must be a list",
}
# Pydantic puts the name of each type that it tried into the path of a field that takes several.
_TYPE_NAME = re.compile(r"(constrained-)?(str|int|float|bool)|[\w-]+\[.*\]")


def in_words(rule: str) -> WrapValidator:
    """Goes after a field's constraints, and tells `rule` in place of the pattern that was broken."""

    def validate(value: Any, handler: ValidatorFunctionWrapHandler) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(rule) from None

    return WrapValidator(validate)


def invalid_fields(error: ValidationError, *within: str) -> InvalidInput:
    """Names each field at fault by its path, which starts with `within`."""
    problems: dict[str, str] = {}
    for fault in error.errors():
        steps = (step for step in map(str, fault["loc"]) if not _TYPE_NAME.fullmatch(step))
        path = ".".join([*within, *steps])[:100]
        # A rule over the whole body names its own fields.
        opening = f"{path}: " if path else "" if fault["type"] == "value_error" else "The body "
        problems.setdefault(path, opening + _problem(fault))
    return InvalidInput("invalid_request", "; ".join(list(problems.values())[:MOST_FIELDS_NAMED]) + ".")


def _problem(fault: ErrorDetails) -> str:
    said = re.sub(r"^\w+ should", "must", fault["msg"]).removeprefix("Value error, ").replace(" after validation", "")
    return _BY_TYPE.get(fault["type"], said)
