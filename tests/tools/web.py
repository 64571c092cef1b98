"""A web server on loopback that serves what a test gives it."""

import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.seen.append((self.headers["Host"], self.path))
        status, headers, body = self.server.pages.get(self.path.partition("?")[0], (404, {}, b""))
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        with suppress(OSError):
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def web_server(tls=None):
    """Fill its `pages` with (status, headers, body) by path. `seen` lists the host and path of each request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as web:
        if tls:
            web.socket = tls.wrap_socket(web.socket, server_side=True)
        web.pages, web.seen, web.url = {}, [], f"http://127.0.0.1:{web.server_port}"
        threading.Thread(target=web.serve_forever, args=[0.02], daemon=True).start()
        yield web
        web.shutdown()
