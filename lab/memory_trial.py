"""Runs one scenario about memory, and leaves its store, logs and heap dump in a folder."""

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from threading import Event

from captures import repeating, save_heap_profile, save_memory, timestamp
from launch import GC_LOG, HEAP_DUMP, Service, jcmd, launched
from model import Fault, MemoryRun, Scenario, Spell
from pipeline import WATCHED, agent, ask, server
from processes import Broken, await_port, in_background, pause, wait_until
from surroundings import Surroundings
from traffic import Traffic

# More than the agent's longest wait between two rounds.
ROUND_SECONDS = 7
HEAP_DUMP_PATIENCE_SECONDS = 120
# What -XX:+ExitOnOutOfMemoryError exits with.
OUT_OF_MEMORY_STATUS = 3


@dataclass(frozen=True)
class MemoryTrial:
    scenario: Scenario
    run: MemoryRun
    tepui: Path
    folder: Path
    captures: Path | None = None

    def collect(self) -> float | None:
        """Gives the true bytes a second of the leak, if one was planted."""
        around = Surroundings()
        with server(self.tepui, self.folder) as port, ExitStack() as collecting:
            with launched(self.scenario, around, self.folder) as service:
                collecting.callback(around.over.set)
                self.make_dump_folder(service)
                if not self.scenario.from_start:
                    await_port(service.child, service.port)
                collecting.enter_context(agent(self.tepui, self.scenario, service, port, self.folder))
                await_port(service.child, service.port)
                traffic = Traffic(service.port, around.over)
                with repeating(partial(self.observe, service)):
                    self.play(service, traffic, around)
                around.over.set()
            # The agent outlives the program, and sends the end of its log and its heap dump.
            pause(ROUND_SECONDS)
            if (self.folder / HEAP_DUMP).exists():
                self.await_heap_dump(port)
        self.check_evidence()
        if self.captures:
            save_memory(self.scenario, self.folder, self.captures, traffic.leak_rate())
        return traffic.leak_rate()

    def make_dump_folder(self, service: Service) -> None:
        """The folder's name gives a dump the JVM's `instance`. The JVM was given a link, since it had no id yet."""
        labelled = Path(WATCHED, f"instance={service.child.pid}")
        (self.folder / labelled).mkdir(parents=True)
        (self.folder / HEAP_DUMP).parent.symlink_to(labelled)

    def observe(self, service: Service) -> None:
        """Notes what shows a fault outside the GC log, apart from Tepui."""
        status = Path(f"/proc/{service.child.pid}/status").read_text()
        if resident := re.search(r"VmRSS:\s*(\d+) kB", status):
            with (self.folder / "resident.tsv").open("a") as file:
                print(timestamp(), int(resident[1]) * 1024, sep="\t", file=file)
        if self.captures and not self.scenario.runtime.jdk:
            save_heap_profile(service, self.folder)

    def play(self, service: Service, traffic: Traffic, around: Surroundings) -> None:
        traffic.add(self.scenario.usual)
        for number, spell in enumerate(self.run.spells, start=1):
            around.fault = Fault(failing=spell.failing)
            with pouring(traffic, spell):
                if wait_until(lambda: service.child.poll() is not None, spell.seconds):
                    break
                if number == len(self.run.spells) and not self.run.runs_out:
                    self.finish(service, traffic)
        if self.run.runs_out and service.child.poll() != OUT_OF_MEMORY_STATUS:
            raise Broken("the JVM did not run out of memory")

    def finish(self, service: Service, traffic: Traffic) -> None:
        """Takes a heap dump under traffic, as an operator does before restarting a JVM that leaks."""
        streams = [stream for spell in self.run.spells for stream in spell.streams]
        traffic.check_served([*(stream.path for stream in streams), *(each.path for each in self.scenario.usual)])
        expected, version = self.scenario.expected, self.scenario.runtime.jdk
        if not (version and expected and expected.retainers):
            return
        try:
            said = jcmd(version, service, "GC.heap_dump", HEAP_DUMP, timeout=HEAP_DUMP_PATIENCE_SECONDS)
        except subprocess.SubprocessError as error:
            raise Broken(f"no heap dump: {error}") from error
        if not (self.folder / HEAP_DUMP).exists():
            raise Broken(f"no heap dump: {said.decode()}")
        if self.run.by_profile:
            # A JVM that is killed loses the part of its recording that the agent has not read.
            pause(ROUND_SECONDS)

    def await_heap_dump(self, server_port: int) -> None:
        """A dump that the agent refuses, or never sends, is Tepui's miss and does not break the run."""
        count = "SELECT count(*) AS stacks FROM samples WHERE type = 'retained'"
        refusal = re.compile(rf"(WARN|ERROR).*{re.escape(Path(HEAP_DUMP).name)}")
        deadline = time.monotonic() + HEAP_DUMP_PATIENCE_SECONDS
        while time.monotonic() < deadline and not refusal.search((self.folder / "agent.log").read_text()):
            if ask(self.tepui, "sql", f"--server=http://127.0.0.1:{server_port}", count)[0]["stacks"]:
                return
            pause(2)

    def check_evidence(self) -> None:
        """With nothing collected, silence about a healthy run would prove nothing."""
        rows = "gc_events" if self.scenario.runtime.jdk else "samples WHERE type = 'inuse'"
        if not ask(self.tepui, "sql", f"--store={self.folder / 'store'}", f"SELECT count(*) AS n FROM {rows}")[0]["n"]:
            raise Broken(f"the agent collected no {rows}")
        if proof := self.run.proof:
            times = len(re.findall(proof.pattern, (self.folder / GC_LOG).read_text()))
            if times < proof.times:
                raise Broken(f"the fault did not happen: {GC_LOG} has {proof.pattern} {times} times of {proof.times}")


@contextmanager
def pouring(traffic: Traffic, spell: Spell) -> Iterator[None]:
    stop = Event()
    for stream in spell.streams:
        in_background(partial(traffic.pour, stream, stop))
    try:
        yield
    finally:
        stop.set()
