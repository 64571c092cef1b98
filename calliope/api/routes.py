"""Declares a route from its view's signature."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any, get_args, get_type_hints

from apiflask import APIBlueprint
from flask import Response, current_app, make_response
from pydantic import BaseModel

from calliope.api.current import principal

_LOCATIONS = {"body": "json", "query": "query", "form": "files"}


class Routes(APIBlueprint):
    """A view's `body`, `query` or `form` argument is read from the request, and the model it returns is the reply."""

    def route(self, rule: str, *, waits: bool = False, status: int = 200, example: Any = None, **options: Any) -> Any:
        """`waits` marks a view that waits for a model, a query or a cell, or that streams. Only so many may."""
        register = super().route(rule, **options)

        def declare(view: Any) -> Any:
            hints: dict[str, Any] = get_type_hints(view)
            for reply in get_args(hints["return"]) or [hints["return"]]:
                if issubclass(reply, BaseModel):
                    view = self.output(reply, status_code=status)(view)
            for name in hints.keys() & _LOCATIONS:
                view = self.input(hints[name], location=_LOCATIONS[name], arg_name=name, example=example)(view)
            return register(_holding_a_slot(view) if waits else view)

        return declare


def _holding_a_slot(view: Callable[..., Any]) -> Callable[..., Response]:
    @wraps(view)
    def limited(**arguments: Any) -> Response:
        with ExitStack() as held:
            held.enter_context(current_app.extensions["waiting"].taken_by(principal().user))
            response = make_response(view(**arguments))
            if response.mimetype == "text/event-stream":
                response.call_on_close(held.pop_all().close)
            return response

    return limited
