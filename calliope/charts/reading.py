"""Reads a specification from a model's reply, in the spellings that models use."""

import json
import re
from contextlib import suppress
from typing import Any, get_args

import pandas as pd
from pydantic import ValidationError

from calliope.charts.checking import check_spec
from calliope.charts.spec import ChartSpec, Kind, invalid
from calliope.core.errors import InvalidInput
from calliope.core.text import shorten

# A chart cannot do without these. Any other field that does not fit is left out, and the user is told.
NEEDED = ("kind", "x", "y", "color")
ALSO_CALLED = {"stacked": "stack", "references": "reference", "reference_line": "reference", "target": "reference"}
# Plotly's own words, and those before a kind, as in "stacked bar".
IMPLIED: dict[str, dict[str, object]] = {
    r"barmode (stack|relative)|kind .*(stacked|area).*": {"stack": True},
    r"barnorm \w+|kind .*(100|percent).*|stack .*(100|percent|%|normal).*": {"stack": "percent"},
    r"orientation h\w*|kind (.*horizontal.*|barh)": {"horizontal": True},
}
_AROUND_A_KIND = re.compile(r"(?:stacked|grouped|horizontal|percent|100|[ %_-])+|(?:chart|plot|graph|(?<=bar)h)$")
_NOTHING: tuple[object, ...] = (None, "", [], {}, False, "null", "none")
LONGEST_REMARK = 200


def parse_spec(reply: str, frame: pd.DataFrame) -> ChartSpec:
    """The first specification in a model's reply that suits the frame."""
    problems = []
    for brace in re.finditer(r'\{\s*"', reply):
        with suppress(json.JSONDecodeError, RecursionError):
            fields, _ = json.JSONDecoder(strict=False).raw_decode(reply, brace.start())
            if "kind" not in map(str.lower, fields):
                continue
            try:
                return check_spec(_spec(fields, frame), frame)
            except ValidationError as error:
                first = error.errors()[0]
                problems.append(invalid(f"{first['loc'][0]}: {first['msg']}."))
            except InvalidInput as error:
                problems.append(error)
    kinds = ", ".join(get_args(Kind))
    raise problems[0] if problems else invalid(f'The reply holds no JSON object with a "kind" ({kinds}).')


def _spec(written: dict[str, Any], frame: pd.DataFrame) -> ChartSpec:
    fields = {
        ALSO_CALLED.get(key.lower(), key.lower()): value
        for key, value in written.items()
        if _is_given(value) or (isinstance(value, str) and value in frame.columns)
    }
    said = [f"{key} {value}".lower() for key, value in fields.items()]
    for pattern, implied in IMPLIED.items():
        fields |= implied if any(re.fullmatch(pattern, each) for each in said) else {}
    if isinstance(kind := fields.get("kind"), str):
        fields["kind"] = _AROUND_A_KIND.sub("", kind.lower()).replace("area", "line")
    if "reference" in fields and not isinstance(fields["reference"], list):
        fields["reference"] = [fields["reference"]]
    needed = {key: value for key, value in fields.items() if key in NEEDED}
    spec = ChartSpec.model_validate(needed)
    for key, value in fields.items():
        if key == "missing":
            spec.missing = _remark(value).rstrip(".")
        elif key not in (*NEEDED, "barmode", "barnorm", "orientation") and not _take(spec, key, value):
            spec.left_out.append(f"The chart could not use {_remark(key)}: {_remark(value)}.")
    return spec


def _take(spec: ChartSpec, key: str, value: Any) -> bool:
    """Sets a field if it fits. Prose under an unknown name is the model's reasoning, and asks for nothing."""
    if key not in ChartSpec.model_fields or key == "left_out":
        return isinstance(value, str) and " " in value.strip()
    with suppress(ValidationError):
        setattr(spec, key, getattr(ChartSpec.model_validate({"kind": spec.kind, key: value}), key))
        return True
    return False


def _is_given(value: Any) -> bool:
    """0 is a value, though it equals False."""
    return type(value) in (int, float) or (value.lower() if isinstance(value, str) else value) not in _NOTHING


def _remark(value: Any) -> str:
    parts = value if isinstance(value, list) else [value]
    text = ", ".join(each if isinstance(each, str) else json.dumps(each, ensure_ascii=False) for each in parts)
    return shorten(" ".join(text.split()), LONGEST_REMARK)
