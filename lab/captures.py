"""Saves a run's dumps as the runtime's own tools print them, so that they can be replayed without the program."""

import gzip
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from http.client import HTTPConnection
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Lock

from launch import GC_LOG, HEAP_DUMP, PY_SPY, Service, jcmd
from model import Expected, Program, Scenario
from processes import in_background, output

EVERY_SECONDS = 3
TRUTH = "truth.tsv"
HEAP_PROFILES = "heap-profiles"
truth_lock = Lock()


def capture_of(scenario: Scenario, folder: Path) -> Path:
    """Where the dumps that show all of the scenario's threads are saved, or the evidence about its memory."""
    if scenario.memory:
        return folder / scenario.name
    if scenario.runtime.virtual_threads:
        return folder / f"{scenario.name}.json"
    return folder / (f"{scenario.name}.txt" if scenario.runtime.jdk else scenario.name)


def replayable(scenario: Scenario) -> bool:
    """Only the agent reads a process's own size, so no capture shows a fault that lies there."""
    expected = scenario.expected
    return not (expected and (expected.area == "native" or expected.kind == "memory_limit"))


@contextmanager
def repeating(work: Callable[[], None]) -> Iterator[None]:
    stop = Event()

    def repeat() -> None:
        # jcmd's signal would end a JVM that has only just been started.
        due = time.monotonic() + 1
        while not stop.wait(due - time.monotonic()):
            due = time.monotonic() + EVERY_SECONDS
            # A program that is starting may not answer yet.
            with suppress(OSError, subprocess.SubprocessError):
                work()

    thread = in_background(repeat)
    try:
        yield
    finally:
        stop.set()
        thread.join()


@contextmanager
def capturing(scenario: Scenario, service: Service, into: Path) -> Iterator[None]:
    """Replaces the scenario's earlier captures, and only if the run ends well."""
    with TemporaryDirectory(dir=into, prefix=".") as scratch:
        with repeating(lambda: dump(scenario, service, Path(scratch))):
            yield
        for made in Path(scratch).iterdir():
            shutil.rmtree(into / made.name, ignore_errors=True)
            made.replace(into / made.name)
    write_truth(scenario, into / TRUTH)


def dump(scenario: Scenario, service: Service, into: Path) -> None:
    runtime, pid = scenario.runtime, str(service.child.pid)
    now = timestamp()
    if runtime.jdk:
        with (into / f"{scenario.name}.txt").open("ab") as file:
            file.write(jcmd(runtime.jdk, service, "Thread.print"))
        if runtime.virtual_threads:
            folder = into / f"{scenario.name}.json"
            folder.mkdir(exist_ok=True)
            jcmd(runtime.jdk, service, "Thread.dump_to_file", "-format=json", folder / f"{now}.json")
        return
    if runtime.program is Program.GO:
        text = fetch(service, "/debug/pprof/goroutine?debug=2")
    else:
        text = output([PY_SPY, "dump", "--pid", pid])
    (into / scenario.name).mkdir(exist_ok=True)
    (into / scenario.name / f"{now}.txt").write_bytes(text)


def save_heap_profile(service: Service, folder: Path) -> None:
    (folder / HEAP_PROFILES).mkdir(exist_ok=True)
    (folder / HEAP_PROFILES / f"{timestamp()}.pb.gz").write_bytes(fetch(service, "/debug/pprof/heap"))


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H-%M-%SZ")


def fetch(service: Service, path: str) -> bytes:
    connection = HTTPConnection("127.0.0.1", service.port, timeout=20)
    connection.request("GET", path, headers={"Connection": "close"})
    return connection.getresponse().read()


def save_memory(scenario: Scenario, folder: Path, into: Path, true_rate: float | None) -> None:
    """Copies the evidence of a memory run that ended well. Files keep their times, since a heap dump is dated by it."""
    capture = capture_of(scenario, into)
    shutil.rmtree(capture, ignore_errors=True)
    capture.mkdir()
    for file in (*folder.glob(GC_LOG), *folder.glob(f"{HEAP_PROFILES}/*")):
        shutil.copy2(file, capture)
    for heap_dump in folder.glob(HEAP_DUMP):
        packed = capture / f"{heap_dump.name}.gz"
        with heap_dump.open("rb") as source, gzip.open(packed, "wb", compresslevel=1) as sink:
            shutil.copyfileobj(source, sink)
        shutil.copystat(heap_dump, packed)
    write_truth(scenario, into / TRUTH, true_rate)


def write_truth(scenario: Scenario, file: Path, true_rate: float | None = None) -> None:
    expected = scenario.expected or Expected("healthy")
    fields = [scenario.name, expected.kind, expected.place]
    if scenario.memory:
        fields += [expected.urgency, f"{true_rate:.0f}" if true_rate else ""]
    with truth_lock:
        lines = file.read_text().splitlines() if file.exists() else []
        others = [line for line in lines if line.split("\t")[0] != scenario.name]
        file.write_text("\n".join(sorted([*others, "\t".join(fields)])) + "\n")


def read_true_rate(scenario: Scenario, file: Path) -> float | None:
    for line in file.read_text().splitlines():
        name, *_, rate = line.split("\t")
        if name == scenario.name and rate:
            return float(rate)
    return None
