import gc
import logging
import os
import signal
import socket
import threading
from contextlib import suppress

import click

from calliope.core.address import recorded_process, server_lock
from calliope.core.deployment import load_deployment
from calliope.core.logs import start_logging

log = logging.getLogger(__name__)

STOP_SECONDS = 60


@click.command()
def serve() -> None:
    """Run the server."""
    deployment = load_deployment()
    start_logging(deployment.settings)
    from calliope.app import serving
    from calliope.store.keys import KeyFile

    _collect_less()
    settings = deployment.settings
    terminated = _on(signal.SIGTERM)
    with suppress(KeyboardInterrupt), serving(settings, deployment.register, drain_if=terminated) as url:
        log.info("Calliope is at %s (API reference: %s/api/docs). Data: %s", url, url, settings.data_dir)
        listed = KeyFile(settings).read()
        log.info("API keys: %s", len(listed.principals) if listed else "none, so anyone on this machine can use it")
        while not terminated.wait(1):  # On Windows, Ctrl-C cannot end a wait.
            pass


@click.command()
def worker() -> None:
    """Execute the runs that servers send through BROKER_URL."""
    deployment = load_deployment()
    start_logging(deployment.settings)
    from calliope.app import work

    _collect_less()
    with suppress(KeyboardInterrupt):
        work(deployment.settings, deployment.register, until=_on(signal.SIGTERM))


def _collect_less() -> None:
    """A full collection walks every object of the imported libraries, and stops all threads meanwhile."""
    gc.freeze()
    gc.set_threshold(10_000)


def _on(number: signal.Signals) -> threading.Event:
    """Set by the first such signal. A second stops the process as Ctrl-C does."""
    received = threading.Event()

    def handle(*_: object) -> None:
        signal.signal(number, signal.default_int_handler)
        threading.Thread(target=received.set).start()  # This thread may be holding the event's lock.

    signal.signal(number, handle)
    return received


@click.command()
def stop() -> None:
    """Stop the server that is using DATA_DIR. Runs that outlast DRAIN_SECONDS resume at the next start."""
    settings = load_deployment().settings
    data_dir, seconds = settings.data_dir, settings.drain_seconds + STOP_SECONDS
    if (process := recorded_process(data_dir)) is None:
        click.echo(f"No server is using {data_dir}.")
        return
    pid, machine = process
    if machine != socket.gethostname():
        raise click.ClickException(f"The server is process {pid} on {machine}. Stop it there.")
    os.kill(pid, signal.SIGTERM)
    try:
        with server_lock(data_dir).acquire(timeout=seconds):
            click.echo("The server has stopped.")
    except TimeoutError:
        raise click.ClickException(f"The server (process {pid}) has not stopped in {seconds:g} seconds.") from None
