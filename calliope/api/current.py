"""What a view needs from the request around it."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any, ParamSpec

from flask import Response, current_app, g, make_response

from calliope.api.services import Services
from calliope.core.principal import Principal
from calliope.core.settings import Settings

P = ParamSpec("P")


def services() -> Services:
    found: Services = current_app.extensions["services"]
    return found


def settings() -> Settings:
    found: Settings = current_app.extensions["settings"]
    return found


def principal() -> Principal:
    found: Principal = g.principal
    return found


def may_wait(view: Callable[P, Any]) -> Callable[P, Response]:
    """Marks a view that waits for a model, a query or a cell, or that streams."""

    @wraps(view)
    def limited(*args: P.args, **kwargs: P.kwargs) -> Response:
        with ExitStack() as held:
            held.enter_context(current_app.extensions["waiting"].taken_by(principal().user))
            response = make_response(view(*args, **kwargs))
            if response.mimetype == "text/event-stream":
                response.call_on_close(held.pop_all().close)
            return response

    return limited
