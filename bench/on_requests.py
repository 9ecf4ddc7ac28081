"""What one server with little or nothing to do asks of its bucket, which charges for each request."""

import time
from collections.abc import Iterator
from contextlib import ExitStack

from jvms import stamp
from measure import Row
from servers import s3, serve
from setting import Setting
from slow_store import describe, dollars, slowed

SETTLING_SECONDS, MINUTES = 30, 3
MINUTES_IN_A_MONTH = 30 * 24 * 60
LOADS = ("An idle server", "A server that gets one small profile a second")


def rows(setting: Setting) -> Iterator[Row]:
    with s3(setting.scratch / "s3") as direct, ExitStack() as running:
        stores, servers = [running.enter_context(slowed(direct)) for _ in LOADS], []
        for number, store in enumerate(stores):
            place = (f"s3://tepui/requests-{number}", f"--wal={setting.scratch}/log-{number}")
            servers.append(running.enter_context(serve(setting.binary, *place, variables=store.variables)))
            servers[-1].call("/api/v1/ingest?service=shop", b"main;start 1\n")

        def trickle(seconds: int) -> None:
            started = time.time()
            for second in range(seconds):
                servers[1].call(f"/api/v1/ingest?service=shop&time={stamp(int(started) + second)}", b"main;work 1\n")
                time.sleep(max(0, started + second + 1 - time.time()))

        trickle(SETTLING_SECONDS)
        before = [store.requests() for store in stores]
        trickle(MINUTES * 60)
        for load, store, earlier in zip(LOADS, stores, before, strict=True):
            requests = store.requests() - earlier
            price = f"${dollars(requests) / MINUTES * MINUTES_IN_A_MONTH:.2f} a month"
            yield Row(f"{load}: requests a minute", describe(requests, MINUTES), "", price)
        servers[1].await_stored(1 + SETTLING_SECONDS + MINUTES * 60)
