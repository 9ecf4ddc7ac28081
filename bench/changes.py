"""Scores `tepui changes` beside Apache Otava, on histories whose changes are known.

FOLDER holds each history as NAME/service=S/host=H/TIME.folded, beside NAME.truth.json:

    {"start": "2026-01-05T00:00:00+00:00", "step": {"com.shop.Cart.add": {"hour": 120, "added": 0.003}},
     "drift": {}, "transient": {}}

A history with nothing planted counts as unchanged. Otava (`pip install apache-otava`) is given each function's own share
of each hour, and runs in this process with its default settings.
"""

import argparse
import importlib
import json
import resource
import subprocess
import tempfile
import time
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

KINDS = ["step", "drift", "transient"]
HOURS_OFF = 3
SHARES = "SELECT date_trunc('hour', time) AS hour, leaf, sum(value) AS value FROM samples GROUP BY 1, 2"


@dataclass
class Alarm:
    name: str
    hour: float
    kind: str | None = None
    interval: tuple[float, float] | None = None


def ask(binary: Path, *arguments: str | Path) -> Any:
    return json.loads(subprocess.run([binary, *arguments, "--format", "json"], check=True, capture_output=True).stdout)


def hours_since(start: datetime, moment: str) -> float:
    return (datetime.fromisoformat(moment) - start).total_seconds() / 3600


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def ours(binary: Path, store: Path, start: datetime) -> tuple[list[Alarm], float]:
    before = children_seconds()
    rows = ask(binary, "changes", "--store", store)
    alarms = [Alarm(r["name"], hours_since(start, r["time"]), r["kind"], (r["change_low"], r["change_high"])) for r in rows]
    return alarms, children_seconds() - before


def otava(binary: Path, store: Path, start: datetime) -> tuple[list[Alarm], float]:
    """Only rises count, since a fall would be no finding of ours. The time leaves out reading the series."""
    find = importlib.import_module("otava.analysis").compute_change_points
    values: dict[str, Counter[float]] = defaultdict(Counter)
    totals: Counter[float] = Counter()
    for row in ask(binary, "sql", SHARES, "--store", store):
        hour = hours_since(start, row["hour"])
        values[row["leaf"]][hour] += row["value"]
        totals[hour] += row["value"]
    hours, alarms, before = sorted(totals), [], time.process_time()
    for name, by_hour in values.items():
        points, _ = find([by_hour[hour] / totals[hour] for hour in hours])
        alarms += [Alarm(name, hours[point.index]) for point in points if point.stats.mean_2 > point.stats.mean_1]
    return alarms, time.process_time() - before


def is_match(alarm: Alarm, kind: str, planted: dict[str, float]) -> bool:
    """A drift has no one time, so any alarm in its function will do. Otava names no kind."""
    return alarm.kind in (None, kind) and (kind == "drift" or abs(alarm.hour - planted["hour"]) <= HOURS_OFF)


class Score:
    def __init__(self) -> None:
        self.hits: dict[str, list[bool]] = defaultdict(list)
        self.amounts: dict[str, list[float]] = defaultdict(list)

    def add(self, truth: dict[str, Any], alarms: list[Alarm], seconds: float) -> None:
        planted = {name: (kind, change) for kind in KINDS for name, change in truth[kind].items()}
        for name, (kind, change) in planted.items():
            found = [alarm for alarm in alarms if alarm.name == name and is_match(alarm, kind, change)]
            self.hits[f"Found: a {kind} of {change['added']:.2%}"].append(bool(found))
            for low, high in (alarm.interval for alarm in found if alarm.interval):
                self.hits["Intervals that hold the planted size"].append(low <= change["added"] <= high)
        if not planted:
            self.hits["Unchanged histories with no alarm"].append(not alarms)
        if truth.get("renamed"):
            self.hits["Renames with no alarm"].append(not any(a.name.startswith(tuple(truth["renamed"])) for a in alarms))
        self.amounts["Alarms in other functions, per history"].append(sum(a.name not in planted for a in alarms))
        self.amounts["CPU-seconds per history"].append(seconds)

    def cells(self) -> dict[str, str]:
        counts = {name: f"{sum(hits)} of {len(hits)}" for name, hits in self.hits.items()}
        return counts | {name: f"{sum(values) / len(values):.1f}" for name, values in self.amounts.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--names", default="*", help="a pattern for the histories to take")
    parser.add_argument("--stores", type=Path, help="keep each history's store here, and use one that is there")
    parser.add_argument("--no-otava", action="store_true")
    args = parser.parse_args()
    tools = {"Tepui": ours} if args.no_otava else {"Tepui": ours, "Otava": otava}
    scores = {name: Score() for name in tools}
    with tempfile.TemporaryDirectory() as scratch:
        for path in sorted(args.folder.glob(f"{args.names}.truth.json")):
            name, truth = path.name.removesuffix(".truth.json"), json.loads(path.read_text())
            store = (args.stores or Path(scratch)) / f"store-{name}"
            if not store.exists():
                for command in (["ingest", str(args.folder / name)], ["compact"]):
                    subprocess.run([args.binary, *command, "--store", store], check=True, capture_output=True)
            for tool, find in tools.items():
                scores[tool].add(truth, *find(args.binary, store, datetime.fromisoformat(truth["start"])))
    columns = [score.cells() for score in scores.values()]
    print("| |", " | ".join(scores), "|\n|---|" + "--:|" * len(scores))
    for row in columns[0]:
        print(f"| {row} |", " | ".join(column.get(row, "") for column in columns), "|")


if __name__ == "__main__":
    main()
