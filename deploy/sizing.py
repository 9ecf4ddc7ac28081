"""Measures what each role costs for fleets of given sizes. docs/operations.md has the figures.

usage: python3 deploy/sizing.py BINARY HOSTS:MINUTES...

Every host sends one profile a minute, in real time, through a private Kafka broker into the S3 server
that TEPUI_TEST_S3 names. Prints one JSON object for each fleet. Linux only.
"""

import http.client
import itertools
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
import uuid
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

from rehearse import DEPLOY, S3_TEST_SETTINGS, free_ports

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


class Role:
    def __init__(self, binary: str, role: str, variables: dict[str, str]) -> None:
        command = [binary, "serve", f"--role={role}", "--listen=127.0.0.1:0", "--log-level=warn"]
        self.child = subprocess.Popen(command, env=variables, stdout=subprocess.PIPE, text=True)
        assert self.child.stdout
        self.address = self.child.stdout.readline().strip().split("//")[1]

    def call(self, path: str, body: bytes | None = None) -> tuple[int, str]:
        connection = http.client.HTTPConnection(self.address, timeout=600)
        connection.request("POST" if body else "GET", path, body)
        answer = connection.getresponse()
        return answer.status, answer.read().decode()

    def metric(self, name: str) -> float:
        return float(re.findall(rf"^{name} (.*)$", self.call("/metrics")[1], re.MULTILINE)[0])


def cost_of(child: "subprocess.Popen[str]") -> dict[str, float]:
    """Waits for the child, which must succeed."""
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode:
        sys.exit(f"{child.args!r} ended with status {child.returncode}")
    return {"cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2), "peak_mib": round(usage.ru_maxrss / 1024)}


def send_fleet(ingest: Role, hosts: int, minutes: int) -> int:
    """Returns the bytes sent."""
    trees = [call_tree(service) for service in range(SERVICES)]
    started = time.time()

    def send(number: int) -> int:
        host, due = number % hosts, started + number * 60 / hosts
        counts = Counter(random.Random(number).choices(trees[host % SERVICES], cum_weights=ZIPF, k=SAMPLES_PER_PROFILE))
        body = b"".join(b"%s %d\n" % line for line in counts.items())
        stamp = datetime.fromtimestamp(due, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        time.sleep(max(0, due - time.time()))
        for _ in range(60):
            status, said = ingest.call(f"/api/v1/ingest?service=s{host % SERVICES}&host=h{host}&time={stamp}", body)
            if status == 200:
                return len(body)
            time.sleep(1)
        raise RuntimeError(said)

    with ThreadPoolExecutor(CLIENTS) as clients:
        return sum(clients.map(send, range(hosts * minutes)))


def measure(binary: str, broker: str, data: Path, hosts: int, minutes: int) -> dict[str, object]:
    name, profiles = f"sizing-{uuid.uuid4().hex}", hosts * minutes
    store = S3_TEST_SETTINGS | {"AWS_ENDPOINT": os.environ["TEPUI_TEST_S3"], "TEPUI_STORE": f"s3://tepui/{name}"}
    variables = store | {"TEPUI_KAFKA": broker, "TEPUI_KAFKA_TOPIC": name}
    roles = {role: Role(binary, role, variables) for role in ("ingest", "aggregate", "compact")}
    figures: dict[str, object] = {"hosts": hosts, "profiles": profiles}
    try:
        started = time.time()
        figures["upload_bytes_per_profile"] = send_fleet(roles["ingest"], hosts, minutes) // profiles
        while roles["aggregate"].metric("tepui_stored_profiles_total") < profiles:
            time.sleep(0.5)
        figures["seconds"] = round(time.time() - started)
        figures["commits"] = roles["aggregate"].metric("tepui_commits_total")
    finally:
        for role in roles.values():
            role.child.terminate()
    figures |= {key: cost_of(role.child) for key, role in roles.items()}
    figures["log_bytes_per_profile"] = sum(file.stat().st_size for file in data.glob(f"{name}-*/*.log")) // profiles

    def run(key: str, *arguments: str) -> str:
        with tempfile.TemporaryFile("w+") as said:
            figures[key] = cost_of(
                subprocess.Popen([binary, *arguments], env=store, stdout=said, stderr=said, text=True)
            )
            said.seek(0)
            return said.read()

    live_bytes = re.findall(r"in (\d+) bytes", run("final_compaction", "compact", "--grace=0s"))[0]
    figures["store_bytes_per_profile"] = int(live_bytes) // profiles
    run("top_of_a_service", "top", "--where=service=s0")
    total = run("top_by_host", "sql", "SELECT CAST(sum(total) AS BIGINT) FROM top('', 'host')", "--format=csv")
    if str(profiles * SAMPLES_PER_PROFILE) not in total.split():
        sys.exit(f"{profiles * SAMPLES_PER_PROFILE} samples were sent, but the store has {total}")
    return figures


def main(binary: str, fleets: list[str]) -> None:
    with tempfile.TemporaryDirectory() as state:
        names = [f"TEPUI_LOCAL_KAFKA_{name}" for name in ("DIR", "PORT", "CONTROLLER_PORT")]
        variables = os.environ | dict(zip(names, [state, *map(str, free_ports(2))], strict=True))
        try:
            broker = subprocess.check_output([DEPLOY / "local-kafka", "start"], env=variables, text=True).split()[-1]
            for fleet in fleets:
                hosts, minutes = map(int, fleet.split(":"))
                print(json.dumps(measure(binary, broker, Path(state, "data"), hosts, minutes)), flush=True)
        finally:
            subprocess.run([DEPLOY / "local-kafka", "stop"], env=variables, check=False)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    main(sys.argv[1], sys.argv[2:])
