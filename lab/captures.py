"""Saves a run's dumps as the runtime's own tools print them, so that they can be replayed without the program."""

import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Lock

from install import jdk
from launch import PY_SPY, Service
from model import Program, Scenario
from processes import Command, in_background

EVERY_SECONDS = 3
TRUTH = "truth.tsv"
truth_lock = Lock()


def capture_of(scenario: Scenario, folder: Path) -> Path:
    """Where the dumps that show all of the scenario's threads are saved."""
    if scenario.runtime.virtual_threads:
        return folder / f"{scenario.name}.json"
    return folder / (f"{scenario.name}.txt" if scenario.runtime.jdk else scenario.name)


@contextmanager
def capturing(scenario: Scenario, service: Service, into: Path) -> Iterator[None]:
    """Replaces the scenario's earlier captures, and only if the run ends well."""
    stop = Event()
    with TemporaryDirectory(dir=into, prefix=".") as scratch:

        def keep_dumping() -> None:
            # jcmd's signal would end a JVM that has only just been started.
            due = time.monotonic() + 1
            while not stop.wait(due - time.monotonic()):
                due = time.monotonic() + EVERY_SECONDS
                # A program that is starting may not answer yet.
                with suppress(OSError, subprocess.SubprocessError):
                    dump(scenario, service, Path(scratch))

        thread = in_background(keep_dumping)
        try:
            yield
        finally:
            stop.set()
            thread.join()
        for made in Path(scratch).iterdir():
            shutil.rmtree(into / made.name, ignore_errors=True)
            made.replace(into / made.name)
    write_truth(scenario, into / TRUTH)


def dump(scenario: Scenario, service: Service, into: Path) -> None:
    runtime, pid = scenario.runtime, str(service.child.pid)
    now = datetime.now(UTC).strftime("%Y-%m-%dT%H-%M-%SZ")
    if runtime.jdk:
        jcmd: Command = [jdk(runtime.jdk) / "jcmd", "-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC", pid]
        with (into / f"{scenario.name}.txt").open("ab") as file:
            file.write(output([*jcmd, "Thread.print"]))
        if runtime.virtual_threads:
            folder = into / f"{scenario.name}.json"
            folder.mkdir(exist_ok=True)
            output([*jcmd, "Thread.dump_to_file", "-format=json", folder / f"{now}.json"])
        return
    if runtime.program is Program.GO:
        connection = HTTPConnection("127.0.0.1", service.port, timeout=20)
        connection.request("GET", "/debug/pprof/goroutine?debug=2", headers={"Connection": "close"})
        text = connection.getresponse().read()
    else:
        text = output([PY_SPY, "dump", "--pid", pid])
    (into / scenario.name).mkdir(exist_ok=True)
    (into / scenario.name / f"{now}.txt").write_bytes(text)


def output(command: Command) -> bytes:
    return subprocess.run(command, capture_output=True, check=True, timeout=20).stdout


def write_truth(scenario: Scenario, file: Path) -> None:
    expected = scenario.expected
    truth = f"{expected.kind}\t{expected.site or expected.pool}" if expected else "healthy\t"
    with truth_lock:
        lines = file.read_text().splitlines() if file.exists() else []
        others = [line for line in lines if line.split("\t")[0] != scenario.name]
        file.write_text("\n".join(sorted([*others, f"{scenario.name}\t{truth}"])) + "\n")
