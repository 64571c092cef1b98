"""Variables and exceptions in few words, for a prompt."""

import sys
import traceback
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import MAX_DESCRIPTION_CHARS, MAX_TEXT_CHARS, MAX_VARIABLES

_MAX_FRAMES = 4
_MAX_LINE_CHARS = 200


def describe_variables(namespace: dict[str, Any], hidden: dict[str, Any]) -> dict[str, str]:
    """When there are too many, DataFrames are kept first, then the newest."""
    described = {
        _shorten(name, 100): _shorten(_describe(value), MAX_DESCRIPTION_CHARS)
        for name, value in list(namespace.items())
        if isinstance(name, str)
        and not name.startswith("_")
        and not issubclass(type(value), ModuleType)
        and not (name in hidden and hidden[name] is value)
    }
    kept = set(sorted(described, key=lambda name: described[name].startswith("DataFrame"))[-MAX_VARIABLES:])
    return {name: text for name, text in described.items() if name in kept}


def describe_error(error: BaseException, is_cell: Callable[[str], bool]) -> str:
    """The cells' own lines, then the exception. Frames inside libraries do not help to mend a cell."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [(frame.lineno, frame.name, frame.line) for frame in frames if is_cell(frame.filename)]
    try:
        message = str(error)
    except Exception:
        message = "(its message could not be printed)"
    if isinstance(error, SyntaxError) and error.text and not places:
        places, message = [(error.lineno, "<module>", error.text)], error.msg
    if len(places) > _MAX_FRAMES:
        places = [places[0], *places[1 - _MAX_FRAMES :]]
    lines = ["Traceback (most recent call last):"] if places else []
    for number, function, source in places:
        lines.append(f"  Line {number}" + ("" if function == "<module>" else f", in {function}"))
        lines.append(f"    {(source or '').strip()}")
    ending = f"{type(error).__name__}: {message.strip()}".removesuffix(": ")
    return "\n".join([*(_shorten(line, _MAX_LINE_CHARS) for line in lines), _shorten(ending, MAX_TEXT_CHARS // 2)])


def _describe(value: Any) -> str:
    try:
        return _shape(value)
    except Exception:  # A half-built or odd object must not cost the cell its reply.
        return type(value).__name__


def _shape(value: Any) -> str:
    """Never the value's repr, which may be slow or huge."""
    kind = type(value)
    pandas, numpy = sys.modules.get("pandas"), sys.modules.get("numpy")
    if issubclass(kind, getattr(pandas, "DataFrame", ())):
        columns = [f"{name} ({dtype})" for name, dtype in value.dtypes.iloc[:100].items()]
        while len(", ".join(columns)) > MAX_DESCRIPTION_CHARS - 80:
            columns.pop()
        if more := value.shape[1] - len(columns):
            columns.append(f"and {more} more columns")
        return f"DataFrame, {len(value)} rows: {', '.join(columns)}"
    if issubclass(kind, getattr(pandas, "Series", ())):
        return f"Series, {len(value)} rows ({value.dtype})"
    if issubclass(kind, getattr(numpy, "ndarray", ())):
        return f"ndarray, shape {value.shape} ({value.dtype})"
    if kind in (list, tuple, set, dict):
        return f"{kind.__name__}, {len(value)} items"
    return kind.__name__


def _shorten(text: str, limit: int) -> str:
    if len(text) > limit:
        half = limit // 2 - 3
        text = f"{text[:half]} ... {text[-half:]}"
    return text.encode(errors="replace").decode()  # A lone surrogate is not valid JSON.
