"""A document as one HTML file. It holds all that it needs, and its policy lets it fetch nothing."""

import base64
import hashlib
import json
import re
from decimal import ROUND_HALF_UP, Decimal, localcontext
from importlib.resources import files
from typing import IO, Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from calliope.core.links import element_id
from calliope.exports.document import Document, Part, in_utc, what_is_cut

SHOWN_ROWS = 200
NUMERIC = ("integer", "float", "decimal")
_NUMBER = re.compile(r"-?(0|[1-9][0-9]*)(\.[0-9]+)?(e[+-]?[0-9]{1,2})?")
# The web page's own styles and drawing code, so that both look the same.
_STATIC = files("calliope") / "web" / "static"
_STYLES = [_STATIC / "css" / name for name in ("base.css", "cards.css", "export.css")]
_SCRIPTS = [_STATIC / "js" / "figure.js", files("calliope") / "exports" / "page.js"]
_PLOTLY = files("plotly") / "package_data" / "plotly.min.js"

_templates = Environment(
    loader=PackageLoader("calliope.exports", "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
)


def write_page(document: Document, file: IO[bytes]) -> None:
    has_charts = any(part.figures for part in document.parts)
    library = _PLOTLY.read_text("utf-8") if has_charts else ""
    script = "\n".join(each.read_text("utf-8") for each in _SCRIPTS)
    hashes = [base64.b64encode(hashlib.sha256(each.encode()).digest()).decode() for each in (library, script)]
    pieces = _templates.get_template("page.html.jinja").generate(
        document=document,
        styles="\n".join(each.read_text("utf-8") for each in _STYLES),
        library=library,
        script=script,
        hashes=hashes,
        shown_rows=SHOWN_ROWS,
        numeric=NUMERIC,
        as_text=_as_text,
        as_json=_as_json,
        element_id=element_id,
        in_utc=in_utc,
        big_number=_big_number,
        what_is_cut=what_is_cut,
    )
    file.writelines(piece.encode(errors="replace") for piece in pieces)


def _as_text(value: Any) -> str:
    if isinstance(value, float):
        return f"{Decimal(f'{value:.15g}'):f}" if 1e-7 < abs(value) < 1e21 else f"{value:.15g}"
    return "NULL" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _as_json(figure: dict[str, Any]) -> str:
    """An integer that JavaScript would round goes as text."""
    exact = json.loads(json.dumps(figure), parse_int=lambda text: int(text) if abs(int(text)) < 2**53 else text)
    return json.dumps(exact, separators=(",", ":"))


def _big_number(part: Part) -> dict[str, str] | None:
    """A result that is one number, written to be read at a glance. The page's big-number.js does the same."""
    exact, label = (part.output or "").strip(), ""
    if not exact and part.tables:
        table = part.tables[0]
        if table.row_count == 1 and len(table.columns) == 1 and table.columns[0].type in NUMERIC:
            exact, label = str(table.rows[0][0]), table.columns[0].name
    if part.figures or part.images or not _NUMBER.fullmatch(exact):
        return None
    with localcontext(rounding=ROUND_HALF_UP):
        if abs(number := Decimal(exact)) < 1:
            text = f"{Decimal(f'{number:.3g}').normalize():f}"
        else:
            text = f"{number:,.2f}".removesuffix(".00")
    # A year has no comma.
    return {"exact": exact, "text": re.sub(r"^(-?\d),(\d{3})(?!,)", r"\1\2", text), "label": label}
