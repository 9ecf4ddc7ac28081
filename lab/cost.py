"""Holds the cores of `tepui cost` against the kernel's count, for real programs under each profiler."""

import argparse
import fnmatch
import json
import os
import subprocess
import tempfile
import time
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

PROGRAMS = Path(__file__).resolve().parent / "programs/burn"
SECONDS = 20
WARM_UP_SECONDS = 4

Program = subprocess.Popen[str]


def call(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, capture_output=True, text=True).stdout


@contextmanager
def running(command: list[str]) -> Iterator[Program]:
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as program:
        try:
            time.sleep(WARM_UP_SECONDS)
            yield program
        finally:
            program.kill()


def cpu_seconds(program: Program) -> float:
    fields = Path(f"/proc/{program.pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def thread_nanos(program: Program) -> Counter[str]:
    """The nanoseconds that the threads of each name have run. The main thread is `main`."""
    used: Counter[str] = Counter()
    for task in Path(f"/proc/{program.pid}/task").iterdir():
        name = "main" if task.name == str(program.pid) else (task / "comm").read_text().strip()
        used[name] += int((task / "schedstat").read_text().split()[0])
    return used


def cores_during(program: Program, wait: Callable[[], object]) -> float:
    used, start = cpu_seconds(program), time.monotonic()
    wait()
    return (cpu_seconds(program) - used) / (time.monotonic() - start)


def tell(program: Program, line: object) -> None:
    assert program.stdin and program.stdout
    print(line, file=program.stdin, flush=True)
    program.stdout.readline()


def own_profiles(program: Program, folder: Path, count: int, seconds: float) -> float:
    """Has the program profile itself for the first `seconds` of each of `count` turns."""

    def turns() -> None:
        for turn in range(count):
            tell(program, folder / f"profile{turn}")
            time.sleep(seconds)
            tell(program, "")
            time.sleep(SECONDS / count - seconds)

    return cores_during(program, turns)


def node_profile(program: Program, folder: Path) -> float:
    """The truth is the process without the profiler, whose own thread and signals are in no sample."""
    unprofiled = cores_during(program, lambda: time.sleep(SECONDS))
    tell(program, folder / "profile")
    before, start = thread_nanos(program), time.monotonic()
    time.sleep(SECONDS)
    used, seconds = thread_nanos(program) - before, time.monotonic() - start
    tell(program, "")
    print("  while profiled:", ", ".join(f"{name} {nanos / 1e9 / seconds:.3f}" for name, nanos in used.most_common()))
    return unprofiled


def java_profiles(program: Program, folder: Path, *, jfr: bool, async_profiler: Path | None) -> float:
    def agent(options: str) -> None:
        if async_profiler:
            call("jcmd", program.pid, "JVMTI.agent_load", async_profiler, f'"{options}"')

    if jfr:
        # The first recording loads the recorder, and that work is no part of any later one.
        call("jcmd", program.pid, "JFR.start", "duration=1s", f"filename={folder.parent}/first.jfr")
        time.sleep(WARM_UP_SECONDS)
        call("jcmd", program.pid, "JFR.start", "name=cost", "settings=profile", f"filename={folder}/jdk.jfr")
    agent(f"start,event=cpu,jfr,file={folder}/async.jfr")
    cores = cores_during(program, lambda: time.sleep(SECONDS))
    agent("stop")
    if jfr:
        call("jcmd", program.pid, "JFR.stop", "name=cost")
    return cores


def py_spy(program: Program, folder: Path, binary: str) -> float:
    command = [binary, "record", "--nonblocking", "-f", "speedscope", "-d", SECONDS, "-p", program.pid]
    return cores_during(program, lambda: call(*command, "-o", folder / "profile.json"))


def perf(program: Program, folder: Path) -> float:
    data = folder.parent / "perf.data"
    command = ["perf", "record", "-e", "cpu-clock", "-F", 199, "-g", "-o", data, "-p", program.pid, "sleep", SECONDS]
    cores = cores_during(program, lambda: call(*command))
    (folder / "perf.txt").write_text(call("perf", "script", "--header", "-i", data))
    return cores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tepui", required=True, help="the binary to score")
    parser.add_argument("--async-profiler", required=True, type=Path, help="its jar")
    parser.add_argument("--py-spy", default="py-spy")
    parser.add_argument("--keep", type=Path, help="a new folder for the profiles")
    parser.add_argument("--only", default="*", help="a pattern for the trials to run, such as node-*")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        work = arguments.keep or Path(scratch)
        with zipfile.ZipFile(arguments.async_profiler) as jar:
            library = Path(jar.extract("linux-x64/libasyncProfiler.so", work))
        call("javac", "-d", work, PROGRAMS / "Burn.java")
        call("go", "build", "-o", work / "burn", PROGRAMS / "burn.go")
        java, go = ["java", "-cp", str(work), "Burn"], [str(work / "burn")]
        node, python = ["node", str(PROGRAMS / "burn.js")], ["python3", str(PROGRAMS / "burn.py")]
        trials: dict[str, tuple[list[str], Callable[[Program, Path], float]]] = {
            "jfr": (java, lambda it, to: java_profiles(it, to, jfr=True, async_profiler=None)),
            "async-profiler": (java, lambda it, to: java_profiles(it, to, jfr=False, async_profiler=library)),
            "jfr-and-async-profiler": (java, lambda it, to: java_profiles(it, to, jfr=True, async_profiler=library)),
            "go": (go, lambda it, to: own_profiles(it, to, 1, SECONDS)),
            "go-half-the-time": (go, lambda it, to: own_profiles(it, to, 5, SECONDS / 10)),
            "perf": (go, perf),
            "node-1ms": ([*node, "1000"], node_profile),
            "node-10ms": ([*node, "10000"], node_profile),
            "py-spy": (python, lambda it, to: py_spy(it, to, arguments.py_spy)),
        }
        for name in fnmatch.filter(trials, arguments.only):
            command, capture = trials[name]
            folder = work / f"service={name}"
            folder.mkdir()
            with running(command) as program:
                truth = capture(program, folder)
            [row] = json.loads(call(arguments.tepui, "cost", folder, "--duration", f"{SECONDS}s", "--format", "json"))
            answer = row["reason"] or f"{row['cores']:.3f}  {row['cores'] / truth - 1:+.0%}  {row['caveat'] or ''}"
            print(f"{name:24} kernel {truth:.3f}  cost {answer}", flush=True)


if __name__ == "__main__":
    main()
