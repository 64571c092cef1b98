"""Asks the server to do what the sandbox forbids. It uses Jupyter's `stdin` socket, since no cell may ask for input."""

import itertools
import json
import threading
from typing import Any

import zmq

from . import HOST_IDENTITY, MAX_CALL_BYTES


class ToolError(Exception):
    pass


class Host:
    def __init__(self, socket: "zmq.Socket[bytes]") -> None:
        self._socket = socket
        self._numbers = itertools.count(1)
        self._calling = threading.Lock()
        self._greeted = False

    def call(self, tool: str, /, **arguments: Any) -> Any:
        number = next(self._numbers)
        request = json.dumps({"number": number, "tool": tool, "arguments": arguments}, default=plain).encode()
        if len(request) > MAX_CALL_BYTES:
            raise ToolError(f"The arguments of {tool} are over {MAX_CALL_BYTES // 10**6} MB.")
        with self._calling:
            if not self._greeted:  # Until the server has spoken, the socket would drop what is sent to it.
                self._receive()
                self._greeted = True
            self._socket.send_multipart([HOST_IDENTITY, request])
            while (reply := self._receive()).get("number") != number:
                pass  # It answers a call that was interrupted.
        if "error" in reply:
            raise (FileNotFoundError if reply["code"] == "file_not_found" else ToolError)(reply["error"])
        return reply["result"]

    def _receive(self) -> Any:
        while not self._socket.poll(100):  # On Windows a longer wait could not be interrupted.
            pass
        return json.loads(self._socket.recv_multipart()[-1])


def plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, set | range) else str(value)
