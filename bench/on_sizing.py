"""What days of dumps, GC logs and profiles cost each role, through Kafka into a slow S3 server, and what the usual
questions about them cost."""

import itertools
import json
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from jvms import Jvms, stamp
from measure import Row, agree, cpu_seconds, memory_mib, run, span
from servers import Server, kafka, s3, serve
from setting import Setting
from slow_store import SlowStore, describe, slowed

STORE = "s3://tepui/sizing"
ROLES = ("ingest", "aggregate", "compact")
SENDERS, ASKERS, ASKING_SECONDS = 16, 16, 10
TOTALS = """SELECT (SELECT CAST(sum(total) AS BIGINT) FROM top('type=cpu', 'host')) AS samples,
                   (SELECT count(*) FROM threads) AS threads, (SELECT count(*) FROM gc_events) AS collections"""
QUESTIONS = {
    "`top` of a service's last hour": ["top", "--where=service=s0,type=cpu,from=-1h"],
    "`flame` of a service": ["flame", "--where=service=s0,type=cpu,from=-30d", "--out={scratch}/flame.svg"],
    "`threads` of a service": ["threads", "--where=service=s0,from=-30d"],
    "`locks`": ["locks", "--where=from=-30d"],
    "`memory`": ["memory", "--where=from=-30d"],
    "`diagnose`": ["diagnose", "--where=from=-30d", "--format=json"],
}


def replay(ingest: Server, jvms: Jvms) -> tuple[int, int]:
    """In order of time, as fast as they are taken. Returns the uploads and the bytes that were sent."""

    def send(turn: tuple[int, int]) -> list[int]:
        uploads = list(jvms.uploads(turn[1], turn[0]))
        for upload in uploads:
            ingest.call(f"/api/v1/ingest?{upload.query}", upload.body)
        return [len(upload.body) for upload in uploads]

    with ThreadPoolExecutor(SENDERS) as senders:
        turns = itertools.product(range(jvms.minutes), range(jvms.count))
        sizes = list(itertools.chain.from_iterable(senders.map(send, turns)))
    return len(sizes), sum(sizes)


def writing(setting: Setting, store: SlowStore, jvms: Jvms) -> Iterator[Row]:
    jvm_days = jvms.count * jvms.minutes / 1440
    with kafka(setting.scratch) as broker, ExitStack() as running:
        options = ([f"--role={role}", f"--kafka={broker.url}"] for role in ROLES)
        starts = (serve(setting.binary, STORE, *own, variables=store.variables) for own in options)
        roles = dict(zip(ROLES, map(running.enter_context, starts), strict=True))
        started = time.monotonic()
        uploads, sent = replay(roles["ingest"], jvms)
        roles["aggregate"].await_stored(uploads)
        seconds = time.monotonic() - started
        costs = {role: (cpu_seconds(server.pid), memory_mib(server.pid, "VmHWM")) for role, server in roles.items()}
        logged = sum(file.stat().st_size for file in setting.scratch.glob("data/tepui-*/*.log"))
    yield Row(f"{jvm_days:g} JVM-days, {uploads:,} uploads", f"stored in {span(seconds)}", "", "")
    yield Row("Requests a minute meanwhile", describe(store.requests(), seconds / 60), "", "")

    compacted = run(setting.binary, "compact", "--store", STORE, "--grace=0s", variables=store.variables)
    costs["compact"] = (costs["compact"][0] + compacted.cpu_seconds, max(costs["compact"][1], compacted.peak_mib))
    for role, (cpu, peak) in costs.items():
        cost = f"{cpu / jvm_days:.2f} CPU-seconds a JVM-day, {peak:.0f} MiB"
        yield Row(role, cost, "", f"{cpu / jvm_days / 86.4:.3f} cores for 1,000 JVMs")
    with serve(setting.binary, STORE, "--role=compact", variables=store.variables) as compactor:
        stored = compactor.await_metric("tepui_live_bytes", 1)
    sizes = ", ".join(f"{size / jvm_days / 1e6:,.1f} MB" for size in (sent, logged, stored))
    yield Row("A JVM-day as sent, in Kafka and stored", sizes, "", "")


def asking(setting: Setting, store: SlowStore, node: Server) -> Iterator[Row]:
    """Cold is a new process on the store. Warm is the second asking of a query node."""
    for name, words in QUESTIONS.items():
        question = [word.format(scratch=setting.scratch) for word in words]
        before = store.requests().total()
        cold = run(setting.binary, *question, "--store", STORE, variables=store.variables)
        requests = store.requests().total() - before
        run(setting.binary, *question, "--server", node.url)
        cpu = cpu_seconds(node.pid)
        warm = run(setting.binary, *question, "--server", node.url)
        cpu = cpu_seconds(node.pid) - cpu
        if words[0] == "diagnose":
            found = {row["kind"] for row in json.loads(cold.output) if row["status"] == "found"}
            agree("the planted faults", found & {"deadlock", "leak"}, {"deadlock", "leak"})
        spent = f"{cold.cpu_seconds:.2f} CPU-seconds, {cold.peak_mib:.0f} MiB, {requests} requests"
        yield Row(name, f"cold: {span(cold.seconds)}, {spent}", "", f"warm: {span(warm.seconds)}, {cpu:.2f} CPU-seconds")
    yield Row("query, after those", f"{memory_mib(node.pid, 'VmHWM'):.0f} MiB", "", "")


def small_queries(store: SlowStore, node: Server, jvms: Jvms) -> Row:
    """Each asks for the top functions of another five minutes, so that no answer could be kept and given again."""
    numbers = itertools.count()

    def ask() -> None:
        start = jvms.start + (jvms.minutes - 5 - next(numbers) % (jvms.minutes - 5)) * 60
        selector = f"service=s0,type=cpu,from={stamp(start)},to={stamp(start + 300)}"
        agree("the rows of a small query", len(node.sql(f"SELECT * FROM top('{selector}') LIMIT 10")), 10)

    def keep_asking(deadline: float) -> int:
        answers = 0
        while time.monotonic() < deadline:
            ask()
            answers += 1
        return answers

    ask()
    requests, cpu, started = store.requests().total(), cpu_seconds(node.pid), time.monotonic()
    with ThreadPoolExecutor(ASKERS) as askers:
        answers = sum(askers.map(keep_asking, [started + ASKING_SECONDS] * ASKERS))
    rate = answers / (time.monotonic() - started)
    cpu, requests = cpu_seconds(node.pid) - cpu, store.requests().total() - requests
    each = f"each {span(cpu / answers)} of CPU and {requests / answers:.2f} requests"
    return Row(f"Warm small queries, {ASKERS} at once", f"{rate:.0f} a second", "", each)


def rows(setting: Setting) -> Iterator[Row]:
    jvms = Jvms(setting.jvms, setting.hours * 60)
    with s3(setting.scratch / "s3") as direct, slowed(direct) as store:
        yield from writing(setting, store, jvms)
        counted = run(setting.binary, "sql", TOTALS, "--format=csv", "--store", STORE, variables=direct).output
        agree("the samples, threads and collections", list(map(int, counted.split()[-1].split(","))), jvms.totals())
        with serve(setting.binary, STORE, "--role=query", variables=store.variables) as node:
            yield from asking(setting, store, node)
            yield small_queries(store, node, jvms)
