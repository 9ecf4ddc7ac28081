"""Runs real services with planted faults, and scores Tepui's findings on them. See docs/lab.md."""

import argparse
import json
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from textwrap import indent

from captures import TRUTH, capture_of, read_true_rate, replayable, write_truth
from install import install
from memory_trial import MemoryTrial
from model import Scenario
from native import NATIVE, score_native
from pipeline import ask
from processes import Broken, environment, interrupted
from regress.services import COMPARISONS
from regress.trial import score_all
from scenarios import SCENARIOS
from score import NAME_WIDTH, Finding, Outcome, describe, judge, judge_alert, total, with_rate
from trial import Trial

# Written last, so that a run that broke or was interrupted is never scored from its store.
COMPLETE = "complete"
THREAD_JOBS = 2
# Memory runs are long, and take little CPU.
MEMORY_JOBS = 6
# A profiled run keeps a core busy.
REGRESSION_JOBS = 2


def main() -> int:
    parser = argument_parser()
    options = parser.parse_args()
    names = [each.name for each in SCENARIOS] + [each.name for each in COMPARISONS] + [each.name for each in NATIVE]
    for pattern in options.names:
        if not any(fnmatch(name, pattern) for name in names):
            parser.error(f"no scenario is named {pattern}; see --list")
    wanted = {name for name in names if any(fnmatch(name, pattern) for pattern in options.names or ["*"])}
    chosen = [each for each in SCENARIOS if each.name in wanted]
    comparisons = [each for each in COMPARISONS if each.name in wanted]
    native = [each for each in NATIVE if each.name in wanted]
    if options.list:
        for each in chosen:
            print(f"{each.name:{NAME_WIDTH}}{each.expected or 'healthy'}")
        for comparison in comparisons:
            patches = [change.patch for changes in comparison.service.releases.values() for change in changes]
            print(f"{comparison.name:{NAME_WIDTH}}{', '.join(patches)}")
        for program in native:
            print(f"{program.name:{NAME_WIDTH}}the hot function, and two slowdowns")
        return 0
    if options.jobs is not None and options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.captures and (options.rescore or options.captures == options.keep):
        parser.error("--captures needs a run, and a folder of its own")
    if options.rescore:
        of_captures = (options.rescore / TRUTH).exists()
        chosen = [each for each in chosen if not each.by_webhook and (replayable(each) or not of_captures)]
        comparisons = [] if of_captures and chosen else comparisons
        native = [] if of_captures else native
        if not chosen and not comparisons and not native:
            parser.error("a webhook's time cannot be scored again, nor a process's size from captures")
    tepui = options.tepui or build()
    if not shutil.which(tepui):
        parser.error(f"{tepui} is not a program")

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: interrupted.set())
    with TemporaryDirectory(prefix="tepui-lab-") as scratch:
        if options.rescore:
            work = partial(diagnose, tepui=tepui, root=options.rescore)
        else:
            install(each.runtime for each in chosen)
            if options.captures:
                options.captures.mkdir(parents=True, exist_ok=True)
            work = partial(run, tepui=tepui, root=options.keep or Path(scratch), captures=options.captures)
        subjects = (
            ("Threads", [each for each in chosen if not each.memory], THREAD_JOBS),
            ("Memory", [each for each in chosen if each.memory], MEMORY_JOBS),
        )
        scores = {name: total(run_all(work, part, options.jobs or jobs)) for name, part, jobs in subjects if part}
        root = options.rescore or options.keep or Path(scratch)
        scores |= score_all(comparisons, tepui, root, options.jobs or REGRESSION_JOBS, bool(options.rescore))
        scores |= score_native(native, tepui, root, bool(options.rescore))
    if interrupted.is_set():
        return 130
    for name, (score, _) in scores.items():
        print(f"\n{name}\n{indent(score, '  ')}")
    return 0 if all(passes for _, passes in scores.values()) else 1


def run_all(work: Callable[[Scenario], Outcome], scenarios: list[Scenario], jobs: int) -> list[Outcome]:
    outcomes = []
    with ThreadPoolExecutor(jobs) as pool:
        for outcome in pool.map(work, scenarios):
            if interrupted.is_set():
                break
            print(describe(outcome), flush=True)
            outcomes.append(outcome)
    return outcomes


def argument_parser() -> argparse.ArgumentParser:
    def path(text: str) -> Path:
        return Path(text).resolve()

    parser = argparse.ArgumentParser(prog="lab", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="scenarios to run, with * for any text (default: all)")
    parser.add_argument("--list", action="store_true", help="print the scenarios and what each expects")
    parser.add_argument("--tepui", type=path, metavar="PATH", help="use this binary instead of building one")
    parser.add_argument("--jobs", "-j", type=int, metavar="N", help="scenarios at a time (default: 2, or 6 for memory)")
    parser.add_argument("--captures", type=path, metavar="DIR", help="also save raw dumps, and truth.tsv")
    stores = parser.add_mutually_exclusive_group()
    stores.add_argument("--keep", type=path, metavar="DIR", help="keep each run's store and logs in DIR/NAME")
    stores.add_argument(
        "--rescore", type=path, metavar="DIR", help="run nothing, and judge the stores or captures in DIR"
    )
    return parser


def build() -> Path:
    root = Path(__file__).resolve().parent.parent
    subprocess.run(["cargo", "build", "--release", "--locked"], cwd=root, check=True)
    return root / environment().get("CARGO_TARGET_DIR", "target") / "release/tepui"


def run(scenario: Scenario, tepui: Path, root: Path, captures: Path | None) -> Outcome:
    if interrupted.is_set():
        return Outcome(scenario, broken="interrupted")
    folder = root / scenario.name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    try:
        if scenario.by_webhook:
            return judge_alert(scenario, Trial(scenario, tepui, folder).await_alert())
        if scenario.memory:
            true_rate = MemoryTrial(scenario, scenario.memory, tepui, folder, captures).collect()
            write_truth(scenario, folder / TRUTH, true_rate)
        else:
            Trial(scenario, tepui, folder, captures).collect()
    except Broken as reason:
        return Outcome(scenario, broken=str(reason))
    (folder / COMPLETE).touch()
    return diagnose(scenario, tepui, root)


def diagnose(scenario: Scenario, tepui: Path, root: Path) -> Outcome:
    folder = root / scenario.name
    if (root / TRUTH).exists():
        source, truth = str(capture_of(scenario, root)), root / TRUTH
    elif (folder / COMPLETE).exists():
        source, truth = f"--store={folder / 'store'}", folder / TRUTH
    else:
        return Outcome(scenario, broken=f"{folder} holds no finished run")
    try:
        rows = ask(tepui, "diagnose", source)
        if truth.parent == folder:
            (folder / "findings.json").write_text(json.dumps(rows, indent=2))
        findings = [Finding.of(row) for row in rows]
        outcome = judge(scenario, findings)
        if scenario.memory and outcome.named and (true_rate := read_true_rate(scenario, truth)):
            return with_rate(outcome, findings, ask(tepui, "sql", "SELECT * FROM memory('')", source), true_rate)
    except Broken as reason:
        return Outcome(scenario, broken=str(reason))
    return outcome


if __name__ == "__main__":
    sys.exit(main())
