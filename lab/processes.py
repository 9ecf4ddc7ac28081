"""Starts child processes, and ends exactly those."""

import os
import random
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Event, Thread
from typing import IO

Command = Sequence[str | Path]
Child = subprocess.Popen[bytes]

# Set on an interrupt, so that each scenario unwinds and ends its own children.
interrupted = Event()
# Below the ports that Linux gives to other sockets, so that one stays free while a program starts.
UNUSED_PORTS = iter(random.sample(range(20000, 32768), 5000))


class Broken(Exception):
    """The scenario did not run as written, so it says nothing about the findings."""


def environment(variables: Mapping[str, str] | None = None) -> dict[str, str]:
    """Leaves out what would configure Tepui, or send a call on loopback through a proxy."""
    kept = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("TEPUI_", "OTEL_")) and not name.lower().endswith("_proxy")
    }
    return kept | dict(variables or {})


@contextmanager
def running(
    command: Command,
    log: Path,
    variables: Mapping[str, str] | None = None,
    stdout: int | IO[bytes] | None = None,
    grace: float = 0,
    may_exit: bool = False,
) -> Iterator[Child]:
    """Runs in the log's folder. At the end the child has `grace` seconds to stop, and then its group is killed."""
    with log.open("ab") as file:
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=stdout or file,
            stderr=file,
            cwd=log.parent,
            env=environment(variables),
            start_new_session=True,
        )
    try:
        yield child
        if child.poll() is not None and not may_exit:
            raise Broken(f"{Path(command[0]).name} exited with {child.returncode}; see {log.name}")
    finally:
        if grace:
            child.terminate()
            with suppress(subprocess.TimeoutExpired):
                child.wait(grace)
        if child.poll() is None:
            os.killpg(child.pid, signal.SIGKILL)
            child.wait()


def output(command: Command, timeout: float = 20) -> bytes:
    return subprocess.run(command, capture_output=True, check=True, timeout=timeout).stdout


def in_background(work: Callable[[], object]) -> Thread:
    thread = Thread(target=work, daemon=True)
    thread.start()
    return thread


def pause(seconds: float) -> None:
    if interrupted.wait(seconds):
        raise Broken("interrupted")


def wait_until(condition: Callable[[], bool], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        pause(0.1)
    return True


def free_port() -> int:
    for port in UNUSED_PORTS:
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise Broken("no port is free")


def await_port(child: Child, port: int) -> None:
    def listens() -> bool:
        if child.poll() is not None:
            raise Broken(f"the process for port {port} exited with {child.returncode} while starting; see the logs")
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    if not wait_until(listens, 120):
        raise Broken(f"nothing listens on port {port} after 120 s")
