"""What simulated JVMs send, minute by minute: thread dumps, a CPU profile and their GC log.

JVM 0 leaks, and JVM 1 has a deadlock in its last hour. In every dump a few threads wait for one monitor.
"""

import itertools
import random
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

JVMS_PER_SERVICE = 2
STACKS_PER_SERVICE = 2_000
SAMPLES_PER_PROFILE = 1_500
THREADS, BUSY_THREADS = 200, 30
DUMP_SECONDS, COLLECTION_SECONDS, GC_LOG_MINUTES = 30, 10, 5
# Bodies are drawn from this many of each kind, since making each anew would cost more than storing it.
VARIANTS = 211
ZIPF = list(itertools.accumulate(rank**-1.1 for rank in range(1, STACKS_PER_SERVICE + 1)))
IDLE = [
    "java.lang.Thread.run",
    "java.util.concurrent.ThreadPoolExecutor$Worker.run",
    "java.util.concurrent.ThreadPoolExecutor.runWorker",
    "java.util.concurrent.ThreadPoolExecutor.getTask",
    "java.util.concurrent.LinkedBlockingQueue.take",
    "java.util.concurrent.locks.AbstractQueuedSynchronizer$ConditionObject.await",
    "java.util.concurrent.locks.LockSupport.park",
    "jdk.internal.misc.Unsafe.park",
]


def call_tree(service: int) -> list[list[str]]:
    """Stacks of 10 to 30 frames, each a branch off an earlier one."""
    draw = random.Random(service)
    names = [f"com.shop.s{service}.Class{draw.getrandbits(16):x}.method{number}" for number in range(3_000)]
    stacks = [draw.choices(names, k=10)]
    while len(stacks) < STACKS_PER_SERVICE:
        depth = draw.randint(10, 30)
        trunk = draw.choice(stacks)[: depth - draw.randint(1, 4)]
        stacks.append(trunk + draw.choices(names, k=depth - len(trunk)))
    return stacks


def thread(number: int, state: str, stack: list[str], *locks: str) -> str:
    lines = [f"\tat {name}(Source.java:{len(name)})\n" for name in reversed(stack)]
    lines[1:1] = [f"\t- {lock}\n" for lock in locks]
    header = f'"http-{number}" #{number + 20} prio=5 os_prio=0 tid=0x{number + 1:016x} nid=0x{number + 1:x} runnable'
    return f"{header}\n   java.lang.Thread.State: {state}\n{''.join(lines)}\n"


def monitor(number: int, name: str) -> str:
    return f"<0x{0xF000_0000 + number:016x}> (a com.shop.{name})"


def threads(stacks: list[list[str]], draw: random.Random) -> bytes:
    busy = draw.sample(range(THREADS), BUSY_THREADS)
    text = {number: thread(number, "WAITING (parking)", IDLE) for number in range(THREADS)}
    for number, stack in zip(busy, draw.choices(stacks, cum_weights=ZIPF, k=BUSY_THREADS), strict=True):
        text[number] = thread(number, "RUNNABLE", stack)
    text[busy[0]] = thread(busy[0], "RUNNABLE", stacks[1], f"locked {monitor(0, 'Cart')}")
    for number in busy[1 : draw.randint(2, 5)]:
        text[number] = thread(number, "BLOCKED (on object monitor)", stacks[1], f"waiting to lock {monitor(0, 'Cart')}")
    return "".join(text.values()).encode()


def deadlock() -> bytes:
    def mover(held: int, wanted: int) -> str:
        locks = (f"waiting to lock {monitor(wanted, 'Wallet')}", f"locked {monitor(held, 'Wallet')}")
        return thread(THREADS + held, "BLOCKED (on object monitor)", ["com.shop.Wallet.move"], *locks)

    return (mover(1, 2) + mover(2, 1)).encode()


def profile(stacks: list[list[str]], draw: random.Random) -> bytes:
    counts = Counter(draw.choices(range(STACKS_PER_SERVICE), cum_weights=ZIPF, k=SAMPLES_PER_PROFILE))
    return "".join(f"{';'.join(stacks[stack])} {count}\n" for stack, count in counts.items()).encode()


def stamp(seconds: int, pattern: str = "%Y-%m-%dT%H:%M:%SZ") -> str:
    return time.strftime(pattern, time.gmtime(seconds))


@dataclass(frozen=True)
class Upload:
    query: str
    body: bytes


class Jvms:
    """Their history ends at the present minute."""

    def __init__(self, count: int, minutes: int) -> None:
        self.count, self.minutes, self.start = count, minutes, (int(time.time()) // 60 - minutes) * 60
        draw = random.Random(1)
        trees = [call_tree(service) for service in range(-(-count // JVMS_PER_SERVICE))]
        self.threads = [[threads(stacks, draw) for _ in range(VARIANTS)] for stacks in trees]
        self.profiles = [[profile(stacks, draw) for _ in range(VARIANTS)] for stacks in trees]

    def gc_log(self, jvm: int, first_minute: int, draw: random.Random) -> bytes:
        lines = []
        for uptime in range(first_minute * 60, (first_minute + GC_LOG_MINUTES) * 60, COLLECTION_SECONDS):
            leaked = 1_000 * uptime // (self.minutes * 60) if jvm == 0 else 0
            live, number = 400 + leaked + draw.randrange(20), uptime // COLLECTION_SECONDS
            kind = "Mixed" if number % 30 == 0 else "Normal"
            when = f"[{stamp(self.start + uptime, '%Y-%m-%dT%H:%M:%S')}.000+0000][{uptime + 1}.000s][info][gc]"
            sizes = f"{live + 500 + draw.randrange(50)}M->{live}M(2048M) {draw.uniform(2, 20):.3f}ms"
            lines.append(f"{when} GC({number}) Pause Young ({kind}) (G1 Evacuation Pause) {sizes}\n")
        return "".join(lines).encode()

    def uploads(self, jvm: int, minute: int) -> Iterator[Upload]:
        service, now, draw = jvm // JVMS_PER_SERVICE, self.start + minute * 60, random.Random(f"{jvm} {minute}")
        labels = f"service=s{service}&host=h{jvm}"
        stuck = deadlock() if jvm == 1 and minute >= self.minutes - 60 else b""
        for second in range(now, now + 60, DUMP_SECONDS):
            banner = f"{stamp(second, '%Y-%m-%d %H:%M:%S')}\nFull thread dump OpenJDK 64-Bit Server VM (17):\n\n"
            yield Upload(labels, banner.encode() + draw.choice(self.threads[service]) + stuck)
        yield Upload(f"{labels}&time={stamp(now)}", draw.choice(self.profiles[service]))
        if (minute + 1) % GC_LOG_MINUTES == 0:
            yield Upload(labels, self.gc_log(jvm, minute + 1 - GC_LOG_MINUTES, draw))

    def totals(self) -> list[int]:
        """Of samples, threads and collections."""
        jvm_minutes, stuck_dumps = self.count * self.minutes, min(60, self.minutes) * 60 // DUMP_SECONDS
        dumped = jvm_minutes * 60 // DUMP_SECONDS * THREADS + 2 * stuck_dumps
        return [jvm_minutes * SAMPLES_PER_PROFILE, dumped, jvm_minutes * 60 // COLLECTION_SECONDS]
