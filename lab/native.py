"""Samples stripped programs with perf under the agent, adds their symbols afterwards, and checks what Tepui names."""

import shlex
import shutil
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from random import Random
from typing import Any

from install import CACHE, SOURCES, call, make
from pipeline import WATCHED, ask, printed, server
from processes import Broken, environment, interrupted, pause, running, wait_until

ORDERS = 25_000
# The base runs twice as often, so that it can be compared with itself.
RELEASES = ("1", "2", "1") * 6
SPLITS = 10
NAMES = {
    "c": ("price_order", "checksum", "render_receipt"),
    "rust": ("ledger::price_order", "ledger::checksum", "ledger::render_receipt"),
    "go": ("main.priceOrder", "main.checksum", "main.renderReceipt"),
}
OFFLINE = {"DEBUGINFOD_URLS": ""}


@dataclass(frozen=True)
class Native:
    language: str
    call_graph: str
    # The agent watches a folder that perf writes to. Otherwise it runs perf itself.
    is_watched: bool
    # The file that `tepui symbols add` gets.
    symbols: str

    @property
    def name(self) -> str:
        return f"native-{self.language}-{self.call_graph}"


NATIVE = (
    Native("c", "fp", is_watched=False, symbols="ledger.debug"),
    Native("c", "dwarf", is_watched=True, symbols="ledger.full"),
    Native("rust", "fp", is_watched=True, symbols="ledger.full"),
    Native("rust", "dwarf", is_watched=False, symbols="ledger.debug"),
    Native("go", "fp", is_watched=False, symbols="ledger.full"),
    Native("go", "dwarf", is_watched=True, symbols="ledger.full"),
)


def score_native(chosen: Sequence[Native], tepui: Path, root: Path, rescore: bool) -> dict[str, tuple[str, bool]]:
    """Each scenario's score in words, and whether it passes."""
    scores = {}
    for scenario in chosen:
        try:
            if not rescore:
                collect(scenario, tepui, root / scenario.name)
            scores[scenario.name] = judge(scenario, tepui, f"--store={root / scenario.name / 'store'}")
        except Broken as reason:
            scores[scenario.name] = (f"Broken: {reason}", False)
    return scores


def build(language: str, release: str) -> Path:
    source, name = SOURCES / "ledger", f"ledger-{language}-{release}"
    inputs = sorted(path for path in source.rglob("*") if path.is_file())
    CACHE.mkdir(parents=True, exist_ok=True)
    make(name, inputs, lambda into: call(source / "build", language, release, into))
    return CACHE / name


def collect(scenario: Native, tepui: Path, folder: Path) -> None:
    if interrupted.is_set():
        raise Broken("interrupted")
    shutil.rmtree(folder, ignore_errors=True)
    builds = {release: build(scenario.language, release) for release in sorted(set(RELEASES))}
    for release in builds:
        (folder / WATCHED / f"release={release}").mkdir(parents=True)
    runs = [(release, [str(builds[release] / "ledger"), str(ORDERS)]) for release in RELEASES]
    perf = ["perf", "record", "-N", "-e", "cpu-clock:u", "-F", "1999", "--call-graph", scenario.call_graph]
    script = "; ".join(f"OTEL_RESOURCE_ATTRIBUTES=service.version={each} {shlex.join(run)}" for each, run in runs)
    # A command is run once in an interval.
    by_command = [f"--exec={shlex.join([*perf, '-o', '-', '--', 'sh', '-c', script])}", "--interval=1h"]
    target = [f"--watch={WATCHED}", "--interval=1s"] if scenario.is_watched else by_command
    with server(tepui, folder) as port:
        address = f"--server=http://127.0.0.1:{port}"
        agent = [str(tepui), "agent", address, "--host=lab", "--no-symbol-upload", *target]
        with running(agent, folder / "agent.log", OFFLINE, grace=10):
            for number, (release, run) in enumerate(runs if scenario.is_watched else []):
                record = [*perf, "-o", f"{WATCHED}/release={release}/{number}.data", "--", *run]
                subprocess.run(record, cwd=folder, env=environment(OFFLINE), capture_output=True, check=True)
            if not wait_until(lambda: has_all_runs(tepui, address), 180):
                raise Broken("not every run arrived with its release and an instance; see agent.log")
        printed(tepui, "symbols", "add", address, *(each / scenario.symbols for each in builds.values()))
    shutil.rmtree(folder / WATCHED)


def has_all_runs(tepui: Path, source: str) -> bool:
    pause(1)
    return all(len(instances(tepui, source, release)) == RELEASES.count(release) for release in set(RELEASES))


def instances(tepui: Path, source: str, release: str) -> list[str]:
    """Before it runs the program, a process has another name, and so is of another service."""
    sql = f"SELECT DISTINCT instance FROM profiles WHERE service = 'ledger' AND release = '{release}'"
    return sorted(row["instance"] for row in ask(tepui, "sql", sql, source) if row["instance"])


def judge(scenario: Native, tepui: Path, store: str) -> tuple[str, bool]:
    def regressions(base: str, head: str) -> list[dict[str, Any]]:
        return ask(tepui, "regressions", store, "--where=service=ledger", f"--base={base}", f"--head={head}")

    hot, *slower = NAMES[scenario.language]
    first = ask(tepui, "top", store, "--where=service=ledger,release=1")[0]
    found = [row for row in regressions("release=1", "release=2") if row["verdict"] == "regression"]
    base, random, alarms = instances(tepui, store, "1"), Random(1), 0
    for _ in range(SPLITS):
        random.shuffle(base)
        alarms += bool(regressions(*(f'instance=~"{"|".join(base[side::2])}"' for side in range(2))))
    rises = ", ".join(f"{row['name']} {row['change']:+.1%}" for row in found) or "none"
    text = (
        f"Hottest: {first['name']} {first['self_share']:.1%}\n"
        f"Regressions: {rises}\n"
        f"Splits of one build with any row: {alarms} of {SPLITS}"
    )
    return text, first["name"] == hot and sorted(row["name"] for row in found) == sorted(slower) and not alarms
