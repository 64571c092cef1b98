"""Gives each request an id, logs it, and counts it for Prometheus."""

import logging
import re
import time
from contextlib import ExitStack

from flask import Flask, Response, g, request
from prometheus_client import CONTENT_TYPE_LATEST, Histogram, generate_latest

from calliope.api.current import principal, services
from calliope.api.routes import Routes
from calliope.core.errors import Forbidden
from calliope.core.ids import new_id
from calliope.core.logs import labelled
from calliope.runs.metrics import SECONDS, Metrics

log = logging.getLogger(__name__)

blueprint = Routes("monitoring", __name__, tag="Health")

ID_HEADER = "X-Request-ID"


def monitor(app: Flask, metrics: Metrics, level: int) -> None:
    """Call it before anything that may refuse a request."""
    durations = Histogram(
        "calliope_request_seconds",
        "Time to a reply's start",
        ["route", "status"],
        buckets=SECONDS,
        registry=metrics.registry,
    )

    @app.before_request
    def begin() -> None:
        given = request.headers.get(ID_HEADER, "")
        g.request_id = given if re.fullmatch(r"[\w.-]{1,64}", given, re.ASCII) else new_id()
        g.started, g.labels = time.monotonic(), ExitStack()
        g.labels.enter_context(labelled(request_id=g.request_id))

    @app.after_request
    def end(response: Response) -> Response:
        response.headers[ID_HEADER] = g.request_id
        # The rule and not the path, which may hold a file's name, and would make a series of every id.
        route = f"{request.method} {request.url_rule}" if request.url_rule else "unknown"
        seconds = time.monotonic() - g.started
        durations.labels(route, response.status_code).observe(seconds)
        with labelled(**{"user": g.principal.user} if g.get("principal") else {}):
            log.log(level, "%s %d in %.3f s", route, response.status_code, seconds)
        return response

    @app.teardown_request
    def forget(error: BaseException | None) -> None:
        g.pop("labels", ExitStack()).close()


@blueprint.get("/metrics")
def metrics() -> Response:
    """Get metrics in Prometheus' format"""
    if not principal().admin:
        raise Forbidden("admin_only", "Metrics need an admin's key.")
    return Response(generate_latest(services().metrics.registry), content_type=CONTENT_TYPE_LATEST)
