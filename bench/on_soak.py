"""One process with every role, under steady uploads and queries: does its memory level off?"""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from measure import Row, agree, memory_mib
from servers import kafka, serve
from setting import Setting
from uploads import HOSTS, INTERVAL_SECONDS, Uploads

PER_SECOND = HOSTS // INTERVAL_SECONDS
QUESTIONS = (
    "SELECT * FROM top('from=-2m') LIMIT 20",
    "SELECT count(*) FROM flame('host=h7')",
    "SELECT * FROM diff('host=h1,from=-5m', 'host=h2,from=-5m') LIMIT 20",
)
PARTS = 6


def rows(setting: Setting) -> Iterator[Row]:
    uploads, numbers = Uploads(setting.fleet), range(setting.soak_minutes * 60 * PER_SECOND)
    with (
        kafka(setting.scratch / "kafka") as broker,
        serve(setting.binary, setting.scratch / "store", f"--kafka={broker.url}", "--grace=2m") as server,
        ThreadPoolExecutor(1) as pool,
    ):
        uploads.start = int(time.time())
        load, resident = pool.submit(uploads.send_all, server, numbers, PER_SECOND), list[float]()
        while not load.done():
            server.sql(QUESTIONS[len(resident) % len(QUESTIONS)])
            resident.append(memory_mib(server.pid, "VmRSS"))
            time.sleep(2)
        load.result()
        server.await_stored(len(numbers))
        agree("the total", server.sql("SELECT sum(self) FROM top('')"), [[uploads.nanoseconds(numbers)]])
        peak, merged = memory_mib(server.pid, "VmHWM"), server.metric("tepui_merged_blocks_total")
    parts = (resident[part * len(resident) // PARTS : (part + 1) * len(resident) // PARTS] for part in range(PARTS))
    means = ", ".join(f"{sum(part) / len(part):.0f}" for part in parts)
    work = f"{setting.soak_minutes} minutes: {len(numbers):,} profiles, {len(resident)} queries, {merged:.0f} blocks merged"
    yield Row(work, f"peak {peak:.0f} MiB", "", f"exact total; mean MiB in each sixth: {means}")
