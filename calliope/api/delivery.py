"""The three ways to receive a run: wait for it, stream it, or come back for it."""

import json
from collections.abc import Iterator
from contextlib import suppress

from flask import Response, jsonify, request
from pydantic import Field

from calliope.api.current import principal, services
from calliope.api.errors import error_response
from calliope.core.errors import InvalidInput, ShuttingDown, StoreError
from calliope.core.fields import Body
from calliope.core.runs import Event


class Delivery(Body):
    stream: bool = Field(False, description="Reply with server-sent events.")
    background: bool = Field(False, description="Reply at once, with 202.")


def deliver(run_id: str, how: Delivery, *, after: int = 0) -> Response:
    if how.stream:
        return event_stream(run_id, after)
    try:
        if how.background:
            run, status = services().runs.get(principal(), run_id), 202
        else:
            run, status = services().runs.wait(principal(), run_id)
    except (StoreError, ShuttingDown) as error:
        return error_response(error.status, error.code, f"{error.message} The run is kept, and resumes.", run_id=run_id)
    if run.error and status >= 400:
        return error_response(status, run.error.code, run.error.message, run_id=run_id, session_id=run.session_id)
    response = jsonify(run.model_dump(mode="json"))
    response.status_code = status
    return response


def event_stream(run_id: str, after: int) -> Response:
    return stream_of(services().runs.follow(principal(), run_id, after))


def last_event_id() -> int | None:
    if not (after := request.headers.get("Last-Event-ID")):
        return None
    if not (after.isdecimal() and len(after) < 19):
        raise InvalidInput("invalid_request", "Last-Event-ID: must be the id of an event.")
    return int(after)


def stream_of(events: Iterator[Event | None]) -> Response:
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return Response(_frames(events), mimetype="text/event-stream", headers=headers)


def _frames(events: Iterator[Event | None]) -> Iterator[str]:
    yield ": open\n\n"
    # The stream then ends with no `done`, and the client comes back with Last-Event-ID.
    with suppress(StoreError):
        for event in events:
            # Escaped to ASCII: some clients split lines on U+2028, or guess the wrong encoding.
            yield (
                f"id: {event.id}\nevent: {event.type}\ndata: {json.dumps(event.model_dump())}\n\n"
                if event
                else ": waiting\n\n"
            )
