"""Sends pprof profiles as Pyroscope's agents do, to Tepui or to Pyroscope."""

import time
import uuid
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlencode

import fleet
import writers
from servers import Server

DISTINCT = 120
HOSTS = 200
INTERVAL_SECONDS = 10
CLIENTS = 32


class Uploads:
    """Upload N is the next profile of host N mod HOSTS. Its body is one of DISTINCT of the fleet's profiles."""

    def __init__(self, source: Path) -> None:
        files = fleet.files(source)
        profiles = [list(fleet.samples(file)) for file in files[:: max(1, len(files) // DISTINCT)][:DISTINCT]]
        self.bodies = [writers.pprof(samples) for samples in profiles]
        self.counts = [sum(count for _, count in samples) for samples in profiles]
        self.service = f"bench-{uuid.uuid4().hex[:8]}"
        # Pyroscope refuses what is over an hour old, or in the future.
        self.start = (int(time.time()) // 60 - 10) * 60

    def nanoseconds(self, numbers: Iterable[int]) -> int:
        return sum(self.counts[number % len(self.counts)] for number in numbers) * writers.PERIOD_NANOS

    def send(self, server: Server, number: int) -> None:
        start = self.start + number // HOSTS * INTERVAL_SECONDS
        name = f"{self.service}{{host=h{number % HOSTS}}}"
        query = urlencode({"name": name, "format": "pprof", "from": start, "until": start + INTERVAL_SECONDS})
        server.call(f"/ingest?{query}", self.bodies[number % len(self.bodies)])

    def send_all(self, server: Server, numbers: range, per_second: float = float("inf")) -> None:
        started = time.monotonic()

        def send_when_due(number: int) -> None:
            time.sleep(max(0, started + (number - numbers.start) / per_second - time.monotonic()))
            self.send(server, number)

        with ThreadPoolExecutor(CLIENTS) as clients:
            list(clients.map(send_when_due, numbers))
