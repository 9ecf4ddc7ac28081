"""Judges findings against what was planted. Pure functions."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from model import Expected, Scenario

THREAD_KINDS = {
    "contention",
    "cpu_spin",
    "deadlock",
    "deep_stack",
    "external_wait",
    "finalizer_blocked",
    "pinned_carriers",
    "pool_saturated",
    "pool_starvation",
    "resource_pool_exhausted",
    "thread_leak",
}
MEMORY_KINDS = {"gc_thrash", "leak", "long_pauses", "memory_limit"}
WEBHOOK_LIMIT_SECONDS = 60
RATE_TOLERANCE = 0.1
NAME_WIDTH = 44


@dataclass(frozen=True)
class Finding:
    kind: str
    status: str
    urgency: str
    name: str
    site: str
    text: str
    # Of a leak, the bytes each second.
    size: float | None = field(default=None, compare=False)

    @staticmethod
    def of(row: Mapping[str, Any]) -> "Finding":
        """A webhook's rows have no status, since all of them are found."""
        urgency, name, site, text = (row.get(column) or "" for column in ("urgency", "name", "site", "text"))
        return Finding(row["kind"], row.get("status", "found"), urgency, name, site, text, row.get("size"))

    def __str__(self) -> str:
        return f"{self.kind} at {self.site or 'no site'}: {self.text}"


@dataclass(frozen=True)
class Alert:
    """The seconds from the fault to the message that named it, and whatever else the webhook was told."""

    seconds: float | None
    others: tuple[Finding, ...]


@dataclass(frozen=True)
class Rate:
    """A leak's bytes each second: the truth, and what Tepui measured."""

    true: float
    measured: float
    interval: tuple[float, float] | None

    @property
    def close(self) -> bool:
        return abs(self.measured / self.true - 1) <= RATE_TOLERANCE

    @property
    def held(self) -> bool:
        return self.interval is not None and self.interval[0] <= self.true <= self.interval[1]

    def __str__(self) -> str:
        ratio = f"rate {self.measured / self.true:.2f} of the truth"
        if not self.interval:
            return f"{ratio}, with no interval"
        low, high = (bound / self.true for bound in self.interval)
        return f"{ratio}, in {low:.2f}..{high:.2f}, which {'holds' if self.held else 'misses'} it"


@dataclass(frozen=True)
class Outcome:
    scenario: Scenario
    named: bool = False
    retainer_named: bool = False
    rate: Rate | None = None
    false_alarms: tuple[Finding, ...] = ()
    webhook_seconds: float | None = None
    broken: str = ""


def names(finding: Finding, expected: Expected) -> bool:
    if finding.status != "found" or finding.kind != expected.kind:
        return False
    if expected.urgency not in ("", finding.urgency):
        return False
    if expected.pool:
        return expected.pool in finding.name
    if expected.area:
        return expected.area in f"{finding.name} {finding.text}".lower()
    if not expected.site:
        return True
    return any(f".{finding.site}".endswith(f".{right}") for right in (expected.site, expected.creator) if right)


def judge(scenario: Scenario, findings: Sequence[Finding]) -> Outcome:
    """One incident is one row, so a second row that names it is a false alarm too."""
    if errors := [finding for finding in findings if finding.kind == "error"]:
        return Outcome(scenario, broken=errors[0].text)
    kinds = MEMORY_KINDS if scenario.memory else THREAD_KINDS
    if not scenario.memory and not any(finding.kind in kinds for finding in findings):
        return Outcome(scenario, broken="no dump was judged")
    expected = scenario.expected
    found = [finding for finding in findings if finding.status == "found"]
    right = next((finding for finding in found if expected and names(finding, expected)), None)
    alarms = [
        finding
        for finding in found
        if finding is not right and (finding.kind in kinds or (not expected and finding.urgency == "page"))
    ]
    retained = right and expected and any(each in f"{right.site} {right.text}" for each in expected.retainers)
    return Outcome(scenario, named=right is not None, retainer_named=bool(retained), false_alarms=tuple(alarms))


