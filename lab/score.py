"""Judges findings against what was planted. Pure functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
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
WEBHOOK_LIMIT_SECONDS = 60


@dataclass(frozen=True)
class Finding:
    kind: str
    status: str
    urgency: str
    name: str
    site: str
    text: str

    @staticmethod
    def of(row: Mapping[str, Any]) -> "Finding":
        """A webhook's rows have no status, since all of them are found."""
        urgency, name, site, text = (row.get(column) or "" for column in ("urgency", "name", "site", "text"))
        return Finding(row["kind"], row.get("status", "found"), urgency, name, site, text)

    def __str__(self) -> str:
        return f"{self.kind} at {self.site or 'no site'}: {self.text}"


@dataclass(frozen=True)
class Alert:
    """The seconds from the fault to the message that named it, and whatever else the webhook was told."""

    seconds: float | None
    others: tuple[Finding, ...]


@dataclass(frozen=True)
class Outcome:
    scenario: Scenario
    named: bool = False
    false_alarms: tuple[Finding, ...] = ()
    webhook_seconds: float | None = None
    broken: str = ""


def names(finding: Finding, expected: Expected) -> bool:
    if finding.status != "found" or finding.kind != expected.kind:
        return False
    if expected.pool:
        return expected.pool in finding.name
    return any(f".{finding.site}".endswith(f".{right}") for right in (expected.site, expected.creator) if right)


def judge(scenario: Scenario, findings: Sequence[Finding]) -> Outcome:
    """One incident is one row, so a second row that names it is a false alarm too."""
    if errors := [finding for finding in findings if finding.kind == "error"]:
        return Outcome(scenario, broken=errors[0].text)
    if not any(finding.kind in THREAD_KINDS for finding in findings):
        return Outcome(scenario, broken="no dump was judged")
    expected = scenario.expected
    found = [finding for finding in findings if finding.status == "found"]
    right = next((finding for finding in found if expected and names(finding, expected)), None)
    alarms = [
        finding
        for finding in found
        if finding is not right and (finding.kind in THREAD_KINDS or (not expected and finding.urgency == "page"))
    ]
    return Outcome(scenario, named=right is not None, false_alarms=tuple(alarms))


def judge_alert(scenario: Scenario, alert: Alert) -> Outcome:
    in_time = alert.seconds is not None and 0 <= alert.seconds <= WEBHOOK_LIMIT_SECONDS
    alarms = tuple(finding for finding in alert.others if finding.kind in THREAD_KINDS)
    return Outcome(scenario, in_time, alarms, alert.seconds)


def describe(outcome: Outcome) -> str:
    expected = outcome.scenario.expected
    if outcome.broken:
        verdict, detail = "BROKEN", outcome.broken
    elif expected:
        verdict, detail = "named" if outcome.named else "MISSED", f"{expected.kind} {expected.site or expected.pool}"
    else:
        verdict, detail = "ALARM" if outcome.false_alarms else "quiet", ""
    if outcome.scenario.by_webhook and not outcome.broken:
        seconds = outcome.webhook_seconds
        detail += ", never told" if seconds is None else f", told after {seconds:.0f} s"
    lines = [f"{verdict:7}{outcome.scenario.name:36}{detail}".rstrip()]
    return "\n".join(lines + [f"{'':9}false alarm: {finding}" for finding in outcome.false_alarms])


def total(outcomes: Sequence[Outcome]) -> tuple[str, bool]:
    """The score in words, and whether it passes."""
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
    if alerts:
        lines.append(f"Told a webhook within {WEBHOOK_LIMIT_SECONDS} s: {len(alerts) - late} of {len(alerts)}")
    if broken:
        lines.append(f"Broken runs: {broken}")
    return "\n".join(lines), 20 * named >= 19 * len(sick) and not (alarms or broken or late)
