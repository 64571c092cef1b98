"""Every failure leaves as `{"error": {"code", "message"}}`."""

import logging
from typing import Any, cast

from apiflask import APIFlask, HTTPError
from flask import Response, jsonify, request
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

from calliope.core.errors import CalliopeError, explained
from calliope.core.faults import invalid_fields
from calliope.core.notice import Notice

log = logging.getLogger(__name__)

ERROR_SCHEMA = {"type": "object", "properties": {"error": Notice.model_json_schema()}, "required": ["error"]}
RETRY_AFTER_SECONDS = 5


def error_response(status: int, code: str, message: str, **extra: Any) -> Response:
    response = jsonify({"error": {"code": code, "message": message}, **extra})
    response.status_code = status
    if status == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if status in (429, 503):
        response.headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
    return response


def handle_errors(app: APIFlask) -> None:
    app.register_error_handler(CalliopeError, lambda error: error_response(error.status, error.code, error.message))
    app.register_error_handler(HTTPError, _invalid_request)
    app.register_error_handler(HTTPException, _http_error)
    app.register_error_handler(Exception, _unexpected)


def _invalid_request(error: HTTPError) -> Response:
    refusal = invalid_fields(cast(ValidationError, error.__cause__))
    return error_response(refusal.status, refusal.code, refusal.message)


def _http_error(error: HTTPException) -> Response:
    message = error.description or error.name
    if isinstance(error, NotFound):
        message = f"There is no route {request.path[:200]}. /api/docs lists the routes."
    if isinstance(error, MethodNotAllowed):
        allowed = ", ".join(sorted(error.valid_methods or ()))
        response = error_response(405, "method_not_allowed", f"This route takes {allowed}, not {request.method}.")
        response.headers["Allow"] = allowed
        return response
    return error_response(error.code or 500, error.name.lower().replace(" ", "_"), message)


def _unexpected(error: Exception) -> Response:
    log.error("%s %s failed", request.method, request.path, exc_info=error)
    if known := explained(error):
        return error_response(known.status, known.code, known.message)
    return error_response(500, "internal_error", "The server failed on this request. Its log has the details.")
