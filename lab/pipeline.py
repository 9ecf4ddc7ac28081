"""Tepui's side of a run: a server with its own store, and an agent."""

import json
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from launch import GC_LOG, Service
from model import Scenario
from processes import Broken, Command, await_port, environment, free_port, running

INTERVAL = "2s"
MEMORY_INTERVAL = "5s"
WATCHED = "watched"
TOO_LITTLE_DATA = 4


class Undecided(Broken):
    """Tepui had too little data to judge."""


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
    command: Command = [tepui, "agent", f"--server=http://127.0.0.1:{server_port}", *labels, *service.agent_options]
    with running([*command, *agent_options(scenario)], folder / "agent.log", grace=10):
        yield


def agent_options(scenario: Scenario) -> list[str]:
    if not scenario.memory:
        return [] if scenario.by_webhook else [f"--interval={INTERVAL}"]
    options = [f"--interval={MEMORY_INTERVAL}"]
    if scenario.runtime.jdk:
        options += ["--jvm-profile" if scenario.memory.by_profile else f"--follow={GC_LOG}", f"--watch={WATCHED}"]
    if scenario.memory.limit:
        options.append(f"--label=memory_limit={scenario.memory.limit}")
    return options


def ask(tepui: Path, *arguments: str) -> list[dict[str, Any]]:
    """The rows that a command of Tepui's prints."""
    return list(json.loads(printed(tepui, *arguments, "--format=json")))


def printed(tepui: Path, *arguments: str | Path) -> str:
    done = subprocess.run([tepui, *arguments], capture_output=True, text=True, env=environment(), check=False)
    if done.returncode:
        failure = Undecided if done.returncode == TOO_LITTLE_DATA else Broken
        raise failure(f"tepui {arguments[0]} exited with {done.returncode}: {done.stderr.strip()}")
    return done.stdout
