"""What each role costs when every host sends a profile a minute, through Kafka into an S3 server."""

import itertools
import random
import re
import time
import uuid
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime

from measure import Row, agree, cpu_seconds, memory_mib, run, span
from servers import Server, kafka, s3, serve
from setting import Setting

FLEETS = (100, 1_000, 10_000)
ROLES = ("ingest", "aggregate", "compact")
SERVICES = 20
STACKS_PER_SERVICE = 2_000
SAMPLES_PER_PROFILE = 6_000
ZIPF = list(itertools.accumulate(rank**-1.1 for rank in range(1, STACKS_PER_SERVICE + 1)))
CLIENTS = 16


def call_tree(service: int) -> list[bytes]:
    """Stacks of 10 to 30 frames, each a branch off an earlier one."""
    draw = random.Random(service)
    names = [f"com.shop.s{service}.Class{draw.getrandbits(16):x}.method{number}" for number in range(3_000)]
    stacks = [draw.choices(names, k=10)]
    while len(stacks) < STACKS_PER_SERVICE:
        depth = draw.randint(10, 30)
        trunk = draw.choice(stacks)[: depth - draw.randint(1, 4)]
        stacks.append(trunk + draw.choices(names, k=depth - len(trunk)))
    return [";".join(stack).encode() for stack in stacks]


def send_a_minute(ingest: Server, hosts: int) -> int:
    """Returns the bytes sent."""
    trees = [call_tree(service) for service in range(SERVICES)]
    started = time.time()

    def send(host: int) -> int:
        due = started + host * 60 / hosts
        counts = Counter(random.Random(host).choices(trees[host % SERVICES], cum_weights=ZIPF, k=SAMPLES_PER_PROFILE))
        body = b"".join(b"%s %d\n" % line for line in counts.items())
        stamp = datetime.fromtimestamp(due, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        time.sleep(max(0, due - time.time()))
        ingest.call(f"/api/v1/ingest?service=s{host % SERVICES}&host=h{host}&time={stamp}", body)
        return len(body)

    with ThreadPoolExecutor(CLIENTS) as clients:
        return sum(clients.map(send, range(hosts)))


def one_fleet(setting: Setting, broker: Server, variables: dict[str, str], hosts: int) -> Iterator[Row]:
    name = f"sizing-{uuid.uuid4().hex}"
    store, log = f"s3://tepui/{name}", [f"--kafka={broker.url}", f"--kafka-topic={name}"]
    with ExitStack() as running:
        starts = (serve(setting.binary, store, f"--role={role}", *log, variables=variables) for role in ROLES)
        roles = dict(zip(ROLES, map(running.enter_context, starts), strict=True))
        started = time.monotonic()
        sent = send_a_minute(roles["ingest"], hosts)
        roles["aggregate"].await_stored(hosts)
        seconds = time.monotonic() - started
        costs = {role: (cpu_seconds(server.pid), memory_mib(server.pid, "VmHWM")) for role, server in roles.items()}

    compacted = run(setting.binary, "compact", "--store", store, "--grace=0s", variables=variables)
    costs["compact"] = (costs["compact"][0] + compacted.cpu_seconds, max(costs["compact"][1], compacted.peak_mib))
    for role, (cpu, peak) in costs.items():
        yield Row(f"{hosts:,} hosts: {role}", f"{cpu / 60:.2f} cores, {peak:.0f} MiB", "", "")

    logged = sum(file.stat().st_size for file in setting.scratch.glob(f"data/{name}-*/*.log"))
    stored = int(re.findall(r"in (\d+) bytes", compacted.output + compacted.notes)[0])
    sizes = ", ".join(f"{size / hosts / 1000:.1f} KB" for size in (sent, logged, stored))
    yield Row(f"{hosts:,} hosts: a profile as sent, in Kafka and stored", sizes, "", f"carried in {span(seconds)}")

    by_host = "SELECT CAST(sum(total) AS BIGINT) AS samples FROM top('', 'host')"
    questions = (["top", "--where=service=s0"], ["sql", by_host, "--format=csv"])
    answers = [run(setting.binary, *question, "--store", store, variables=variables) for question in questions]
    agree("the total", answers[1].output.split(), ["samples", str(hosts * SAMPLES_PER_PROFILE)])
    spent = "; ".join(f"{answer.cpu_seconds:.2f}" for answer in answers)
    yield Row(f"{hosts:,} hosts: cold `top` of a service; of every host", f"{spent} CPU-seconds", "", "exact total")


def rows(setting: Setting) -> Iterator[Row]:
    with kafka(setting.scratch) as broker, s3(setting.scratch / "s3") as variables:
        for hosts in FLEETS:
            yield from one_fleet(setting, broker, variables, hosts)
