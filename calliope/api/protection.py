"""Decides whether a request comes in, and as whom."""

import math
import re
import time
from collections.abc import Generator
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import cast
from urllib.parse import urlsplit

from flask import Flask, Response, g, make_response, redirect, request
from flask_cors import CORS
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter
from werkzeug.routing import RequestRedirect

from calliope.api.errors import error_response
from calliope.core.errors import CalliopeError, Forbidden, RightsChanged, TooLarge
from calliope.core.fields import longest_text
from calliope.core.principal import Principal
from calliope.core.settings import Settings, is_loopback
from calliope.store.keys import Keys

FORWARDING_HEADER = re.compile(r"forwarded|via|x-forwarded-.*|x-real-ip", re.IGNORECASE)
# They hold no data: the page, and the API's reference.
OPEN_BLUEPRINTS = ("web", "swagger_ui", "openapi")
HEALTH = "health.health"
NEVER_LIMITED = (HEALTH, "runs.cancel")


def protect(app: Flask, settings: Settings, keys: Keys) -> None:
    if settings.cors_origins:
        # flask-cors would take an origin such as http://[::1]:8888 for a pattern.
        CORS(app, origins=[re.compile(re.escape(origin) + r"\Z") for origin in settings.cors_origins])
    limiter, rate = FixedWindowRateLimiter(MemoryStorage()), RateLimitItemPerMinute(settings.max_requests_per_minute)

    @app.before_request
    def admit() -> Response | None:
        _check_route_here(settings)
        _check_origin(settings)
        _check_size(settings)
        longest_text.set(settings.max_message_characters)
        principal = g.principal = keys.identify(_sent_key())
        if isinstance(request.routing_exception, RequestRedirect):
            # By path alone, since a proxy's scheme and host are not known here.
            return make_response(redirect(urlsplit(request.routing_exception.new_url).path, 308))
        # A browser asks about CORS without the key.
        is_open = request.blueprint in OPEN_BLUEPRINTS or request.endpoint == HEALTH or request.method == "OPTIONS"
        if principal is None and not is_open:
            raise _unauthorized()
        is_limited = settings.api_keys_json and request.endpoint not in NEVER_LIMITED
        if principal and is_limited and not limiter.hit(rate, principal.user):
            seconds = max(1, math.ceil(limiter.get_window_stats(rate, principal.user).reset_time - time.time()))
            message = f"You have made {rate.amount} requests this minute (MAX_REQUESTS_PER_MINUTE). Wait {seconds} s."
            refusal = error_response(429, "rate_limited", message)
            refusal.headers["Retry-After"] = str(seconds)
            return refusal
        return None

    @app.after_request
    def forbid_embedding(response: Response) -> Response:
        response.headers["X-Content-Type-Options"] = "nosniff"
        response.headers["X-Frame-Options"] = "DENY"
        return response

    @app.after_request  # Registered last, so that it runs first, and a refusal gets the others' headers.
    def check_again(response: Response) -> Response:
        """A reply may come minutes after its request was let in, and a stream may never end."""
        if not g.get("principal") or response.status_code >= 400:
            return response
        loss = partial(_loss_of_rights, keys, _sent_key(), g.principal)
        if error := loss():
            response.close()
            return error_response(error.status, error.code, error.message)
        if response.mimetype == "text/event-stream":
            frames = cast(Generator[str, None, None], response.response)
            response.call_on_close(frames.close)
            response.response = takewhile(lambda _: not loss(), frames)
        return response


def _sent_key() -> str:
    scheme, _, sent = request.headers.get("Authorization", "").partition(" ")
    return sent.strip() if scheme.lower() == "bearer" else ""


def _unauthorized() -> CalliopeError:
    message = "Send a valid API key, as `Authorization: Bearer <key>`. The client reads CALLIOPE_API_KEY."
    return CalliopeError("unauthorized", message, status=401)


def _loss_of_rights(keys: Keys, key: str, admitted: Principal) -> CalliopeError | None:
    """Why a request that was let in as `admitted` may be sent no more."""
    if (now := keys.identify(key)) is None or now.user != admitted.user:
        return _unauthorized()
    return None if now.covers(admitted) else RightsChanged()


def _check_route_here(settings: Settings) -> None:
    """A web page can rename its own host to loopback, and a proxy can pass on anyone's request as a local one."""
    if settings.api_keys_json is None and any(map(FORWARDING_HEADER.fullmatch, request.headers.keys())):
        raise Forbidden("proxy_needs_keys", "This request came through a proxy, and the server has no API_KEYS_JSON.")
    # Off loopback the server has keys, and names that it cannot know.
    if not is_loopback(settings.calliope_host):
        return
    with suppress(ValueError):
        name = urlsplit(f"//{request.host}").hostname or ""
        if is_loopback(name) or (settings.public_url and name == urlsplit(settings.public_url).hostname):
            return
    raise Forbidden("host_not_allowed", "Host: this server answers only to loopback names, and to PUBLIC_URL's.")


def _check_origin(settings: Settings) -> None:
    allowed = [request.host_url.rstrip("/"), *settings.cors_origins]
    if settings.public_url:
        allowed.append(urlsplit(settings.public_url)._replace(path="").geturl())
    if (origin := request.headers.get("Origin")) is not None and origin not in allowed:
        raise Forbidden("origin_not_allowed", "Origin: pages from there may not call this server. See CORS_ORIGINS.")


def _check_size(settings: Settings) -> None:
    if request.endpoint in ("files.upload", "sessions.import_session"):
        most_mb, limit = settings.max_upload_mb, "MAX_UPLOAD_MB"
    else:
        most_mb, limit = settings.max_body_mb, "MAX_BODY_MB"
    if (request.content_length or 0) > most_mb * 2**20:
        raise TooLarge("too_large", f"The request is larger than {limit} ({most_mb:g} MB).")
