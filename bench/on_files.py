"""Questions about files, each a whole process, beside the tool that people use for them today."""

import itertools
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import fleet
import writers
from measure import ROOT, Row, agree, race, run, span, speed_row
from setting import Setting

ROUNDS = 5
PERF_PROFILES = 20
PPROF_PROFILES = 60
JFR_SECONDS = 30


def self_weights(binary: Path, path: Path) -> dict[str, int]:
    rows = json.loads(run(binary, "sql", "SELECT * FROM top('') WHERE self > 0", path, "--format=json").output)
    return {row["name"]: row["self"] for row in rows}


def flame_graph(setting: Setting) -> Row:
    def ours() -> None:
        run(setting.binary, "flame", setting.fleet, "-o", setting.scratch / "flame.svg")

    def theirs() -> str:
        return run("inferno-flamegraph", *fleet.files(setting.fleet)).output

    # inferno keeps each host's generated names apart, so the trees are the same only above the first of them.
    drawn = re.findall(r"<title>([^<]*) \(([\d,]+) samples, 100[.0]*%\)", theirs())
    query = "SELECT name, total FROM flame('') ORDER BY node LIMIT 10"
    trunk = {
        row["name"]: row["total"]
        for row in json.loads(run(setting.binary, "sql", query, setting.fleet, "--format=json").output)
    }
    agree("the trunk", trunk, {name: int(total.replace(",", "")) for name, total in drawn if name in trunk})
    return speed_row("Folded files to a flame graph", "`inferno-flamegraph`", race(3, ours, theirs))


def perf_script(setting: Setting) -> Row:
    script, folded = setting.scratch / "perf.txt", setting.scratch / "perf.folded"
    with script.open("w") as out:
        files = fleet.files(setting.fleet)[:PERF_PROFILES]
        writers.write_perf_script(itertools.chain.from_iterable(map(fleet.samples, files)), out)

    def ours() -> None:
        run(setting.binary, "flame", script, "-o", folded)

    def theirs() -> str:
        return run("inferno-collapse-perf", "--nthreads", str(len(os.sched_getaffinity(0))), script).output

    ours()
    agree("perf", set(folded.read_text().splitlines()), {line.split(";", 1)[1] for line in theirs().splitlines()})
    work = f"`perf script` text to folded, {script.stat().st_size / 1e6:.0f} MB"
    return speed_row(work, "`inferno-collapse-perf`", race(ROUNDS, ours, theirs))


def flight_recording(setting: Setting) -> Row:
    recording = setting.scratch / "busy.jfr"
    run("javac", "-d", setting.scratch, ROOT / "bench/Busy.java")
    option = f"-XX:StartFlightRecording=filename={recording},settings=profile,jdk.ExecutionSample#period=1ms"
    run("java", option, "-cp", setting.scratch, "Busy", str(JFR_SECONDS), "2", "0")

    def theirs() -> str:
        return run("jfr", "print", "--events", "jdk.ExecutionSample", recording).output

    leaves = Counter(re.findall(r"stackTrace = \[\s+([\w.$<>]+)\(", theirs()))
    # The JDK's tool hides the frames of lambdas, so only the program's own methods compare.
    own = [f"Busy.{name}" for name in ("mix", "left", "right", "branch")]
    found = self_weights(setting.binary, recording)
    agree(
        "JFR",
        {name: found[name] for name in own if name in found},
        {name: leaves[name] for name in own if leaves[name]},
    )
    seconds = race(ROUNDS, lambda: run(setting.binary, "top", recording), theirs)
    return speed_row(f"JFR to top functions, {leaves.total():,} samples", "`jfr print`", seconds)


def pprof_files(setting: Setting) -> Row:
    folder = setting.scratch / "pprof"
    folder.mkdir()
    for number, file in enumerate(fleet.files(setting.fleet)[:PPROF_PROFILES]):
        (folder / f"{number}.pb.gz").write_bytes(writers.pprof(fleet.samples(file)))

    def theirs() -> str:
        options = ["-top", "-nodefraction=0", "-unit=ns", "-symbolize=none"]
        return run("go", "tool", "pprof", *options, *folder.iterdir()).output

    flat = re.findall(r"^ *(\d+)ns .* (\S+)$", theirs(), re.MULTILINE)
    agree("pprof", self_weights(setting.binary, folder), {name: int(nanos) for nanos, name in flat})
    seconds = race(ROUNDS, lambda: run(setting.binary, "top", folder), theirs)
    return speed_row(f"{PPROF_PROFILES} pprof files to top functions", "`go tool pprof`", seconds)


def one_dump(setting: Setting) -> Row:
    dump = ROOT / "ingest/fixtures/dumps/jdk17-jstack.txt"
    commands = [["top", str(dump)], ["locks", str(dump)], ["--version"]]
    top, locks, version = race(30, *(partial(run, setting.binary, *command) for command in commands))
    result = f"3 times that plus {span(max(top, locks) - 3 * version)}"
    return Row(
        "`top`, and `locks`, of one dump", f"{span(top)}, {span(locks)}", f"`--version`: {span(version)}", result
    )


def rows(setting: Setting) -> Iterator[Row]:
    for work in (one_dump, perf_script, flight_recording, pprof_files, flame_graph):
        yield work(setting)
