"""Waits for a run from asynchronous code, with the client, which blocks."""

import itertools
from collections.abc import Callable
from contextlib import suppress

import anyio
from anyio import from_thread, to_thread
from mcp.server.mcpserver import Context

from calliope.client import CalliopeError, Client, Event, Result


async def finish(client: Client, start: Callable[[], Result], context: Context) -> Result:
    """Until the run ends or pauses. If the call is cancelled, or the assistant leaves, so is the run."""
    steps = itertools.count(1)

    def report(event: Event) -> None:
        # Many clients give up on a call that is silent for a minute.
        if event.type == "step_started":
            from_thread.run(context.report_progress, next(steps), None, event.data["name"])

    # Not abandoned on a cancel, or the run's id would never be known.
    run = await to_thread.run_sync(start)
    try:
        return await to_thread.run_sync(lambda: client.wait(run, on_event=report, check=False), abandon_on_cancel=True)
    except anyio.get_cancelled_exc_class():
        with anyio.CancelScope(shield=True), suppress(CalliopeError):
            await to_thread.run_sync(client.cancel, run)
        raise
