"""pprof over HTTP through Kafka into Parquet: its cost beside Pyroscope's, and its delay."""

import json
import random
import statistics
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from measure import Row, agree, cpu_seconds, race, span, speed_row
from servers import JSON, Server, kafka, serve
from setting import Setting
from uploads import HOSTS, INTERVAL_SECONDS, Uploads

WARMING, MEASURED = range(400), range(400, 2_400)
# Both servers merge what they stored a little later, and that work counts.
SETTLING_SECONDS = 20
PROBES = 31


def profiles_per_cpu_second(uploads: Uploads, server: Server, spent: Callable[[], float]) -> float:
    uploads.send_all(server, WARMING)
    time.sleep(SETTLING_SECONDS)
    before = spent()
    uploads.send_all(server, MEASURED)
    time.sleep(SETTLING_SECONDS)
    return len(MEASURED) / (spent() - before)


def flame_graph(server: Server, uploads: Uploads, matchers: str, nodes: int) -> bytes:
    """The call that Grafana makes."""
    request = {
        "profileTypeID": "process_cpu:cpu:nanoseconds:cpu:nanoseconds",
        "labelSelector": f'{{service_name="{uploads.service}"{matchers}}}',
        "start": (uploads.start - 60) * 1_000,
        "end": (uploads.start + 300) * 1_000,
        "maxNodes": nodes,
    }
    return server.call("/querier.v1.QuerierService/SelectMergeStacktraces", json.dumps(request).encode(), JSON)


def self_weights(answer: bytes) -> Counter[str]:
    graph, weights = json.loads(answer)["flamegraph"], Counter[str]()
    for level in graph["levels"]:
        # Each node is its offset, its total, its self and its name.
        for own, name in zip(level["values"][2::4], level["values"][3::4], strict=True):
            weights[graph["names"][int(name)]] += int(own)
    return +weights


def against_pyroscope(uploads: Uploads, ours: Server, our_rate: float, theirs: Server) -> Iterator[Row]:
    rate = profiles_per_cpu_second(uploads, theirs, partial(theirs.metric, "process_cpu_seconds_total"))
    questions = {"the service": "", "one host": ',host="h7"'}
    for name, matchers in questions.items():
        agree(name, *(self_weights(flame_graph(server, uploads, matchers, 1_000_000)) for server in (ours, theirs)))
    result = f"{our_rate / rate:.1f} times as many"
    yield Row("Profiles per CPU-second", f"{our_rate:.0f}", f"Pyroscope: {rate:.1f}", result)
    for name, matchers in questions.items():
        seconds = race(11, *(partial(flame_graph, server, uploads, matchers, 16_384) for server in (ours, theirs)))
        yield speed_row(f"Grafana's flame graph of {name}", "Pyroscope", seconds)


def throughput(setting: Setting, uploads: Uploads, broker: Server) -> Iterator[Row]:
    with serve(setting.binary, setting.scratch / "store", f"--kafka={broker.url}") as server:
        rate = profiles_per_cpu_second(uploads, server, lambda: cpu_seconds(server.pid) + cpu_seconds(broker.pid))
        agree("the total", server.sql("SELECT sum(self) FROM top('')"), [[uploads.nanoseconds(range(MEASURED.stop))]])
        hosts = f"{rate * INTERVAL_SECONDS:,.0f} hosts a core, at a profile per {INTERVAL_SECONDS} s"
        yield Row("pprof over HTTP, through Kafka, to Parquet", f"{rate:.0f} per CPU-second", "", hosts)
        if setting.pyroscope:
            yield from against_pyroscope(uploads, server, rate, Server(setting.pyroscope))


def delay(uploads: Uploads, server: Server) -> float:
    """The median, for probes that come at random among other uploads. An idle aggregator would flush at once."""
    draw, delays = random.Random(1), []
    uploads.send(server, 0)
    server.await_stored(1)
    with ThreadPoolExecutor(PROBES + 1) as pool:
        load = pool.submit(uploads.send_all, server, range(1, 2 * HOSTS), 10)

        def probe(number: int) -> float:
            server.call(f"/api/v1/ingest?service=probe{number}", b"main;work 1\n")
            acknowledged = time.monotonic()
            while not server.sql(f"SELECT * FROM top('service=probe{number}')"):
                if time.monotonic() > acknowledged + 60:
                    raise RuntimeError("a probe was not queryable after a minute")
                time.sleep(0.02)
            return time.monotonic() - acknowledged

        for number in range(PROBES):
            time.sleep(draw.uniform(0.5, 1.5))
            delays.append(pool.submit(probe, number))
        load.result()
    return statistics.median(each.result() for each in delays)


def rows(setting: Setting) -> Iterator[Row]:
    uploads = Uploads(setting.fleet)
    with kafka(setting.scratch / "kafka") as broker:
        yield from throughput(setting, uploads, broker)
        logs = {"the embedded log": [], "Kafka": [f"--kafka={broker.url}", "--kafka-topic=delay"]}
        for name, options in logs.items():
            with serve(setting.binary, setting.scratch / name, *options) as server:
                yield Row(f"Acknowledged to queryable, on {name}", span(delay(uploads, server)), "", "")
