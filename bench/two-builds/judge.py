#!/usr/bin/env python3
"""Profile two builds of a real Go program, and count how often tepui is right about them.

    judge.py TEPUI FOLDER

The old build runs twelve times and the new one six, in turn. Profiles already in FOLDER are reused.
"""

import argparse
import itertools
import json
import random
import subprocess
from pathlib import Path

RUNS = 6
SPLITS = 50


def profile(folder: Path, extra: int, seconds: int) -> None:
    """Runs 1 to 12 are of the old build, and runs 1 to 6 of the one with `extra` percent more checksum work."""
    source = Path(__file__).with_name("main.go")
    for turn in range(1, RUNS + 1):
        for build, run in ((0, turn), (0, turn + RUNS), (extra, turn)):
            output = folder / "profiles" / f"release={build}" / f"host=run{run}" / "cpu.pb.gz"
            binary = folder / f"orders-{build}"
            if output.exists():
                continue
            if not binary.exists():
                subprocess.run(["go", "build", "-ldflags", f"-X main.extra={build}", "-o", binary, source], check=True)
            output.parent.mkdir(parents=True, exist_ok=True)
            subprocess.run([binary, output, f"{seconds}s"], check=True)


def findings(tepui: str, store: Path, base: str, head: str) -> list[tuple[str, str, float]]:
    query = f"SELECT verdict, name, change FROM regressions('{base}', '{head}')"
    done = subprocess.run([tepui, "sql", query, "--store", store, "--format", "json"], check=True, capture_output=True)
    return [(row["verdict"], row["name"], row["change"]) for row in json.loads(done.stdout)]


def old(runs: set[int]) -> str:
    return 'release=0,host=~"run(' + "|".join(map(str, sorted(runs))) + ')"'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tepui")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--extra", type=int, default=50, help="percent more work in main.checksum")
    parser.add_argument("--seconds", type=int, default=20, help="the length of a run")
    args = parser.parse_args()
    folder = args.folder.resolve()
    profile(folder, args.extra, args.seconds)
    store = folder / "store"
    subprocess.run([args.tepui, "ingest", folder / "profiles", "--store", store], check=True)

    every = set(range(1, 2 * RUNS + 1))
    halves = [set(half) for half in itertools.combinations(sorted(every), RUNS) if 1 in half]
    halves = random.Random(1).sample(halves, SPLITS)
    alarms = sum(bool(findings(args.tepui, store, old(half), old(every - half))) for half in halves)
    print(f"the old build against itself: a finding in {alarms} of {SPLITS} splits")
    verdicts = [findings(args.tepui, store, old(half), f"release={args.extra}") for half in halves]
    right = sum(any(row[:2] == ("regression", "main.checksum") for row in rows) for rows in verdicts)
    wrong = sum(any(row[1] != "main.checksum" for row in rows) for rows in verdicts)
    print(f"six old runs against six new: main.checksum in {right} of {SPLITS}, another function in {wrong}")
    print("all old runs against six new:", findings(args.tepui, store, old(every), f"release={args.extra}"))


if __name__ == "__main__":
    main()
