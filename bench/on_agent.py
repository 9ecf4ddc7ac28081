"""What the agent costs at its defaults, beside a JVM of 200 threads and a Go service."""

import time
from collections.abc import Iterator

from measure import ROOT, Row, agree, cpu_seconds, memory_mib, run
from servers import background, free_port, serve
from setting import Setting

SECONDS = 300


def rows(setting: Setting) -> Iterator[Row]:
    scratch, address = setting.scratch, f"127.0.0.1:{free_port()}"
    run("javac", "-d", scratch, ROOT / "bench/Busy.java")
    run("go", "build", "-C", ROOT / "tests/clients/go", "-buildvcs=false", "-o", scratch, "./plain")
    java = ["java", "-Xmx128m", f"-Xlog:gc*:file={scratch}/gc.log:time,uptime,level,tags", "-cp", str(scratch)]
    targets = [f"--jvm={scratch.name}.* Busy", f"--follow={scratch}/gc.log", f"--scrape=http://{address}"]
    with (
        background(*java, "Busy", str(2 * SECONDS), "0", "200"),
        background(scratch / "plain", address),
        serve(setting.binary, scratch / "store") as server,
        background(setting.binary, "agent", f"--server={server.url}", f"--spool={scratch}/spool", *targets) as agent,
    ):
        time.sleep(SECONDS)
        cpu, peak = cpu_seconds(agent.pid) / SECONDS, memory_mib(agent.pid, "VmHWM")
        formats = server.sql("SELECT DISTINCT format FROM profiles ORDER BY 1")
        agree("what was collected", formats, [["gc-log"], ["hotspot"], ["pprof"]])
    yield Row(f"The agent, for {SECONDS // 60} minutes", f"{cpu:.2%} of a core, {peak:.0f} MiB", "", "")
