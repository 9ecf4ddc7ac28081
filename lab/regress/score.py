"""Judges rows of `tepui regressions` against what was planted. Pure functions."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from score import NAME_WIDTH

from regress.model import SICK
from regress.truth import Planted

Row = Mapping[str, Any]

# Changes are held to the targets from these sampled sizes, as rounded to a tenth of a percent.
NAMED_FROM = 0.0095
SIZED_FROM = 0.0195
SIZE_TOLERANCE = 0.25
INTERVALS_HELD = 0.95


def without_collector(row: Row) -> float:
    """A planted change is measured on the thread that serves, while a row also has the collector's work for it."""
    return float(
        row["change"] - sum(part["change"] for part in row["beneath"] if part["name"] == "(garbage collection)")
    )


@dataclass(frozen=True)
class Tally:
    """The rows that named one change rightly, over all draws."""

    release: str
    planted: Planted
    draws: int
    rows: list[Row] = field(default_factory=list)

    @property
    def is_sized(self) -> bool:
        return self.release != SICK and abs(self.planted.sampled) >= SIZED_FROM

    @property
    def is_missed(self) -> bool:
        return abs(self.planted.sampled) >= NAMED_FROM and 20 * len(self.rows) < 19 * self.draws

    def close_to(self, size: float) -> int:
        return sum(abs(without_collector(row) - size) <= SIZE_TOLERANCE * abs(size) for row in self.rows)

    def holding(self, size: float) -> int:
        return sum(row["change_low"] <= size <= row["change_high"] for row in self.rows)


@dataclass(frozen=True)
class Score:
    # By the runs a side, the rows of each split of the base's runs.
    splits: Mapping[int, Sequence[Sequence[Row]]]
    tallies: Sequence[Tally]
    # Each with its release.
    extra: Sequence[tuple[str, Row]]
    undecided: int


def is_about(row: Row, planted: Planted, release: str) -> bool:
    if planted.decoy:
        return row["verdict"] == "cost_shift" and not {row["name"], row.get("related")}.isdisjoint(planted.functions)
    # A library's new version may be slower on one processor and faster on another.
    direction = "regression" if planted.sampled >= 0 else "improvement"
    return row["verdict"] == ("outlier_host" if release == SICK else direction) and row["name"] in planted.functions


def judge(release: str, planted: Sequence[Planted], draws: Sequence[Sequence[Row]]) -> tuple[list[Tally], list[Row]]:
    """A change accounts for one row of a draw at most: the largest that names it. Also gives the rows left over."""
    tallies = [Tally(release, each, len(draws)) for each in planted]
    extra = []
    for draw in draws:
        left = sorted(draw, key=lambda row: -row["change"])
        for tally in tallies:
            if row := next((row for row in left if is_about(row, tally.planted, release)), None):
                tally.rows.append(row)
                left.remove(row)
        extra += left
    return [tally for tally in tallies if not tally.planted.decoy], extra


def describe(name: str, score: Score) -> str:
    lines = [f"{name:{NAME_WIDTH}}  timed sampled  named  within {SIZE_TOLERANCE:.0%}  in interval"]
    for tally in score.tallies:
        size, sampled = tally.planted.size, tally.planted.sampled
        close = f"{tally.close_to(size)} | {tally.close_to(sampled)}" if tally.is_sized else ""
        held = f"{tally.holding(size)} | {tally.holding(sampled)}" if tally.release != SICK else ""
        title, named = f"  {tally.release}: {tally.planted.sort}", f"{len(tally.rows)}/{tally.draws}"
        lines.append(f"{title:{NAME_WIDTH}}{size:7.2%}{sampled:8.2%}{named:>7}{close:>12}{held:>13}".rstrip())
    false = [(f"{side} a side", row) for side, splits in score.splits.items() for split in splits for row in split]
    wrong = Counter((where, row["verdict"], row["name"]) for where, row in [*false, *score.extra])
    lines += [f"  extra in {where}, {n} times: {verdict} {name}" for (where, verdict, name), n in wrong.most_common(8)]
    return "\n".join(lines)


def total(score: Score) -> tuple[str, bool]:
    """The score in words, and whether it passes. Tepui answers only for what the profiler saw, so `sampled` decides."""
    changes = [tally for tally in score.tallies if tally.release != SICK]
    due = [tally for tally in changes if abs(tally.planted.sampled) >= NAMED_FROM]
    sized = [tally for tally in changes if tally.is_sized]
    (sick,) = (tally for tally in score.tallies if tally.release == SICK)
    alarms = {side: (sum(map(bool, splits)), len(splits)) for side, splits in score.splits.items()}
    sizes, intervals = (sum(len(tally.rows) for tally in part) for part in (sized, changes))
    close = sum(tally.close_to(tally.planted.sampled) for tally in sized)
    held = sum(tally.holding(tally.planted.sampled) for tally in changes)
    close_timed = sum(tally.close_to(tally.planted.size) for tally in sized)
    held_timed = sum(tally.holding(tally.planted.size) for tally in changes)
    lines = [
        *(f"Splits with any finding, {side} a side: {n} of {of}" for side, (n, of) in alarms.items()),
        f"Named rightly, from 1%: {sum(len(tally.rows) for tally in due)} of {sum(tally.draws for tally in due)}",
        f"Changes named less than 19 times in 20: {sum(tally.is_missed for tally in due)} of {len(due)}",
        f"Sick host named: {len(sick.rows)} of {sick.draws}",
        f"Extra rows: {len(score.extra)}",
        f"Within {SIZE_TOLERANCE:.0%} of the sampled size, from 2%: {close} of {sizes} (of the timed: {close_timed})",
        f"Intervals that hold the sampled size: {held} of {intervals} (the timed: {held_timed})",
    ]
    if score.undecided:
        lines.append(f"Comparisons with too little data: {score.undecided}")
    passes = (
        all(40 * n <= of for n, of in alarms.values())
        and not any(tally.is_missed for tally in score.tallies)
        and 40 * len(score.extra) <= sum({tally.release: tally.draws for tally in score.tallies}.values())
        and not score.undecided
        and 20 * close >= 19 * sizes
        and held >= INTERVALS_HELD * intervals
    )
    return "\n".join(lines), passes
