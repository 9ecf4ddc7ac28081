"""Runs a service's releases in turn, and files each run's profiles and the times of its routes."""

import shutil
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from processes import Broken, Command, interrupted, pause, running

from regress.model import BASE, SICK, Comparison, Service

ROUTES = "routes.tsv"


@dataclass(frozen=True)
class Run:
    release: str
    # Also the seed of the run's requests.
    number: int

    @property
    def host(self) -> str:
        return f"run{self.number:02}"

    @property
    def labels(self) -> str:
        return f"release={self.release}/host={self.host}"


def plan(service: Service) -> list[Run]:
    """Releases take turns, so that a busy spell of the machine falls on all of them."""
    first, *others = service.releases
    turn = [BASE, first, BASE, *others]
    return [Run(release, number) for number, release in enumerate([*turn * service.turns, SICK], start=1)]


def routes_file(service: Service, run: Run, root: Path) -> Path:
    return root / f"regress-{service.language.value}-routes" / f"{run.host}.tsv"


def profile_file(comparison: Comparison, run: Run, root: Path) -> Path:
    return root / comparison.name / run.labels / comparison.service.profiles[comparison.profiler]


def collect(service: Service, commands: Mapping[str, Command], run: Run, root: Path) -> None:
    if interrupted.is_set():
        raise Broken("interrupted")
    sick = run.release == SICK
    command = [*commands[BASE if sick else run.release], *map(str, (run.number, service.warm_up, service.requests))]
    print(f"lab: profiling {service.folder}, {run.labels}", file=sys.stderr)
    with TemporaryDirectory(dir=root) as scratch:
        log = Path(scratch) / "service.log"
        with running(command, log, {"CACHE_SIZE": "0"} if sick else None, may_exit=True) as child:
            while child.poll() is None:
                pause(0.1)
        if child.returncode:
            raise Broken(f"{service.folder} exited with {child.returncode}: {log.read_text()[-2000:]}")
        places = {file: profile_file(Comparison(service, name), run, root) for name, file in service.profiles.items()}
        for file, place in (places | {ROUTES: routes_file(service, run, root)}).items():
            place.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(Path(scratch) / file, place)
