"""Measures what each change costs, from the service's own clock and again from the raw samples.

Both measures work alike. A run gives the cost of one request to each route. Those costs are weighed by the base's mix
of requests, so that the work is equal. The routes that a release leaves alone then show the speed of the machine in each
run. The change is the rise in the routes that it touches, at the base's usual speed.
"""

import json
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from math import log, sqrt
from pathlib import Path
from statistics import fmean, linear_regression, variance

from regress.model import BASE, SICK, Change, Comparison
from regress.runs import plan, profile_file, routes_file
from regress.stacks import Stacks, read_stacks

TRUTH = "truth.json"
# A JIT may credit an inlined function's work to its caller. If the profiler shows less than this much of a change in
# the edited function, the handler that calls it may be named too.
WELL_CREDITED = 0.75

# The cost of one request to each route.
Costs = Mapping[str, float]


@dataclass(frozen=True)
class Planted:
    """Sizes are shares of the base's total, and are 0 for a decoy."""

    sort: str
    functions: list[str]
    size: float = 0
    # The standard error of `size`.
    error: float = 0
    # The size that the profiler's samples give, over all runs.
    sampled: float = 0
    decoy: bool = False


Truth = dict[str, list[Planted]]


@dataclass(frozen=True)
class Measured:
    requests: dict[str, int]
    timed: Costs
    stacks: Stacks

    @cached_property
    def sampled(self) -> Costs:
        return self.per_request(self.stacks)

    def sampled_within(self, functions: set[str]) -> Costs:
        return self.per_request({stack: n for stack, n in self.stacks.items() if not functions.isdisjoint(stack)})

    def per_request(self, stacks: Mapping[tuple[str, ...], int]) -> Costs:
        samples = Counter[str]()
        for stack, count in stacks.items():
            samples[route_of(handler_in(stack, self.requests))] += count
        return {route: samples[route] / count for route, count in self.requests.items()}


def route_of(function: str) -> str:
    return function.rpartition(".")[2]


def handler_in(stack: Sequence[str], routes: Collection[str]) -> str:
    return next((frame for frame in stack if route_of(frame) in routes), "")


def write_truth(comparison: Comparison, root: Path) -> None:
    service = comparison.service
    runs = plan(service)
    profiles = read_stacks(service.language, [profile_file(comparison, run, root) for run in runs])
    measured: dict[str, list[Measured]] = {}
    for run, stacks in zip(runs, profiles, strict=True):
        rows = [line.split("\t") for line in routes_file(service, run, root).read_text().splitlines()]
        requests = {route: int(count) for route, count, _ in rows}
        timed = {route: int(nanos) / int(count) for route, count, nanos in rows}
        measured.setdefault(run.release, []).append(Measured(requests, timed, stacks))
    truth = {
        release: [asdict(measure(change, changes, measured[BASE], measured[release])) for change in changes]
        for release, changes in (service.releases | {SICK: (service.sickness,)}).items()
    }
    (root / comparison.name / TRUTH).write_text(json.dumps(truth, indent=2))


def read_truth(comparison: Comparison, root: Path) -> Truth:
    truth = json.loads((root / comparison.name / TRUTH).read_text())
    return {release: [Planted(**change) for change in changes] for release, changes in truth.items()}


def following(sides: Sequence[Sequence[tuple[float, float]]]) -> float:
    """The power, from 0 to 1, to which a cost follows the machine's slowness. Each point is a run's slowness and cost.

    Neighbours that fill the caches can double the time of most code, and hardly slow a tight loop.
    """

    def centred(side: Sequence[tuple[float, float]], axis: int) -> list[float]:
        logs = [log(point[axis]) for point in side]
        return [each - fmean(logs) for each in logs]

    slowness, costs = ([each for side in sides for each in centred(side, axis)] for axis in (0, 1))
    return min(max(linear_regression(slowness, costs).slope, 0), 1)


def measure(change: Change, beside: Sequence[Change], base: Sequence[Measured], head: Sequence[Measured]) -> Planted:
    if change.is_decoy:
        return Planted(change.patch, list(change.functions), decoy=True)
    mix = {route: fmean(run.requests[route] for run in base) for route in base[0].requests}
    untouched = mix.keys() - {route for each in beside for route in each.routes}
    sides = (base, head)

    def cost(costs: Costs, routes: Collection[str]) -> float:
        return sum(mix[route] * costs[route] for route in routes)

    def at_usual_speed(whole: Callable[[Measured], Costs], part: Callable[[Measured], Costs]) -> list[list[float]]:
        """Each side's costs of `part` of the touched routes, as shares of the base's `whole`."""
        points = [[(cost(whole(run), untouched), cost(whole(run), change.routes)) for run in side] for side in sides]
        usual, power = fmean(slowness for slowness, _ in points[0]), following(points)
        total = fmean(cost(whole(run), mix) for run in base)
        return [
            [cost(part(run), change.routes) * (usual / cost(whole(run), untouched)) ** power / total for run in side]
            for side in sides
        ]

    def sampled_rise(part: Callable[[Measured], Costs]) -> float:
        before, after = at_usual_speed(lambda run: run.sampled, part)
        return fmean(after) - fmean(before)

    # The clock sees only the serving thread. A profile's total may also hold the collector and the compiler.
    serving = fmean(cost(run.sampled, mix) for run in base) / fmean(run.stacks.total() for run in base)

    before, after = at_usual_speed(lambda run: run.timed, lambda run: run.timed)
    error = sqrt(variance(before) / len(before) + variance(after if len(after) > 1 else before) / len(after))
    sampled = sampled_rise(lambda run: run.sampled)
    functions = set(change.functions)
    if sampled_rise(lambda run: run.sampled_within(functions)) < WELL_CREDITED * sampled:
        handlers = {handler_in(stack, mix) for run in head for stack in run.stacks}
        functions |= {handler for handler in handlers if route_of(handler) in change.routes}
    size = (fmean(after) - fmean(before)) * serving
    return Planted(change.patch, sorted(functions), size, error * serving, sampled * serving)
