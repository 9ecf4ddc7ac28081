"""Whether compactors divide their work, and whether one keeps to its memory budget."""

import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import spans
from jvms import Jvms, stamp
from measure import Row, agree, run, speed_row
from servers import s3
from setting import Setting
from slow_store import slowed

SERVICES, BLOCKS_PER_SERVICE = 640, 2
# At the usual 30 ms, two compactors are held back by the CPU that MinIO takes.
DELAY_SECONDS = 0.08
BUDGETS_MIB = (128, 512)
JVMS, HOURS, SPAN_PROFILES = 8, 24, 400
TOTAL = "SELECT CAST(sum(total) AS BIGINT) FROM top('', 'service')"


def write_backlog(setting: Setting, store: str, variables: dict[str, str]) -> None:
    for block in range(BLOCKS_PER_SERVICE):
        folder = setting.scratch / f"block-{block}"
        for service in range(SERVICES):
            file = folder / f"service=s{service}" / f"20260105T12{block:02}00Z.folded"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text("main;work 1\n")
        run(setting.binary, "ingest", folder, "--store", store, variables=variables)


def division(setting: Setting) -> Row:
    """Small blocks on a slow store, so that its delay is the limit and not the processors."""
    seconds = []
    with s3(setting.scratch / "s3") as direct, slowed(direct, DELAY_SECONDS) as slow:
        for compactors in (2, 1):
            store = f"s3://tepui/backlog-{compactors}"
            write_backlog(setting, store, direct)
            command, started = (setting.binary, "compact", "--store", store), time.monotonic()
            with ThreadPoolExecutor(compactors) as pool:
                runs = [pool.submit(run, *command, variables=slow.variables) for _ in range(compactors)]
            whole = time.monotonic() - started
            # Each ends by listing the whole store for orphans, which a server does once a day.
            seconds.append(whole - run(*command, variables=slow.variables).seconds)
            said = "".join(each.result().notes for each in runs)
            agree("the live blocks", said.count(f"live blocks: {SERVICES},"), compactors)
            total = run(setting.binary, "sql", TOTAL, "--format=csv", "--store", store, variables=direct).output
            agree("the total", int(total.split()[-1]), SERVICES * BLOCKS_PER_SERVICE)
    return speed_row(f"Two compactors merge {SERVICES * BLOCKS_PER_SERVICE:,} small blocks", "One", seconds)


def write_jvms(setting: Setting, store: Path) -> None:
    """All of one service, with an `ingest` for each hour."""
    jvms, folder = Jvms(JVMS, HOURS * 60), setting.scratch / "hour"
    for hour in range(HOURS):
        for jvm in range(JVMS):
            own = folder / f"service=shop/host=h{jvm}"
            own.mkdir(parents=True)
            for minute in range(hour * 60, hour * 60 + 60):
                name = stamp(jvms.start + minute * 60, "%Y%m%dT%H%M%SZ")
                for number, upload in enumerate(jvms.uploads(jvm, minute)):
                    (own / f"{name}.{number}.txt").write_bytes(upload.body)
        run(setting.binary, "ingest", folder, "--store", store, "--timezone=UTC")
        shutil.rmtree(folder)


def budgets(setting: Setting) -> Iterator[Row]:
    jvms, with_spans, empty = (setting.scratch / name for name in ("jvms", "spans", "empty"))
    write_jvms(setting, jvms)
    spans.store(setting.binary, with_spans, SPAN_PROFILES, has_ids=True)
    spans.store(setting.binary, empty, 1, has_ids=False)
    idle = run(setting.binary, "compact", "--store", empty).peak_mib
    for name, store in ((f"a day of {JVMS} JVMs", jvms), (f"{SPAN_PROFILES * spans.PER_PROFILE:,} spans", with_spans)):
        for budget in BUDGETS_MIB:
            copy = shutil.copytree(store, setting.scratch / f"{store.name}-{budget}")
            ran = run(setting.binary, "compact", "--store", copy, "--grace=0s", f"--compact-memory={budget}MiB")
            ours, share = f"{ran.peak_mib:.0f} MiB, {ran.cpu_seconds:.1f} CPU-seconds", (ran.peak_mib - idle) / budget
            work = f"Compacting {name}, with a budget of {budget} MiB"
            yield Row(work, ours, f"With nothing to do: {idle:.0f} MiB", f"{share:.2f} of the budget")


def rows(setting: Setting) -> Iterator[Row]:
    yield division(setting)
    yield from budgets(setting)
