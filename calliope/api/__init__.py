"""HTTP only: one blueprint for each group of routes."""

import codecs
import threading
from typing import Any

import pydantic_core
from apiflask import APIFlask
from flask.json.provider import DefaultJSONProvider
from flask_swagger_ui import get_swaggerui_blueprint

from calliope.api import agents, chat, errors, files, health, history, protection, rag, runs, sessions, sql, tables
from calliope.api.current import WAITING_REQUESTS
from calliope.core.errors import CalliopeError
from calliope.core.settings import Settings
from calliope.core.version import VERSION
from calliope.service.container import Services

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
    app.extensions.update(services=services, waiting=threading.Semaphore(WAITING_REQUESTS))
    protection.protect(app, settings)
    errors.handle_errors(app)
    for routes in (health, chat, agents, sql, rag, sessions, files, runs, history, tables):
        app.register_blueprint(routes.blueprint, url_prefix="/api")
    # With no validator URL, the page sends the spec to nobody.
    page = {"app_name": "Calliope API", "layout": "BaseLayout", "validatorUrl": None}
    app.register_blueprint(get_swaggerui_blueprint(DOCS_PATH, SPEC_PATH, page))
    return app


class _StrictJson(DefaultJSONProvider):
    sort_keys = False
    ensure_ascii = False

    def loads(self, s: str | bytes, **kwargs: Any) -> Any:
        """Pydantic's parser refuses NaN, half characters and endless nesting. No body at all is an empty object."""
        text = (s.encode() if isinstance(s, str) else s).removeprefix(codecs.BOM_UTF8)
        try:
            return pydantic_core.from_json(text.strip() or b"{}", allow_inf_nan=False)
        except ValueError as error:
            raise CalliopeError("invalid_json", f"The body is not valid JSON in UTF-8: {error}.", status=400) from None
