import logging
import signal
import time
from contextlib import suppress

import click

from calliope.cli.deployment import load_deployment, start_logging

log = logging.getLogger(__name__)


@click.command()
def serve() -> None:
    """Run the server."""
    deployment = load_deployment()
    start_logging(deployment.settings.log_level)
    from calliope.app import serving

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), serving(deployment.settings, deployment.register) as url:
        log.info("Calliope is at %s (API reference: %s/api/docs). Data: %s", url, url, deployment.settings.data_dir)
        while True:
            time.sleep(3600)
