"""What a program depends on: its partners, the network to its database, and the reader of its log.

Each behaves well until a fault is planted.
"""

import random
import socket
import socketserver
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Event
from typing import IO
from urllib.parse import urlsplit

from model import Fault
from processes import in_background

# The least and the most that a healthy partner takes to answer.
QUICK_SECONDS = (0.01, 0.05)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(handler: type[socketserver.BaseRequestHandler]) -> Iterator[int]:
    with Server(("127.0.0.1", 0), handler) as server:
        in_background(lambda: server.serve_forever(poll_interval=0.1))
        try:
            yield server.server_port
        finally:
            server.shutdown()


class QuietHandler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        # The program is killed with calls in flight.
        with suppress(ConnectionError):
            super().handle()

    def answer(self, status: int) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.send_header("Content-Length", "1")
        self.end_headers()
        self.wfile.write(b"1")

    def log_message(self, format: str, *args: object) -> None:
        pass


class Surroundings:
    def __init__(self) -> None:
        self.fault = Fault()
        self.over = Event()

    def partners(self) -> type[QuietHandler]:
        """Answers any path with the number 1."""
        around = self

        class Partner(QuietHandler):
            def do_GET(self) -> None:
                path = urlsplit(self.path).path
                if path in around.fault.failing:
                    around.over.wait(QUICK_SECONDS[0])
                    self.answer(503)
                    return
                slow = around.fault.slow.get(path, 0) * random.uniform(0.8, 1.2)
                around.over.wait(slow or random.uniform(*QUICK_SECONDS))
                self.answer(200)

        return Partner

    def network_to(self, port: int) -> type[socketserver.BaseRequestHandler]:
        around = self

        class Relay(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                with socket.create_connection(("127.0.0.1", port)) as database:
                    in_background(lambda: around.relay(self.request, database, delayed=False))
                    around.relay(database, self.request, delayed=True)

        return Relay

    def relay(self, source: socket.socket, sink: socket.socket, delayed: bool) -> None:
        with suppress(OSError):
            while data := source.recv(65536):
                if delayed:
                    self.over.wait(self.fault.database_delay)
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def read_log(self, pipe: IO[bytes], log: Path) -> None:
        with pipe, log.open("ab", buffering=0) as file:
            for line in pipe:
                file.write(line)
                if rate := self.fault.log_bytes_per_second:
                    self.over.wait(len(line) / rate)
