"""Tepui's side of a run: a server with its own store, and an agent."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from launch import Service
from model import Scenario
from processes import Broken, Command, await_port, environment, free_port, running

INTERVAL = "2s"


@contextmanager
def server(tepui: Path, folder: Path, *options: str) -> Iterator[int]:
    """Gives its port. The store holds all that the server accepted by the time that this ends."""
    port = free_port()
    command: Command = [tepui, "serve", "--store=store", f"--listen=127.0.0.1:{port}", *options]
    with running(command, folder / "server.log", grace=30) as child:
        await_port(child, port)
        yield port


@contextmanager
def agent(tepui: Path, scenario: Scenario, service: Service, server_port: int, folder: Path) -> Iterator[None]:
    labels = ["--service=shop", "--host=lab"]
    interval = [] if scenario.by_webhook else [f"--interval={INTERVAL}"]
    command: Command = [tepui, "agent", f"--server=http://127.0.0.1:{server_port}", *labels, *interval]
    with running([*command, *service.agent_options], folder / "agent.log", grace=10):
        yield


def ask(tepui: Path, *arguments: str) -> list[dict[str, Any]]:
    """The rows that a command of Tepui's prints."""
    command: Command = [tepui, *arguments, "--format=json"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), check=False)
    if done.returncode:
        raise Broken(f"tepui {arguments[0]} exited with {done.returncode}: {done.stderr.strip()}")
    return list(json.loads(done.stdout))
