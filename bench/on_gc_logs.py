"""What `memory` costs for a large fleet's day of GC logs."""

import json
import random
import shutil
from collections.abc import Iterator

from jvms import COLLECTION_SECONDS, GC_LOG_MINUTES, Jvms
from measure import Row, agree, run
from setting import Setting

JVMS, JVMS_PER_INGEST, JVMS_PER_SERVICE, MINUTES = 2_000, 100, 20, 24 * 60
DISTINCT_LOGS = 20


def rows(setting: Setting) -> Iterator[Row]:
    source, store, folder = Jvms(1, MINUTES), setting.scratch / "store", setting.scratch / "logs"
    logs = [
        b"".join(source.gc_log(jvm, minute, draw) for minute in range(0, MINUTES, GC_LOG_MINUTES))
        for jvm, draw in ((jvm, random.Random(jvm)) for jvm in range(DISTINCT_LOGS))
    ]
    for first in range(0, JVMS, JVMS_PER_INGEST):
        for jvm in range(first, first + JVMS_PER_INGEST):
            file = folder / f"service=s{jvm // JVMS_PER_SERVICE}/host=h{jvm}/gc.log"
            file.parent.mkdir(parents=True)
            file.write_bytes(logs[jvm and 1 + jvm % (DISTINCT_LOGS - 1)])
        run(setting.binary, "ingest", folder, "--store", store)
        shutil.rmtree(folder)
    run(setting.binary, "compact", "--store", store, "--grace=0s")
    ran = run(setting.binary, "memory", "--store", store, "--where=from=-30d", "--format=json")
    answer = json.loads(ran.output)
    agree("the processes", len(answer), JVMS)
    agree("the leaks", [row["host"] for row in answer if row["verdict"] == "leak"], ["h0"])
    work = f"`memory` for {JVMS:,} JVM-days, {JVMS * MINUTES * 60 // COLLECTION_SECONDS:,} collections"
    yield Row(work, f"{ran.cpu_seconds:.1f} CPU-seconds, {ran.peak_mib:.0f} MiB", "", "")
