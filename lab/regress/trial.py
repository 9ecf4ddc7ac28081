"""Collects the runs that comparisons need, and asks Tepui about seeded draws of them."""

import shutil
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from random import Random
from tempfile import TemporaryDirectory

from pipeline import Undecided, ask, printed
from processes import Broken, interrupted

from regress.builds import build
from regress.model import BASE, SICK, Comparison, Service
from regress.runs import Run, collect, plan
from regress.score import Row, Score, Tally, describe, judge, total
from regress.truth import TRUTH, read_truth, write_truth

SPLITS = 40
DRAWS = 20
SIDE = 6
SMALL_SIDE = 3


def score_all(
    chosen: Sequence[Comparison], tepui: Path, root: Path, jobs: int, rescore: bool
) -> dict[str, tuple[str, bool]]:
    """Each comparison's score in words, and whether it passes."""
    scores = {}
    profiled = []
    for comparison in chosen:
        try:
            if not rescore and comparison.service not in profiled:
                profile(comparison.service, root, jobs)
                profiled.append(comparison.service)
            score = compare(comparison, tepui, root)
        except Broken as reason:
            scores[comparison.name] = (f"Broken: {reason}", False)
            continue
        print(describe(comparison.name, score), flush=True)
        scores[comparison.name] = total(score)
    return scores


def profile(service: Service, root: Path, jobs: int) -> None:
    if interrupted.is_set():
        raise Broken("interrupted")
    comparisons = [Comparison(service, profiler) for profiler in service.profiles]
    for comparison in comparisons:
        shutil.rmtree(root / comparison.name, ignore_errors=True)
    root.mkdir(parents=True, exist_ok=True)
    commands = {release: build(service, release) for release in (BASE, *service.releases)}
    with ThreadPoolExecutor(jobs) as pool:
        list(pool.map(partial(collect, service, commands, root=root), plan(service)))
    for comparison in comparisons:
        write_truth(comparison, root)


def compare(comparison: Comparison, tepui: Path, root: Path) -> Score:
    folder = root / comparison.name
    if not (folder / TRUTH).exists():
        raise Broken(f"{folder} holds no finished runs")
    runs = plan(comparison.service)
    base = [run for run in runs if run.release == BASE]
    random = Random(1)
    undecided = 0
    with TemporaryDirectory(prefix="tepui-lab-") as store:
        printed(tepui, "ingest", f"--store={store}", *sorted(folder.glob("release=*")))

        def rows(before: Sequence[Run], after: Sequence[Run]) -> list[Row]:
            nonlocal undecided
            if interrupted.is_set():
                raise Broken("interrupted")
            sides = (f"--base={selector(before)}", f"--head={selector(after)}")
            try:
                return list(ask(tepui, "regressions", f"--store={store}", "--where=type=cpu", *sides))
            except Undecided:
                undecided += 1
                return []

        def split(side: int) -> list[Row]:
            drawn = random.sample(base, 2 * side)
            return rows(drawn[:side], drawn[side:])

        def draw(release: str) -> list[Row]:
            """The sick host is one of a side of healthy ones."""
            own = [run for run in runs if run.release == release]
            drawn = random.sample(base, 2 * SIDE - 1)
            return rows(drawn[:SIDE], [*drawn[SIDE:], *own] if release == SICK else random.sample(own, SIDE))

        splits = {side: [split(side) for _ in range(SPLITS)] for side in (SMALL_SIDE, SIDE)}
        tallies: list[Tally] = []
        extra: list[tuple[str, Row]] = []
        for release, planted in read_truth(comparison, root).items():
            named, left = judge(release, planted, [draw(release) for _ in range(DRAWS)])
            tallies += named
            extra += [(release, row) for row in left]
    return Score(splits, tallies, extra, undecided)


def selector(runs: Sequence[Run]) -> str:
    return f'host=~"{"|".join(sorted(run.host for run in runs))}"'
