"""How each program is started, and how the agent is pointed at that one process."""

import shlex
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from install import CACHE, SOURCES, class_path, jdk
from model import Program, Scenario
from processes import Child, Command, await_port, free_port, in_background, output, running
from surroundings import Surroundings, serving

MAIN_CLASSES = {
    Program.SPRING: "shop.ShopApplication",
    Program.JETTY: "shop.Warehouse",
    Program.BILLING: "shop.Billing",
}
PY_SPY = CACHE / "python/bin/py-spy"
# These are in the run's folder, where the program and the agent both work.
GC_LOG = "gc.log"
HEAP_DUMP = "heap-dumps/heap.hprof"


@dataclass(frozen=True)
class Service:
    child: Child
    port: int
    agent_options: tuple[str, str]


@contextmanager
def launched(scenario: Scenario, around: Surroundings, folder: Path) -> Iterator[Service]:
    """Gives the service as soon as its process exists, before it listens."""
    runtime, port, mark = scenario.runtime, free_port(), uuid.uuid4().hex
    with ExitStack() as stack:
        partners = stack.enter_context(serving(around.partners()))
        variables = {"SERVER_PORT": str(port), "PARTNERS": f"http://127.0.0.1:{partners}", **scenario.settings}
        if runtime.virtual_threads:
            variables["SPRING_THREADS_VIRTUAL_ENABLED"] = "true"
        if scenario.fault.database_delay:
            variables["SPRING_DATASOURCE_URL"] = stack.enter_context(remote_database(scenario, around, folder))

        command: Command
        if runtime.jdk:
            # Two processors on any machine, since they set the number of carriers and of the JVM's own threads.
            flags = ["-Xmx256m", "-XX:ActiveProcessorCount=2", f"-Dlab.run={mark}", *memory_flags(scenario)]
            command = [jdk(runtime.jdk) / "java", *flags, "-cp", class_path(runtime.program)]
            command.append(MAIN_CLASSES[runtime.program])
        elif runtime.program is Program.GO:
            command = [CACHE / "go/shop"]
        else:
            command = [CACHE / "python/bin/python", "-B", "-m", "shop.app"]
            variables["PYTHONPATH"] = str(SOURCES / "python")

        log = folder / "program.log"
        runs_out = bool(scenario.memory and scenario.memory.runs_out)
        child = stack.enter_context(running(command, log, variables, stdout=subprocess.PIPE, may_exit=runs_out))
        pipe = child.stdout
        assert pipe
        in_background(lambda: around.read_log(pipe, log))
        if runtime.jdk:
            yield Service(child, port, ("--jvm", rf"lab\.run={mark}"))
        elif runtime.program is Program.GO:
            yield Service(child, port, ("--scrape", f"http://127.0.0.1:{port}"))
        else:
            yield Service(child, port, ("--exec", shlex.join([str(PY_SPY), "dump", "--pid", str(child.pid)])))


def memory_flags(scenario: Scenario) -> list[str]:
    if not scenario.memory:
        return []
    flags = scenario.memory.jvm_options.split()
    if scenario.runtime.jdk == 8:
        flags += [f"-Xloggc:{GC_LOG}", "-XX:+PrintGCDetails", "-XX:+PrintGCDateStamps"]
    else:
        flags.append(f"-Xlog:gc*:file={GC_LOG}:time,uptime,level,tags")
    # An OutOfMemoryError that nobody planted then breaks the run, and cannot pass unseen.
    flags.append("-XX:+ExitOnOutOfMemoryError")
    if scenario.memory.runs_out:
        flags += ["-XX:+HeapDumpOnOutOfMemoryError", f"-XX:HeapDumpPath={HEAP_DUMP}"]
    return flags


def jcmd(version: int, service: Service, *arguments: str | Path, timeout: float = 20) -> bytes:
    light = ["-J-XX:TieredStopAtLevel=1", "-J-XX:+UseSerialGC"]
    return output([jdk(version) / "jcmd", *light, str(service.child.pid), *arguments], timeout)


@contextmanager
def remote_database(scenario: Scenario, around: Surroundings, folder: Path) -> Iterator[str]:
    """Runs H2 as a server behind a relay, and gives its JDBC URL."""
    assert scenario.runtime.jdk
    port = free_port()
    java = [jdk(scenario.runtime.jdk) / "java", "-Xmx128m", "-Dh2.bindAddress=127.0.0.1"]
    server = ["org.h2.tools.Server", "-tcp", "-tcpPort", str(port), "-ifNotExists", "-baseDir", "."]
    command: Command = [*map(str, java), "-cp", class_path(scenario.runtime.program), *server]
    with running(command, folder / "database.log") as child, serving(around.network_to(port)) as relay:
        await_port(child, port)
        yield f"jdbc:h2:tcp://127.0.0.1:{relay}/mem:shop"
