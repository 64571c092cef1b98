"""Makes any Plotly figure safe to show. Plotly reads tags in labels, and fetches what some attributes point to."""

import re
from typing import Any

_ADDRESSES = {"source", "geojson", "style"}
_TAG = re.compile(r"<(?=[A-Za-z/])")
# Plotly Express builds its hover templates of these.
_TAG_IN_A_TEMPLATE = re.compile(r"<(?=[A-Za-z/])(?!/?(?:b|br|extra)>)")


def inert_figure(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: inert_figure(part, name) for name, part in value.items() if not _fetches(name, part)}
    if isinstance(value, list):
        return [inert_figure(part, key) for part in value]
    if isinstance(value, str):
        return (_TAG_IN_A_TEMPLATE if key.endswith("template") else _TAG).sub("&lt;", value)
    return value


def _fetches(key: str, value: Any) -> bool:
    if key not in _ADDRESSES:
        return False
    if isinstance(value, dict):
        return key == "style"  # A map's own style names its tile servers.
    texts = value if isinstance(value, list) else [value]
    return any(isinstance(text, str) and re.match(r"(?s)(?!data:image/).*[/\\:]", text) for text in texts)
