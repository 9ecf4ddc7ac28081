"""Bounded load: a fixed number of clients, each with at most one request in flight."""

import random
from collections.abc import Iterable
from contextlib import closing
from functools import partial
from http.client import HTTPConnection, HTTPException
from threading import Event

from model import Callers
from processes import in_background

TIMEOUT_SECONDS = 120


class Traffic:
    def __init__(self, port: int, over: Event) -> None:
        self.port, self.over = port, over
        self.answered: set[str] = set()
        self.failures: list[str] = []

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
