"""HTTP only: one blueprint for each group of routes."""

import codecs
import logging
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import pydantic_core
from apiflask import APIFlask
from flask.json.provider import DefaultJSONProvider
from flask_swagger_ui import get_swaggerui_blueprint

from calliope.api import (
    agents,
    boards,
    chat,
    curating,
    errors,
    files,
    health,
    history,
    importing,
    metrics,
    monitoring,
    protection,
    questions,
    rag,
    reviews,
    runs,
    sessions,
    sql,
    starting,
    tables,
)
from calliope.api.current import settings as current_settings
from calliope.api.services import Services
from calliope.api.slots import WaitingSlots
from calliope.core.errors import CalliopeError, TooLarge
from calliope.core.settings import Settings
from calliope.core.version import VERSION

SPEC_PATH = "/api/openapi.json"
DOCS_PATH = "/api/docs"


def create_api(settings: Settings, services: Services) -> APIFlask:
    app = APIFlask(__name__, title="Calliope", version=VERSION, spec_path=SPEC_PATH, docs_path=None)
    app.json = _StrictJson(app)
    app.config.update(
        OPENAPI_VERSION="3.1.0",
        AUTO_SERVERS=False,
        HTTP_ERROR_SCHEMA=errors.ERROR_SCHEMA,
        VALIDATION_ERROR_SCHEMA=errors.ERROR_SCHEMA,
    )
    app.extensions.update(services=services, settings=settings, waiting=WaitingSlots(settings, services.keys))
    prefix = urlsplit(settings.public_url or "").path
    app.spec_processor(partial(_describe_access, prefix))
    # On a laptop, a line for each request would only be noise.
    monitoring.monitor(app, services.metrics, logging.INFO if settings.api_keys_json else logging.DEBUG)
    protection.protect(app, settings, services.keys)
    errors.handle_errors(app)
    training = (rag, importing, curating, questions, reviews, starting)
    conversations = (sessions, files, runs, history, tables)
    for routes in (boards, health, monitoring, chat, agents, sql, metrics, *training, *conversations):
        app.register_blueprint(routes.blueprint, url_prefix="/api")
    # With no validator URL, the page sends the spec to nobody.
    page = {"app_name": "Calliope API", "layout": "BaseLayout", "validatorUrl": None}
    app.register_blueprint(get_swaggerui_blueprint(prefix + DOCS_PATH, prefix + SPEC_PATH, page), url_prefix=DOCS_PATH)
    return app


def _describe_access(prefix: str, spec: dict[str, Any]) -> dict[str, Any]:
    spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
    return spec | {"security": [{"key": []}, {}]} | ({"servers": [{"url": prefix}]} if prefix else {})


def _check_depth(body: Any, most: int) -> None:
    level = [body]
    for _ in range(most):
        parts = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [inner for part in parts for inner in part if isinstance(inner, dict | list)]):
            return
    raise _too_deep(most)


def _too_deep(most: int) -> TooLarge:
    return TooLarge("too_large", f"The JSON is nested deeper than MAX_JSON_DEPTH ({most}).")


class _StrictJson(DefaultJSONProvider):
    sort_keys = False
    ensure_ascii = False

    def loads(self, s: str | bytes, **kwargs: Any) -> Any:
        """Pydantic's parser refuses NaN, half characters and endless nesting. No body at all is an empty object."""
        text = (s.encode() if isinstance(s, str) else s).removeprefix(codecs.BOM_UTF8)
        most = current_settings().max_json_depth
        try:
            body = pydantic_core.from_json(text.strip() or b"{}", allow_inf_nan=False)
        except ValueError as error:
            if "recursion limit" in str(error):
                raise _too_deep(most) from None
            raise CalliopeError("invalid_json", f"The body is not valid JSON in UTF-8: {error}.", status=400) from None
        _check_depth(body, most)
        return body
