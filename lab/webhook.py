"""A schedule that runs every 10 seconds, and the webhook that it tells."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from score import Finding
from surroundings import QuietHandler, serving

SCHEDULE = """\
[[schedule]]
name = "watch"
cron = "*/10 * * * * *"
window = "15m"
notify = "new"

[[schedule.webhook]]
url = "http://127.0.0.1:{port}/"
format = "json"
"""


@dataclass(frozen=True)
class Told:
    time: float
    finding: Finding


@contextmanager
def webhook(config: Path) -> Iterator[list[Told]]:
    """Writes the server's configuration, and gives a list that grows as messages arrive."""
    told: list[Told] = []

    class Receiver(QuietHandler):
        def do_POST(self) -> None:
            message = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            told.extend(Told(time.monotonic(), Finding.of(row)) for row in message["findings"])
            self.answer(200)

    with serving(Receiver) as port:
        config.write_text(SCHEDULE.format(port=port))
        yield told
