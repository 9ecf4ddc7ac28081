"""pprof files in which each sample has a span id and a trace id of its own."""

import random
import tempfile
from pathlib import Path

from jvms import stamp
from measure import run

PER_PROFILE, FUNCTIONS, PROFILES_PER_INGEST = 2_500, 200, 20
START = 1_767_614_400
NAMES = ["", "cpu", "nanoseconds", "span_id", "trace_id", *(f"main.work{number}" for number in range(FUNCTIONS))]


def varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def message(*fields: tuple[int, int | bytes]) -> bytes:
    """Protobuf, from each field's number and value."""
    return b"".join(
        varint(tag << 3) + varint(value) if isinstance(value, int) else varint(tag << 3 | 2) + varint(len(value)) + value
        for tag, value in fields
    )


def trace_id(profile: int, sample: int) -> str:
    return f"{(profile * PER_PROFILE + sample + 1) * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}"


def pprof(number: int, has_ids: bool) -> bytes:
    draw, strings = random.Random(number), list(NAMES)
    fields: list[tuple[int, int | bytes]] = [(1, message((1, 1), (2, 2)))]
    for function in range(1, FUNCTIONS + 1):
        fields.append((4, message((1, function), (4, message((1, function))))))
        fields.append((5, message((1, function), (2, len(NAMES) - function))))
    for sample in range(PER_PROFILE):
        stack = [(1, draw.randint(11, FUNCTIONS)), (1, draw.randint(2, 10)), (1, 1)]
        labels = [(3, message((1, 3 + which), (2, len(strings) + which))) for which in (0, 1)] if has_ids else []
        strings += [trace_id(number, sample)[16:], trace_id(number, sample)] if has_ids else []
        fields.append((2, message(*stack, (2, 10_000_000), *labels)))
    return message(*fields, *((6, text.encode()) for text in strings))


def store(binary: Path, place: Path, profiles: int, has_ids: bool) -> None:
    """A profile a minute, of one service."""
    for first in range(0, profiles, PROFILES_PER_INGEST):
        with tempfile.TemporaryDirectory() as folder:
            for number in range(first, min(profiles, first + PROFILES_PER_INGEST)):
                Path(folder, stamp(START + number * 60, "%Y%m%dT%H%M%SZ.pb")).write_bytes(pprof(number, has_ids))
            run(binary, "ingest", folder, "--store", place, "--service=shop")
