"""Runs one scenario, and leaves its store and logs in a folder."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

from captures import capturing
from launch import launched
from model import Scenario
from pipeline import agent, ask, server
from processes import Broken, await_port, pause, wait_until
from score import Alert, names
from surroundings import Surroundings
from traffic import Traffic
from webhook import webhook

HEALTHY_SECONDS = 7
SICK_SECONDS = 18
# Of about 13. With fewer, silence about a healthy run would prove little.
FEWEST_DUMPS = 6
# Past the limit, so that a late message is told from none.
WEBHOOK_PATIENCE_SECONDS = 100


@dataclass(frozen=True)
class Trial:
    scenario: Scenario
    tepui: Path
    folder: Path
    captures: Path | None = None

    def collect(self) -> None:
        with server(self.tepui, self.folder) as port, self.planted(port) as traffic:
            pause(SICK_SECONDS)
            if not self.scenario.expected:
                traffic.check_served(callers.path for callers in self.scenario.usual)
        count = "SELECT count(DISTINCT time) AS dumps FROM threads"
        dumps = ask(self.tepui, "sql", f"--store={self.folder / 'store'}", count)[0]["dumps"]
        if dumps < FEWEST_DUMPS:
            raise Broken(f"the agent collected {dumps} dumps, and a run needs {FEWEST_DUMPS}")

    def await_alert(self) -> Alert:
        expected, config = self.scenario.expected, self.folder / "tepui.toml"
        assert expected
        with webhook(config) as told, server(self.tepui, self.folder, f"--config={config}") as port, self.planted(port):
            planted = time.monotonic()

            def delays() -> list[float]:
                return [each.time - planted for each in told if names(each.finding, expected)]

            wait_until(lambda: bool(delays()), WEBHOOK_PATIENCE_SECONDS)
            others = {each.finding for each in told if each.time < planted or not names(each.finding, expected)}
            return Alert(min(delays(), default=None), tuple(others))

    @contextmanager
    def planted(self, server_port: int) -> Iterator[Traffic]:
        """Starts the program, lets the agent see it healthy, and plants the fault, which lasts until this ends."""
        scenario, around = self.scenario, Surroundings()
        with ExitStack() as stack:
            stack.callback(around.over.set)
            service = stack.enter_context(launched(scenario, around, self.folder))
            traffic = Traffic(service.port, around.over)
            if not scenario.from_start:
                await_port(service.child, service.port)
                traffic.warm_up(scenario.usual)
            stack.enter_context(agent(self.tepui, scenario, service, server_port, self.folder))
            if self.captures:
                stack.enter_context(capturing(scenario, service, self.captures))
            await_port(service.child, service.port)
            traffic.add(scenario.usual)
            pause(HEALTHY_SECONDS)
            if scenario.expected:
                traffic.check_served(callers.path for callers in self.scenario.usual)
            around.fault = scenario.fault
            traffic.add(scenario.fault.callers)
            yield traffic
