"""The web page: static files that call the public API. Nothing is built, and nothing comes from another origin."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from pathlib import Path

from flask import Blueprint, Response, send_file

STATIC = Path(__file__).with_name("static")
PLOTLY = Path(str(files("plotly")), "package_data", "plotly.min.js")

page = Blueprint("web", __name__, static_folder=STATIC, static_url_path="/assets")
page.enable_openapi = False  # type: ignore[attr-defined]


@page.get("/")
def index() -> Response:
    return send_file(STATIC / "index.html")


@page.get("/assets/plotly.min.js")
def plotly_script() -> Response:
    return send_file(PLOTLY)


@page.after_request
def restrict(response: Response) -> Response:
    response.headers["Content-Security-Policy"] = _policy()
    response.headers["Referrer-Policy"] = "no-referrer"
    if response.headers.get("Content-Disposition", "").endswith(".js"):
        response.mimetype = "text/javascript"  # Windows' registry may say text/plain, which no browser runs.
    return response


@cache
def _policy() -> str:
    # Plotly adds empty style sheets and one for its maps, and styles its hover labels with attributes.
    styles = [b"", *re.findall(rb"\.textContent=`([^`]*)`", PLOTLY.read_bytes())]
    hashes = " ".join(f"'sha256-{base64.b64encode(hashlib.sha256(each).digest()).decode()}'" for each in styles)
    return (
        f"default-src 'none'; script-src 'self'; style-src 'self' {hashes}; style-src-attr 'unsafe-inline'; "
        "img-src 'self' blob: data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
