"""A proxy that makes a local S3 server as slow as a cloud's, and counts the requests."""

import asyncio
import multiprocessing
import re
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

DELAY_SECONDS = 0.03
KINDS = ("puts", "lists", "gets", "deletes")
# S3 Standard's list prices for 1,000 requests. A delete is free.
DOLLARS = {"puts": 0.005, "lists": 0.005, "gets": 0.0004, "deletes": 0}


def kind_of(head: bytes) -> str:
    method, target, _ = head.split(b" ", 2)
    if method in (b"GET", b"HEAD"):
        return "lists" if b"list-type=" in target else "gets"
    return "puts" if method == b"PUT" else "deletes"


class SlowStore:
    """`variables` lead a process through the proxy, which holds each request back for `delay` seconds."""

    def __init__(self, direct: dict[str, str], listener: socket.socket, delay: float) -> None:
        self.listener, self.delay, self.port = listener, delay, urlsplit(direct["AWS_ENDPOINT"]).port
        self.variables = direct | {"AWS_ENDPOINT": f"http://127.0.0.1:{listener.getsockname()[1]}"}
        self.counts = multiprocessing.RawArray("q", len(KINDS))

    def requests(self) -> Counter[str]:
        return Counter(dict(zip(KINDS, self.counts, strict=True)))

    async def pass_requests(self, client: asyncio.StreamReader, server: asyncio.StreamWriter) -> None:
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := await client.readuntil(b"\r\n\r\n"):
                length = re.search(rb"(?i)\ncontent-length: *(\d+)", head)
                body = await client.readexactly(int(length[1]) if length else 0)
                self.counts[KINDS.index(kind_of(head))] += 1
                await asyncio.sleep(self.delay)
                server.write(head + body)
        server.close()

    async def pass_answers(self, server: asyncio.StreamReader, client: asyncio.StreamWriter) -> None:
        with suppress(ConnectionError):
            while part := await server.read(1 << 20):
                client.write(part)
                await client.drain()
        client.close()

    async def connect(self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        # Otherwise an answer's second packet would wait 40 ms for the first to be acknowledged.
        to_client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self.port)
        await asyncio.gather(self.pass_requests(from_client, to_server), self.pass_answers(from_server, to_client))

    async def serve(self) -> None:
        server = await asyncio.start_server(self.connect, sock=self.listener, backlog=1024)
        await server.serve_forever()


@contextmanager
def slowed(direct: dict[str, str], delay: float = DELAY_SECONDS) -> Iterator[SlowStore]:
    """Runs in a process of its own, so that the benchmark's threads do not add to the delay."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        store = SlowStore(direct, listener, delay)
        proxy = multiprocessing.get_context("fork").Process(target=lambda: asyncio.run(store.serve()))
        proxy.start()
        try:
            yield store
        finally:
            proxy.kill()
            proxy.join()


def describe(requests: Counter[str], per: float = 1) -> str:
    return ", ".join(f"{requests[kind] / per:,.1f} {kind}" for kind in KINDS)


def dollars(requests: Counter[str]) -> float:
    return sum(count * DOLLARS[kind] for kind, count in requests.items()) / 1000
