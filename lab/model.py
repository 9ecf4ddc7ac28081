"""What a scenario is made of."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum


class Program(Enum):
    """Each is a folder of `programs/`."""

    SPRING = "spring"
    JETTY = "jetty"
    BILLING = "billing"
    GO = "go"
    PYTHON = "python"


@dataclass(frozen=True)
class Runtime:
    program: Program
    jdk: int | None = None
    virtual_threads: bool = False


@dataclass(frozen=True)
class Callers:
    """Clients that each ask for `path`, wait for the answer, pause, and ask again. `{n}` is the client's number."""

    path: str
    count: int = 1
    pause: float = 0.2


@dataclass(frozen=True)
class Fault:
    """What changes around the program once it has been seen healthy. The program itself is told nothing."""

    callers: tuple[Callers, ...] = ()
    # Seconds that a partner takes to answer, by its path.
    slow: Mapping[str, float] = field(default_factory=dict)
    # Partners that answer 503.
    failing: tuple[str, ...] = ()
    # Seconds added to each of the database's answers. The database then runs in its own process from the start.
    database_delay: float = 0
    # How fast the program's standard output is read.
    log_bytes_per_second: int | None = None


@dataclass(frozen=True)
class Stream:
    """Requests at a set rate, which is made up after a delay. `{n}` is a number that no earlier request had."""

    path: str
    per_second: float
    # The bytes that the program keeps for good of each request. Their sum over time is the leak's true rate.
    keeps: int = 0


@dataclass(frozen=True)
class Spell:
    """A stretch of a memory run with even traffic."""

    seconds: float
    streams: tuple[Stream, ...] = ()
    # Partners that answer 503.
    failing: tuple[str, ...] = ()


@dataclass(frozen=True)
class Proof:
    """Lines that the GC log must hold, for a fault that a faster machine or another JVM might not have."""

    pattern: str
    times: int


@dataclass(frozen=True)
class MemoryRun:
    spells: tuple[Spell, ...]
    jvm_options: str = ""
    # The label `memory_limit`, which stands for a container's limit.
    limit: str = ""
    # Collections come from `--jvm-profile`, and the GC log is not followed.
    by_profile: bool = False
    # The run ends when the JVM does, with an OutOfMemoryError, which must come before the spells are over.
    runs_out: bool = False
    proof: Proof | None = None


@dataclass(frozen=True)
class Expected:
    """The finding that names an incident. A function is given by the end of its full name."""

    kind: str
    site: str = ""
    # For leaked threads, the function that made them is as right as the one that they run.
    creator: str = ""
    # For threads that have no frame of the program's own: a part of the finding's `name`.
    pool: str = ""
    # For a leak outside the heap: a word of the finding's `name` or `text`.
    area: str = ""
    # For a leak in a JVM's heap: the fields that keep it, as `Class.field`. The `site` or `text` must hold one of them.
    retainers: tuple[str, ...] = ()
    urgency: str = ""

    @property
    def place(self) -> str:
        return self.site or self.pool or self.area or "|".join(self.retainers)

    def __str__(self) -> str:
        return " ".join(filter(None, (self.kind, self.place, self.urgency and f"({self.urgency})")))


@dataclass(frozen=True)
class Scenario:
    """A scenario that expects nothing is a healthy run."""

    name: str
    runtime: Runtime
    usual: tuple[Callers, ...] = ()
    fault: Fault = Fault()
    expected: Expected | None = None
    # The program's configuration, as environment variables.
    settings: Mapping[str, str] = field(default_factory=dict)
    # The agent starts before the program, instead of after its warm-up.
    from_start: bool = False
    # Judged by what a schedule tells a webhook, with the agent's and the server's default intervals.
    by_webhook: bool = False
    # A memory run has spells in place of `fault`, and is scored on the memory kinds.
    memory: MemoryRun | None = None
