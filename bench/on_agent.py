"""What the agent costs at its defaults, beside a JVM of 200 threads and a Go service, and what it costs a JVM."""

import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from measure import ROOT, Row, agree, cpu_seconds, memory_mib, run
from servers import Server, background, free_port, serve
from setting import Setting

SECONDS = 300
WARM_UP_SECONDS = 15
SETTLE_SECONDS = 30
"""Starting Flight Recorder makes the JVM compile some code again, once."""
TURN_SECONDS = 60
"""Two of the agent's dumps, and one change of recordings."""
TURNS = 6


def rows(setting: Setting) -> Iterator[Row]:
    scratch, address = setting.scratch, f"127.0.0.1:{free_port()}"
    run("javac", "-d", scratch, ROOT / "bench/Busy.java")
    run("go", "build", "-C", ROOT / "tests/clients/go", "-buildvcs=false", "-o", scratch, "./plain")
    java = ["java", "-Xmx128m", f"-Xlog:gc*:file={scratch}/gc.log:time,uptime,level,tags", "-cp", str(scratch)]
    targets = [f"--jvm={scratch.name}.* Busy", f"--follow={scratch}/gc.log", f"--scrape=http://{address}"]
    with (
        background(*java, "Busy", str(2 * SECONDS), "0", "200"),
        background(scratch / "plain", address),
        serve(setting.binary, scratch / "store") as server,
        background(setting.binary, "agent", f"--server={server.url}", f"--spool={scratch}/spool", *targets) as agent,
    ):
        time.sleep(SECONDS)
        cpu, peak = cpu_seconds(agent.pid) / SECONDS, memory_mib(agent.pid, "VmHWM")
        formats = server.sql("SELECT DISTINCT format FROM profiles ORDER BY 1")
        agree("what was collected", formats, [["gc-log"], ["goroutines"], ["hotspot"], ["pprof"], ["process-memory"]])
    yield Row(f"The agent, for {SECONDS // 60} minutes", f"{cpu:.2%} of a core, {peak:.0f} MiB", "", "")


def recorder_seconds(pid: int) -> float:
    """The CPU time of Flight Recorder's own threads."""
    nanoseconds = 0
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(FileNotFoundError, ProcessLookupError):
            if (task / "comm").read_text().startswith("JFR "):
                nanoseconds += int((task / "schedstat").read_text().split()[0])
    return nanoseconds / 1e9


def progress(jvm: "subprocess.Popen[str]", *, is_profiled: bool) -> tuple[float, int]:
    """The CPU seconds that a JVM of Requests.java has used, and the requests that it has served.

    On JDK 17 a thread of Flight Recorder goes on polling after a recording. Counted in the control, it would hide the cost.
    """
    assert jvm.stdin
    assert jvm.stdout
    print(file=jvm.stdin, flush=True)
    return cpu_seconds(jvm.pid) - (0 if is_profiled else recorder_seconds(jvm.pid)), int(jvm.stdout.readline())


def turn(
    setting: Setting, server: Server, jvms: list["subprocess.Popen[str]"], profiled: int, seconds: int
) -> list[float]:
    """Each JVM's CPU seconds for a request, while the agent profiles one of them."""
    target = [f"--jvm={setting.scratch.name}.* Requests {profiled}", "--jvm-profile", "--log-level=warn"]
    with background(setting.binary, "agent", f"--server={server.url}", f"--spool={setting.scratch}/spool", *target):
        time.sleep(SETTLE_SECONDS)
        before = [progress(jvm, is_profiled=jvm is jvms[profiled]) for jvm in jvms]
        time.sleep(seconds)
        after = [progress(jvm, is_profiled=jvm is jvms[profiled]) for jvm in jvms]
    return [(cpu - was) / (served - had) for (was, had), (cpu, served) in zip(before, after, strict=True)]


def profile_rows(setting: Setting) -> Iterator[Row]:
    """Two JVMs of the `java` on the PATH do the same work side by side, and take turns at being profiled.

    A noisy moment falls on both, and a JVM that compiled better code has it in both of its turns. So over two turns, the
    product of the ratios of profiled to unprofiled holds only the cost, squared.
    """
    scratch = setting.scratch
    run("javac", "--release=8", "-d", scratch, ROOT / "bench/Requests.java")
    command: list[str | Path] = ["java", "-Xms256m", "-Xmx256m", "-XX:+UseG1GC", "-cp", scratch, "Requests"]
    with (
        background(*command, "0") as one,
        background(*command, "1") as other,
        serve(setting.binary, scratch / "profiles") as server,
    ):
        for profiled in (0, 1):
            turn(setting, server, [one, other], profiled, WARM_UP_SECONDS)
        turns = [turn(setting, server, [one, other], number % 2, TURN_SECONDS) for number in range(TURNS)]
        types = server.sql("SELECT DISTINCT type FROM samples WHERE type IN ('alloc', 'cpu', 'io') ORDER BY 1")
        agree("what was profiled", types, [["alloc"], ["cpu"], ["io"]])
    pairs = zip(turns[::2], turns[1::2], strict=True)
    costs = [(first[0] / first[1] * second[1] / second[0]) ** 0.5 - 1 for first, second in pairs]
    request = statistics.mean(each[1 - number % 2] for number, each in enumerate(turns))
    ours = f"{statistics.mean(costs):+.1%} CPU ({min(costs):+.1%} to {max(costs):+.1%})"
    yield Row(f"`--jvm-profile`, to a JVM whose requests take {request * 1000:.2f} ms", ours, "", "")