def with_rate(
    outcome: Outcome, findings: Sequence[Finding], processes: Sequence[Mapping[str, Any]], true_rate: float
) -> Outcome:
    """Adds the rate of the leak that was named. Its interval is from the row of `memory()` that has the same rate."""
    expected = outcome.scenario.expected
    measured = next((finding.size for finding in findings if expected and names(finding, expected)), None)
    if measured is None:
        return outcome
    interval = None
    for row in processes:
        slope, low, high = (row.get(column) for column in ("slope_bytes_per_s", "slope_low", "slope_high"))
        if slope is not None and low is not None and high is not None and math.isclose(slope, measured):
            interval = (low, high)
    return replace(outcome, rate=Rate(true_rate, measured, interval))


def judge_alert(scenario: Scenario, alert: Alert) -> Outcome:
    in_time = alert.seconds is not None and 0 <= alert.seconds <= WEBHOOK_LIMIT_SECONDS
    alarms = tuple(finding for finding in alert.others if finding.kind in THREAD_KINDS)
    return Outcome(scenario, named=in_time, false_alarms=alarms, webhook_seconds=alert.seconds)


def describe(outcome: Outcome) -> str:
    expected = outcome.scenario.expected
    if outcome.broken:
        verdict, detail = "BROKEN", outcome.broken
    elif expected:
        verdict, detail = "named" if outcome.named else "MISSED", str(expected)
        if outcome.named and expected.retainers and not outcome.retainer_named:
            detail += ", but NOT ITS FIELD"
    else:
        verdict, detail = "ALARM" if outcome.false_alarms else "quiet", ""
    if outcome.scenario.by_webhook and not outcome.broken:
        seconds = outcome.webhook_seconds
        detail += ", never told" if seconds is None else f", told after {seconds:.0f} s"
    lines = [f"{verdict:7}{outcome.scenario.name:{NAME_WIDTH}}{detail}".rstrip()]
    if outcome.rate:
        lines.append(f"{'':9}{outcome.rate}")
    return "\n".join(lines + [f"{'':9}false alarm: {finding}" for finding in outcome.false_alarms])


def total(outcomes: Sequence[Outcome]) -> tuple[str, bool]:
    """The score of one subject in words, and whether it passes."""
    alerts = [outcome for outcome in outcomes if outcome.scenario.by_webhook]
    sick = [outcome for outcome in outcomes if outcome.scenario.expected and not outcome.scenario.by_webhook]
    healthy = [outcome for outcome in outcomes if not outcome.scenario.expected]
    named = sum(outcome.named for outcome in sick)
    beside = sum(len(outcome.false_alarms) for outcome in sick + alerts)
    alarms = sum(len(outcome.false_alarms) for outcome in healthy)
    broken = sum(bool(outcome.broken) for outcome in outcomes)
    late = sum(not outcome.named for outcome in alerts)
    lines = [
        f"Named rightly: {named} of {len(sick)}",
        f"Missed: {len(sick) - named}",
        f"False alarms: {beside} in sick runs, {alarms} in {len(healthy)} healthy runs",
    ]
    heap_leaks = [outcome for outcome in sick if outcome.scenario.expected and outcome.scenario.expected.retainers]
    unexplained = sum(not outcome.retainer_named for outcome in heap_leaks)
    if heap_leaks:
        lines.append(f"Retaining field named: {len(heap_leaks) - unexplained} of {len(heap_leaks)} heap leaks")
    if rates := [outcome.rate for outcome in sick if outcome.rate]:
        right = sum(rate.close or rate.held for rate in rates)
        lines.append(f"Rate within {RATE_TOLERANCE:.0%}, or in its interval: {right} of {len(rates)} named leaks")
    if alerts:
        lines.append(f"Told a webhook within {WEBHOOK_LIMIT_SECONDS} s: {len(alerts) - late} of {len(alerts)}")
    if broken:
        lines.append(f"Broken runs: {broken}")
    return "\n".join(lines), 20 * named >= 19 * len(sick) and not (alarms or broken or late or unexplained)
