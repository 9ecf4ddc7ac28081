"""Does each reader's time and memory grow no faster than its input? The project's own samples, repeated."""

import gzip
import json
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import writers
from measure import ROOT, Row, agree, run, span
from setting import Setting

Grow = Callable[[int], bytes]

USUAL_BYTES = 5_000_000
GROWTH = 10
GIGABYTE = 1_000_000_000


def sample(name: str) -> bytes:
    content = (ROOT / "ingest/fixtures" / name).read_bytes()
    return gzip.decompress(content) if name.endswith(".gz") else content


def repeated(content: bytes) -> Grow:
    return lambda times: content * times


def with_longer_arrays(name: str, *paths: str) -> Grow:
    def grow(times: int) -> bytes:
        document = json.loads(sample(name))
        for path in paths:
            array = document
            for step in path.split("."):
                array = array[int(step) if step.isdigit() else step]
            array *= times
        return json.dumps(document).encode()

    return grow


def distinct(line: bytes) -> Grow:
    return lambda times: b"".join(line % (number // 100, number) for number in range(times))


def pprof(times: int) -> bytes:
    stacks = (("main", f"a{number // 1000}", f"b{number % 1000}") for number in range(times))
    return gzip.decompress(writers.pprof((stack, 1) for stack in stacks))


READERS: dict[str, Grow] = {
    "hotspot": repeated(sample("dumps/jdk17-jstack.txt")),
    "hotspot-json": with_longer_arrays("dumps/jdk25-dump-to-file.json", "threadDump.threadContainers"),
    "jrockit": repeated(sample("dumps/written-jrockit.txt")),
    "javacore": repeated(sample("dumps/written-javacore.txt")),
    "dotnet": repeated(sample("dumps/written-sos.txt")),
    "goroutines": repeated(sample("dumps/go-panic.txt")),
    "goroutine-profile": repeated(sample("dumps/go-grouped.txt")),
    "py-spy": repeated(sample("dumps/py-spy.txt")),
    "gdb": repeated(sample("dumps/gdb.txt")),
    "folded": distinct(b"com.shop.Server.run;" * 20 + b"com.shop.Cart.add%d;com.shop.Item.price%d 1\n"),
    "jfr": repeated(sample("profiles/jdk17-three-chunks.jfr.gz")),
    "pprof": pprof,
    "perf": repeated(sample("profiles/cpp.perf.txt")),
    "bpftrace": repeated(sample("profiles/cpp.bpftrace.txt")),
    "dtrace": distinct(b"\n" + b"              shop`serve+0x1b\n" * 20 + b"              shop`add%d+0x4\n  %d\n"),
    "speedscope": with_longer_arrays("profiles/python.speedscope.json", "profiles.0.samples", "profiles.0.weights"),
    "cpuprofile": with_longer_arrays("profiles/node.cpuprofile", "samples", "timeDeltas"),
    "gc-log": repeated(sample("memory/known/g1-17-leak.log.gz")),
    "class-histogram": repeated(sample("memory/known/g1-25-histo-leak.1.txt")),
    "dotnet-counters": repeated(sample("memory/known/clr-leak.counters.csv.gz")),
}
STREAMED = ("hotspot", "folded", "perf", "gc-log")


def ingest(setting: Setting, file: Path) -> tuple[float, float]:
    """The seconds and the peak MiB. The store stays until the next call."""
    store = setting.scratch / "store"
    shutil.rmtree(store, ignore_errors=True)
    ran = run(setting.binary, "ingest", file, "--store", store, "--time=2026-01-05")
    return ran.seconds, ran.peak_mib


def of_size(grow: Grow, size: int) -> bytes:
    return grow(size * 100 // (len(grow(200)) - len(grow(100))))


def rows(setting: Setting) -> Iterator[Row]:
    file, store = setting.scratch / "input", setting.scratch / "store"
    for name, grow in READERS.items():
        costs = []
        for size in (USUAL_BYTES, USUAL_BYTES * GROWTH):
            file.write_bytes(of_size(grow, size))
            costs.append(ingest(setting, file))
        read = run(setting.binary, "sql", "SELECT DISTINCT format FROM profiles", "--store", store, "--format=json")
        agree("the format", json.loads(read.output), [{"format": name}])
        large, usual = (f"{span(seconds)}, {peak:.0f} MiB" for seconds, peak in reversed(costs))
        yield Row(f"50 MB of `{name}`", large, f"5 MB: {usual}", f"{costs[1][0] / costs[0][0]:.1f} times the time")
    for name in STREAMED:
        file.write_bytes(of_size(READERS[name], GIGABYTE))
        seconds, peak = ingest(setting, file)
        yield Row(f"1 GB of `{name}`", f"{span(seconds)}, {peak:.0f} MiB", "", "")
