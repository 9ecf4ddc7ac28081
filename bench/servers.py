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

    def await_metric(self, name: str, least: float) -> float:
        """Gives up once the metric has stood still for too long."""
        last, changed = -1.0, time.monotonic()
        while (value := self.metric(name)) < least:
            if value != last:
                last, changed = value, time.monotonic()
            if time.monotonic() > changed + PATIENCE_SECONDS:
                raise RuntimeError(f"{name} has stood at {value}, under {least}, for {PATIENCE_SECONDS} s")
            time.sleep(0.1)
        return value

    def await_stored(self, profiles: int) -> None:
        self.await_metric("tepui_stored_profiles_total", profiles)


@contextmanager
def background(*command: str | Path, variables: dict[str, str] | None = None) -> Iterator["subprocess.Popen[str]"]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, env=clean_environment(variables)) as child:
        try:
            yield child
        finally:
            child.terminate()


@contextmanager
def serve(binary: Path, store: Path | str, *options: str, variables: dict[str, str] | None = None) -> Iterator[Server]:
    quiet = ["--listen=127.0.0.1:0", "--log-level=warn"]
    with background(binary, "serve", "--store", store, *quiet, *options, variables=variables) as child:
        assert child.stdout
        yield Server(child.stdout.readline().split()[-1], child.pid)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


@contextmanager
def launched(name: str, state: Path, *ports: str) -> Iterator[str]:
    """Runs one of the launchers in `deploy/` on free ports, and gives the address that it prints."""
    settings = {"DIR": str(state)} | {port: str(free_port()) for port in ports}
    variables = os.environ | {f"TEPUI_LOCAL_{name.upper()}_{setting}": value for setting, value in settings.items()}
    launcher = ROOT / f"deploy/local-{name}"
    try:
        yield subprocess.check_output([launcher, "start"], env=variables, text=True).split()[-1]
    finally:
        subprocess.run([launcher, "stop"], env=variables, check=False)


@contextmanager
def kafka(state: Path) -> Iterator[Server]:
    """Its `url` is the broker's address."""
    with launched("kafka", state, "PORT", "CONTROLLER_PORT") as address:
        yield Server(address, int((state / "pid").read_text()))


@contextmanager
def s3(state: Path) -> Iterator[dict[str, str]]:
    """Gives the variables by which its bucket `tepui` is reached."""
    credentials = {"AWS_ACCESS_KEY_ID": "tepui-test", "AWS_SECRET_ACCESS_KEY": "tepui-test-secret"}
    with launched("s3", state, "PORT") as endpoint:
        yield credentials | {"AWS_ENDPOINT": endpoint, "AWS_ALLOW_HTTP": "true"}
