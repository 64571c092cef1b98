"""Links from an answer to the tables and charts of its run, as in `[by region](#table-3fa9c1)`.

An anchor is made of the content, so it still holds after an export and an import, which change every id.
"""

import hashlib
import re
from collections.abc import Collection
from typing import Any

from calliope.core.table import Table

_LINK = re.compile(r"\[((?:[^\[\]]|\[[^\[\]]*\])*)\]\(\s*(#[^)\s]*)[^)]*\)")


def table_anchor(table: Table) -> str:
    return _anchor("table", (table.sql, table.params, [each.name for each in table.columns], table.rows[:20]))


def chart_anchor(figure: dict[str, Any]) -> str:
    return _anchor("chart", figure)


def element_id(run_id: str, kind: str, index: int) -> str:
    """The HTML id of one of a run's tables, charts or files, to which its `answer_html` links."""
    return f"{kind}-{index}-of-{run_id}"


def dead_links(text: str, anchors: Collection[str]) -> list[str]:
    return list(dict.fromkeys(anchor for _, anchor in _LINK.findall(text) if anchor not in anchors))


def without_links(text: str, anchors: Collection[str]) -> str:
    """Leaves only the words of each link to one of these."""
    return _LINK.sub(lambda link: link[1] if link[2] in anchors else link[0], text)


def _anchor(kind: str, content: object) -> str:
    return f"#{kind}-{hashlib.sha256(ascii(content).encode()).hexdigest()[:6]}"
