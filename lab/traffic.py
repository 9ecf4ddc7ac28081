"""Bounded load: a fixed number of clients, each with at most one request in flight."""

import itertools
import random
import time
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPException
from threading import Event

from model import Callers, Stream
from processes import Broken, in_background

TIMEOUT_SECONDS = 120


class Traffic:
    def __init__(self, port: int, over: Event) -> None:
        self.port, self.over = port, over
        self.answered: set[str] = set()
        self.failures: list[str] = []
        # When each request that leaks was answered, and the bytes that it left.
        self.kept: list[tuple[float, int]] = []
        self.numbers = itertools.count(1)

    def warm_up(self, groups: Iterable[Callers]) -> None:
        """Asks for each path once, alone, so that the first requests do not queue for class loading."""
        for callers in groups:
            with closing(self.connect()) as connection:
                self.ask(connection, callers.path.format(n=0))

    def add(self, groups: Iterable[Callers]) -> None:
        for callers in groups:
            for number in range(callers.count):
                in_background(partial(self.keep_asking, callers, number))

    def keep_asking(self, callers: Callers, number: int) -> None:
        with closing(self.connect()) as connection:
            while not self.over.wait(callers.pause * random.uniform(0.5, 1.5)):
                if self.ask(connection, callers.path.format(n=number)):
                    self.answered.add(callers.path)

    def pour(self, stream: Stream, stop: Event) -> None:
        due = time.monotonic()
        with closing(self.connect()) as connection:
            while True:
                due += random.uniform(0.5, 1.5) / stream.per_second
                if stop.wait(due - time.monotonic()):
                    return
                if self.ask(connection, stream.path.format(n=next(self.numbers))):
                    self.answered.add(stream.path)
                    if stream.keeps:
                        self.kept.append((time.monotonic(), stream.keeps))

    def leak_rate(self) -> float | None:
        """The mean bytes a second. It leaves out the last tenth, which a heap that is full holds up."""
        kept = self.kept[: len(self.kept) * 9 // 10]
        if len(kept) < 2:
            return None
        return sum(size for _, size in kept[1:]) / (kept[-1][0] - kept[0][0])

    def check_served(self, paths: Iterable[str]) -> None:
        if self.failures:
            raise Broken(f"{len(self.failures)} requests failed that should not have, as {self.failures[0]}")
        if unanswered := set(paths) - self.answered:
            raise Broken(f"no answer to {min(unanswered)}")

    def connect(self) -> HTTPConnection:
        return HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT_SECONDS)

    def ask(self, connection: HTTPConnection, path: str) -> bool:
        try:
            connection.request("GET", path)
            answer = connection.getresponse()
            answer.read()
        except (OSError, HTTPException) as error:
            connection.close()
            self.failures.append(f"{path}: {error!r}")
            return False
        if answer.status != 200:
            self.failures.append(f"{path}: status {answer.status}")
        return answer.status == 200
