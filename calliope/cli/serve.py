import logging
import os
import signal
import time
from contextlib import suppress

import click

from calliope.core.address import recorded_pid, server_lock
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

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(deployment.settings, deployment.register) as url:
        log.info("Calliope is at %s (API reference: %s/api/docs). Data: %s", url, url, deployment.settings.data_dir)
        while True:
            time.sleep(3600)


@click.command()
def stop() -> None:
    """Stop the server that is using DATA_DIR. Its runs resume at the next start."""
    data_dir = load_deployment().settings.data_dir
    if (pid := recorded_pid(data_dir)) is None:
        click.echo(f"No server is using {data_dir}.")
        return
    os.kill(pid, signal.SIGTERM)
    try:
        with server_lock(data_dir).acquire(timeout=STOP_SECONDS):
            click.echo("The server has stopped.")
    except TimeoutError:
        raise click.ClickException(f"The server (process {pid}) has not stopped in {STOP_SECONDS} seconds.") from None
