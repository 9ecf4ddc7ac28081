"""A seeded fleet of folded profiles, and the naive reading of one that every answer is held to."""

import itertools
import random
import re
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache
from pathlib import Path

Stack = tuple[str, ...]

START = datetime(2026, 1, 5, tzinfo=UTC)
STAMP = "%Y%m%dT%H%M%SZ"
MINUTES = 30
STACKS = 4_800
SAMPLES = 6_000
LAMBDA = "com.shop.http.Router$$Lambda{}.call"


def call_tree(draw: random.Random) -> list[str]:
    """Under one trunk, each stack is a branch off an earlier one."""
    names = [f"com.shop.part{number % 40}.Worker{draw.getrandbits(24):x}.step{number}" for number in range(1_800)]
    trunk = [f"org.server.core.Pipeline{depth}Handler.dispatchRequest" for depth in range(19)] + [LAMBDA]
    branches = [tuple(draw.choices(names, k=12))]
    while len(branches) < STACKS:
        parent = draw.choice(branches)
        branches.append(parent[: draw.randint(len(parent) * 3 // 4, len(parent))] + tuple(draw.choices(names, k=5)))
    return [";".join([*trunk, *branch]) for branch in branches]


def generate(folder: Path, hosts: int, seed: int) -> None:
    """Two releases, one after the other, each with a profile a minute from every host."""
    draw = random.Random(seed)
    stacks = call_tree(draw)
    for turn, release in enumerate(("1.0", "1.1")):
        for host in range(hosts):
            place = folder / "service=shop" / f"release={release}" / f"host=node-{host:03}"
            place.mkdir(parents=True)
            generated = f"${draw.randrange(1000)}/0x{draw.getrandbits(40):016x}"
            lines = [stack.format(generated).encode() for stack in stacks]
            odds = list(itertools.accumulate(draw.lognormvariate(0, 0.1) / rank**0.6 for rank in range(1, STACKS + 1)))
            for minute in range(turn * MINUTES, (turn + 1) * MINUTES):
                counts = Counter(draw.choices(lines, cum_weights=odds, k=SAMPLES))
                text = b"".join(b"%s %d\n" % line for line in counts.items())
                (place / f"{START + timedelta(minutes=minute):{STAMP}}.folded").write_bytes(text)


def files(folder: Path) -> list[Path]:
    """Laid out as `service=S/release=R/host=H/TIME.folded`."""
    return sorted(folder.glob("service=*/release=*/host=*/*.folded"))


def time_of(file: Path) -> datetime:
    return datetime.strptime(file.stem, STAMP).replace(tzinfo=UTC)


@cache
def stack_of(text: str) -> Stack:
    return tuple(re.sub(r"(\$\$Lambda)\$\d+/0x[0-9a-f]+", r"\1", text).split(";"))


def samples(file: Path) -> Iterator[tuple[Stack, int]]:
    with file.open() as lines:
        for line in lines:
            text, _, weight = line.rpartition(" ")
            yield stack_of(text), int(weight)


def link_copies(fleet: Path, into: Path, host_copies: int, days: int) -> None:
    """A larger fleet in no more space: links to the same files, under other hosts' names and on later days."""
    for file, copy, day in itertools.product(files(fleet), range(host_copies), range(days)):
        place = into / f"{file.parent.relative_to(fleet)}{f'-{copy}' if copy else ''}"
        place.mkdir(parents=True, exist_ok=True)
        (place / f"{time_of(file) + timedelta(days=day):{STAMP}}.folded").symlink_to(file.resolve())
