"""What a scenario of regressions is made of."""

from dataclasses import dataclass
from enum import Enum

BASE = "base"
# One run of the base release whose cache is configured to hold nothing.
SICK = "sick"


class Language(Enum):
    JVM = "jvm"
    GO = "go"
    NODE = "node"


@dataclass(frozen=True)
class Change:
    """The edit `changes/PATCH.patch` in a program's folder."""

    patch: str
    # The functions that may rightly be named. For a decoy, those that a cost shift may name.
    functions: tuple[str, ...]
    # The routes that it makes slower, named after their handlers. No other change of its release may touch them.
    # A decoy has none.
    routes: tuple[str, ...] = ()

    @property
    def is_decoy(self) -> bool:
        return not self.routes


@dataclass(frozen=True)
class Service:
    language: Language
    folder: str
    # Each profiler's name, and the file that a run leaves for it.
    profiles: dict[str, str]
    warm_up: int
    requests: int
    # The runs of each release. The base has twice as many.
    turns: int
    releases: dict[str, tuple[Change, ...]]
    # What the sick host does more of. It has no patch.
    sickness: Change


@dataclass(frozen=True)
class Comparison:
    """One service under one profiler."""

    service: Service
    profiler: str

    @property
    def name(self) -> str:
        return f"regress-{self.service.language.value}-{self.profiler}"
