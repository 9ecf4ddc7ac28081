"""What a span id on every sample costs the questions that do not use it, and those that do."""

from collections.abc import Iterator

import spans
from measure import Row, agree, race, run, time_row
from setting import Setting

PROFILES, ROUNDS = 400, 7


def rows(setting: Setting) -> Iterator[Row]:
    stores = {"ids": (PROFILES, True), "plain": (PROFILES, False), "tenth": (PROFILES // 10, True)}
    for name, (profiles, has_ids) in stores.items():
        spans.store(setting.binary, setting.scratch / name, profiles, has_ids)
        run(setting.binary, "compact", "--store", setting.scratch / name, "--grace=0s")

    def top(store: str, *more: str) -> str:
        return run(setting.binary, "top", "-n2", "--format=csv", "--store", setting.scratch / store, *more).output

    count, trace = f"{PROFILES * spans.PER_PROFILE:,}", f"--where=trace_id={spans.trace_id(1, 1)}"
    agree("the top functions", top("ids"), top("plain"))
    seconds = race(ROUNDS, lambda: top("ids"), lambda: top("plain"))
    yield time_row(f"Cold `top` of {count} samples, each with a span id", "With no ids", seconds)
    agree("the trace", top("ids", trace), top("tenth", trace))
    seconds = race(ROUNDS, lambda: top("ids", trace), lambda: top("tenth", trace))
    yield time_row(f"Cold `top` of one trace among {count}", "Among a tenth as many", seconds)
