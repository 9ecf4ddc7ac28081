"""`perf.data` to folded stacks, beside `perf script --inline` and inferno. It records a generated C program."""

import random
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from measure import Ran, Row, agree, race, run, span, speed_row
from setting import Setting

ROUNDS = 3
LAYERS = 12
WIDTH = 40
SAMPLES = {"fp": 100_000, "dwarf": 20_000}
PERIOD_NANOS = 100_000
OWN_FUNCTION = re.compile(r"(?:called|inlined|mix)_\d+_\d+")


def program() -> str:
    """Layers of functions. Each calls one of three in the next layer through an inlined function, or now and then ends.

    Perf looks a caller up at its return address, so the `nop` keeps that address inside the inlined function.
    """
    chance = random.Random(1)
    lines = [
        "#include <stdlib.h>",
        "#include <time.h>",
        "#define INLINED static inline __attribute__((always_inline))",
        "static volatile unsigned long sink;",
    ]
    for layer in reversed(range(LAYERS)):
        for place in range(WIDTH):
            name = f"{layer}_{place}"
            callees = [f"called_{layer + 1}_{callee}(path / 7)" for callee in chance.sample(range(WIDTH), 3)]
            call = "path % 7 < 5 ? {} : path % 7 < 6 ? {} : {}".format(*callees) if layer + 1 < LAYERS else ""
            lines += [
                f"INLINED void mix_{name}(void) {{ for (int i = 0; i < 200; i++) sink = sink * 31 + {place}; }}",
                f"INLINED void inlined_{name}(unsigned long path) {{",
                f'  mix_{name}(); if (path % 23) {{ {call}; }} __asm__ volatile("nop");',
                "}",
                f"__attribute__((noipa)) void called_{name}(unsigned long path) {{ inlined_{name}(path); }}",
            ]
    lines += [
        "int main(int count, char **arguments) {",
        "  while (clock() < atof(arguments[count - 1]) * CLOCKS_PER_SEC)",
        "    for (int i = 0; i < 1000; i++) called_0_0((unsigned long)random() << 20 ^ random());",
        "}",
    ]
    return "\n".join(lines)


def at_home(setting: Setting, *command: str | Path) -> Ran:
    """Perf's cache of binaries stays in the scratch folder, and it asks no server for symbols."""
    return run(*command, variables={"HOME": str(setting.scratch), "DEBUGINFOD_URLS": ""})


def record(setting: Setting, call_graph: str, samples: int) -> Path:
    recording = setting.scratch / "perf.data"
    recording.unlink(missing_ok=True)
    options = ["-e", "cpu-clock", "-c", str(PERIOD_NANOS), "-m", "64M", "--call-graph", call_graph, "-o"]
    seconds = str(samples * PERIOD_NANOS / 1e9)
    at_home(setting, "perf", "record", *options, recording, setting.scratch / "layers", seconds)
    return recording


def own_stacks(folded: str) -> Counter[tuple[str, ...]]:
    """The weight of each stack, by the program's own functions. The tools choose differently among libc's aliases."""
    weights: Counter[tuple[str, ...]] = Counter()
    for line in folded.splitlines():
        stack, _, weight = line.rpartition(" ")
        weights[tuple(OWN_FUNCTION.findall(stack))] += int(weight)
    return weights


def rows(setting: Setting) -> Iterator[Row]:
    source, folded = setting.scratch / "layers.c", setting.scratch / "ours.folded"
    source.write_text(program())
    run("cc", "-O1", "-g", "-fno-omit-frame-pointer", "-o", setting.scratch / "layers", source)

    for call_graph, samples in SAMPLES.items():
        recording = record(setting, call_graph, samples)
        ours = partial(at_home, setting, setting.binary, "flame", recording, "-o", folded)
        pipeline = f"perf script --inline -i {shlex.quote(str(recording))} | inferno-collapse-perf"
        theirs = partial(at_home, setting, "bash", "-o", "pipefail", "-c", pipeline)

        peak_mib = ours().peak_mib
        agree(f"perf.data with {call_graph}", own_stacks(folded.read_text()), own_stacks(theirs().output))
        work = f"`perf.data` to folded, `--call-graph {call_graph}`, {recording.stat().st_size / 1e6:.0f} MB"
        yield speed_row(work, "`perf script` and inferno", race(ROUNDS, ours, theirs))

        size = record(setting, call_graph, 10 * samples).stat().st_size
        ran = ours()
        yield Row(
            f"The same with ten times the samples, {size / 1e6:.0f} MB",
            f"{span(ran.seconds)}, {ran.peak_mib:.0f} MiB",
            f"Tepui on the first: {peak_mib:.0f} MiB",
            f"{ran.peak_mib / peak_mib:.1f} times the memory",
        )
