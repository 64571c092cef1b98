"""Keeps web pages out. A page can send a request to loopback, or rename its own host to it."""

import re
from contextlib import suppress
from urllib.parse import urlsplit

from flask import Flask, Response, g, request
from flask_cors import CORS

from calliope.core.errors import Forbidden, TooLarge
from calliope.core.principal import LOCAL_USER
from calliope.core.settings import Settings, is_loopback

LARGEST_JSON_MB = 32


def protect(app: Flask, settings: Settings) -> None:
    if settings.cors_origins:
        # flask-cors would take an origin such as http://[::1]:8888 for a pattern.
        CORS(app, origins=[re.compile(re.escape(origin) + r"\Z") for origin in settings.cors_origins])

    @app.before_request
    def admit() -> None:
        _check_host()
        _check_origin(settings)
        _check_size(settings)
        g.principal = LOCAL_USER

    @app.after_request
    def forbid_embedding(response: Response) -> Response:
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["X-Frame-Options"] = "DENY"
        return response


def _check_host() -> None:
    with suppress(ValueError):
        if is_loopback(urlsplit(f"//{request.host}").hostname or ""):
            return
    raise Forbidden("host_not_allowed", "Host: this server answers only to localhost and loopback addresses.")


def _check_origin(settings: Settings) -> None:
    origin = request.headers.get("Origin")
    if origin is not None and origin not in (request.host_url.rstrip("/"), *settings.cors_origins):
        raise Forbidden("origin_not_allowed", "Origin: pages from there may not call this server. See CORS_ORIGINS.")


def _check_size(settings: Settings) -> None:
    if request.endpoint in ("files.upload", "sessions.import_session"):
        most_mb, limit = settings.max_upload_mb, "MAX_UPLOAD_MB"
    else:
        most_mb, limit = LARGEST_JSON_MB, "the limit for JSON"
    if (request.content_length or 0) > most_mb * 2**20:
        raise TooLarge("too_large", f"The request is larger than {limit} ({most_mb:g} MB).")
