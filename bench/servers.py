"""Starts servers on loopback, and calls them."""

import http.client
import json
import os
import re
import socket
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from measure import ROOT, clean_environment

JSON = {"Content-Type": "application/json"}
PATIENCE_SECONDS = 120


class Server:
    """Keeps a connection for each calling thread."""

    def __init__(self, url: str, pid: int = 0) -> None:
        self.url, self.pid = url.rstrip("/"), pid
        self.connections = threading.local()

    def call(self, path: str, body: bytes | None = None, headers: dict[str, str] | None = None) -> bytes:
        if not hasattr(self.connections, "own"):
            self.connections.own = http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=600)
        connection: http.client.HTTPConnection = self.connections.own
        try:
            connection.request("POST" if body else "GET", path, body, headers or {})
            answer = connection.getresponse()
        except ConnectionError:
            # The server may close a connection that was idle.
            connection.close()
            connection.request("POST" if body else "GET", path, body, headers or {})
            answer = connection.getresponse()
        said = answer.read()
        if answer.status != 200:
            raise RuntimeError(f"{self.url}{path}: {answer.status} {said[:500]!r}")
        return said

    def ask(self, query: str) -> bytes:
        return self.call("/api/v1/sql", json.dumps({"sql": query, "format": "full"}).encode(), JSON)

    def sql(self, query: str) -> list[list[Any]]:
        return list(json.loads(self.ask(query))["rows"])

    def metric(self, name: str) -> float:
        return float(re.findall(rf"^{name} (.*)$", self.call("/metrics").decode(), re.MULTILINE)[0])

    def await_stored(self, profiles: int) -> None:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while self.metric("tepui_stored_profiles_total") < profiles:
            if time.monotonic() > deadline:
                raise RuntimeError(f"{profiles} profiles were not stored within {PATIENCE_SECONDS} s")
            time.sleep(0.1)


@contextmanager
def background(*command: str | Path) -> Iterator["subprocess.Popen[str]"]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=clean_environment()) as child:
        try:
            yield child
        finally:
            child.terminate()


@contextmanager
def serve(binary: Path, store: Path, *options: str) -> Iterator[Server]:
    with background(binary, "serve", "--store", store, "--listen=127.0.0.1:0", "--log-level=warn", *options) as child:
        assert child.stdout
        yield Server(child.stdout.readline().split()[-1], child.pid)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def kafka(state: Path) -> Iterator[Server]:
    """Its `url` is the broker's address."""
    settings = {"DIR": state, "PORT": free_port(), "CONTROLLER_PORT": free_port()}
    variables = os.environ | {f"TEPUI_LOCAL_KAFKA_{name}": str(value) for name, value in settings.items()}
    launcher = ROOT / "deploy/local-kafka"
    try:
        address = subprocess.check_output([launcher, "start"], env=variables, text=True).split()[-1]
        yield Server(address, int((state / "pid").read_text()))
    finally:
        subprocess.run([launcher, "stop"], env=variables, check=False)
