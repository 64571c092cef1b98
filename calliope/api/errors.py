"""Every failure leaves as `{"error": {"code", "message"}}`."""

import logging
from typing import Any

from apiflask import APIFlask, HTTPError
from flask import Response, jsonify, request
from pydantic import ValidationError
from werkzeug.exceptions import HTTPException, MethodNotAllowed, NotFound

from calliope.core.errors import CalliopeError, InvalidInput, explained
from calliope.core.notice import Notice

log = logging.getLogger(__name__)

ERROR_SCHEMA = {"type": "object", "properties": {"error": Notice.model_json_schema()}, "required": ["error"]}
MOST_FIELDS_NAMED = 5
RETRY_AFTER_SECONDS = 5
_PLAIN_WORDS = {
    "Extra inputs are not permitted": "there is no such field; /api/docs lists the ones that there are",
    "Field required": "required",
}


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


def invalid_fields(error: ValidationError, *within: str) -> InvalidInput:
    problems = {".".join([*within, *map(str, each["loc"])]): each["msg"] for each in error.errors()}
    return InvalidInput("invalid_request", _describe(problems))


def _describe(problems: dict[str, str]) -> str:
    described = []
    for field, problem in list(problems.items())[:MOST_FIELDS_NAMED]:
        problem = _PLAIN_WORDS.get(problem, problem.removeprefix("Value error, ").partition(" or instance of ")[0])
        # A rule over the whole body names its own fields.
        whole_body = f"The body: {problem}" if problem.startswith("Input") else problem
        described.append(whole_body if field == "_schema" else f"{field[:100]}: {problem}")
    return "; ".join(described) + "."


def _invalid_request(error: HTTPError) -> Response:
    problems = {field: texts[0] for by_field in error.detail.values() for field, texts in by_field.items()}
    return error_response(422, "invalid_request", _describe(problems))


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
