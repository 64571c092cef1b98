"""Serves the API with Waitress, a production WSGI server that streams and runs on every platform."""

import json
import logging
import socket
import threading
import time
from typing import Any
from urllib.parse import urlsplit

from flask import Flask
from waitress import wasyncore
from waitress.channel import HTTPChannel
from waitress.server import create_server
from waitress.task import ErrorTask

from calliope.core.errors import StartupError
from calliope.core.settings import Settings

# It warns whenever a request has to wait an instant for a thread.
logging.getLogger("waitress.queue").setLevel(logging.ERROR)

# Each request that waits holds a thread. These are kept for health, cancel and reads.
SPARE_THREADS = 16
SPARE_CONNECTIONS = 600
RECEIVE_BYTES = 1 << 20  # At the default of 8 kB, a large upload spends its time in the event loop.
LAST_REQUESTS_SECONDS = 2


def listen(settings: Settings) -> socket.socket:
    host, port = settings.calliope_host, settings.port
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise StartupError(f"PORT: cannot listen on {host}:{port} ({error.strerror}). Choose another.") from None


class HttpServer:
    def __init__(self, app: Flask, listener: socket.socket, settings: Settings) -> None:
        host, port = listener.getsockname()[:2]
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        self._sockets: dict[Any, Any] = {}
        server: Any = create_server(
            app,
            map=self._sockets,
            sockets=[listener],
            threads=settings.max_waiting_requests + SPARE_THREADS,
            connection_limit=settings.max_waiting_requests + SPARE_CONNECTIONS,
            # The path may come with the prefix, or a proxy may have taken it off.
            url_prefix=urlsplit(settings.public_url or "").path,
            # No header is believed, but a server without keys must see that there is a proxy.
            clear_untrusted_proxy_headers=False,
            asyncore_use_poll=True,
            channel_request_lookahead=1,  # Without it, a client that has hung up is not noticed.
            recv_bytes=RECEIVE_BYTES,
            ident="calliope",
            max_request_body_size=int(max(settings.max_upload_mb, settings.max_body_mb) * 2**20) + 1,
        )
        server.channel_class = _Channel
        self._server = server
        self._thread = threading.Thread(target=self._server.run, name="http", daemon=True)
        self._thread.start()

    def wait_for_replies(self, seconds: float) -> None:
        """Until no request is being served or sent."""
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and any(
            channel.requests or channel.total_outbufs_len for channel in list(self._server.active_channels.values())
        ):
            time.sleep(0.05)

    def close(self) -> None:
        # The workers go first: one that ends a request wakes the loop, through a pipe that must still be open.
        self._server.task_dispatcher.shutdown(timeout=LAST_REQUESTS_SECONDS)
        # Sockets may be closed only from the loop's own thread. The loop ends when it has none.
        trigger = self._server.trigger
        with trigger.lock:  # Else a request that ends now wakes the loop, which closes the trigger before we pull it.
            trigger.thunks.append(lambda: wasyncore.close_all(self._sockets))
            trigger.pull_trigger()
        self._thread.join(timeout=2)


class _JsonErrorTask(ErrorTask):
    """Waitress refuses some requests before Flask sees them. Those get the API's error shape too."""

    def execute(self: Any) -> None:
        error = self.request.error
        if error.code == 413:
            notice = {
                "code": "too_large",
                "message": "The request is too large. MAX_UPLOAD_MB sets the limit for files.",
            }
        else:
            notice = {"code": error.reason.lower().replace(" ", "_"), "message": f"{error.reason}: {error.body}"}
        body = json.dumps({"error": notice}).encode()
        self.status = f"{error.code} {error.reason}"
        self.response_headers.append(("Content-Type", "application/json"))
        self.set_close_on_finish()
        self.content_length = len(body)
        self.write(body)


class _Channel(HTTPChannel):
    error_task_class = _JsonErrorTask
