"""Writes the fleet's samples in other tools' formats."""

import gzip
import zlib
from collections.abc import Iterable
from functools import cache
from typing import TextIO

from fleet import Stack

PERIOD_NANOS = 10_000_000


@cache
def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(tag: int, value: int | bytes) -> bytes:
    if isinstance(value, int):
        return varint(tag << 3) + varint(value)
    return varint(tag << 3 | 2) + varint(len(value)) + value


def pprof(samples: Iterable[tuple[Stack, int]]) -> bytes:
    """A CPU profile with Go's two columns, and no time of its own."""
    strings = ["", "samples", "count", "cpu", "nanoseconds"]
    ids: dict[str, bytes] = {}
    cpu = field(1, 3) + field(2, 4)
    parts = [field(1, field(1, 1) + field(2, 2)), field(1, cpu), field(11, cpu), field(12, PERIOD_NANOS)]
    for stack, count in samples:
        locations = b"".join([ids.get(name) or ids.setdefault(name, varint(len(ids) + 1)) for name in reversed(stack)])
        parts.append(field(2, field(1, locations) + field(2, varint(count) + varint(count * PERIOD_NANOS))))
    parts.append(field(3, field(1, 1) + field(7, 1)))
    for number in range(1, len(ids) + 1):
        parts.append(field(4, field(1, number) + field(2, 1) + field(4, field(1, number))))
        parts.append(field(5, field(1, number) + field(2, len(strings) + number - 1)))
    parts.extend(field(6, text.encode()) for text in [*strings, *ids])
    return gzip.compress(b"".join(parts), compresslevel=1, mtime=0)


@cache
def perf_frames(stack: Stack) -> str:
    """Dots become underscores, since each tool tidies Java's names in its own way."""
    symbols = (name.replace(".", "_").replace("$", "_") for name in reversed(stack))
    return "".join(f"\t    7f{zlib.crc32(name.encode()):010x} {name}+0x1a (/opt/shop/bin/shop)\n" for name in symbols)


def write_perf_script(samples: Iterable[tuple[Stack, int]], out: TextIO) -> None:
    stacks = (stack for stack, count in samples for _ in range(count))
    out.writelines(
        f"shop  4242 [001] {1000 + tick / 10_000:.6f}:          1 cycles:\n{perf_frames(stack)}\n"
        for tick, stack in enumerate(stacks)
    )
