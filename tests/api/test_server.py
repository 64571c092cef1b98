import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
from flask import Flask

from calliope.api.server import HttpServer, listen
from calliope.core.settings import Settings


def test_a_request_that_is_about_to_end_is_answered_before_the_server_closes(tmp_path):
    app, arrived = Flask(__name__), threading.Event()

    @app.get("/")
    def nearly_done():
        arrived.set()
        time.sleep(0.1)
        return "done"

    settings = Settings(port=0, data_dir=tmp_path, llm_provider="embedded")
    server = HttpServer(app, listen(settings), settings)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(httpx.get, server.url, trust_env=False)
        assert arrived.wait(30)
        server.close()
    assert reply.result().text == "done"
