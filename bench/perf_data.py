"""`perf.data` to folded stacks, beside `perf script --inline` and inferno. It records a generated C program."""

import itertools
import random
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from measure import Ran, Row, agree, race, run, speed_row
from setting import Setting

ROUNDS = 3
LAYERS = 12
WIDTH = 40
SAMPLES = {"dwarf": 20_000, "fp": 100_000}
PERIOD_NANOS = 100_000
# Perf's unwinder loses the callers of a sample in some epilogues, where Tepui does not.
EQUAL_STACKS = 0.99
# Perf 6.1 shows inlined calls only in DWARF call graphs, whatever `--inline` says.
COMPARED = {"fp": re.compile(r"called_\d+_\d+"), "dwarf": re.compile(r"(?:called|inlined|mix)_\d+_\d+")}


def program() -> str:
    """Layers of functions. Each calls one of three in the next layer through an inlined function, or now and then ends."""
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
                f"  mix_{name}(); if (path % 23) {{ {call}; }}",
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
    options = ["-e", "cpu-clock", "-c", str(PERIOD_NANOS), "-m", "8M", "--call-graph", call_graph, "-o"]
    seconds = str(samples * PERIOD_NANOS / 1e9)
    at_home(setting, "perf", "record", *options, recording, setting.scratch / "layers", seconds)
    return recording


def own_stacks(folded: str, call_graph: str) -> Counter[tuple[str, ...]]:
    """The weight of each stack, by the program's own functions. The tools choose differently among libc's aliases."""
    weights: Counter[tuple[str, ...]] = Counter()
    for line in folded.splitlines():
        stack, _, weight = line.rpartition(" ")
        weights[tuple(COMPARED[call_graph].findall(stack))] += int(weight)
    return weights


def leaves(stacks: Counter[tuple[str, ...]]) -> Counter[tuple[str, ...]]:
    weights: Counter[tuple[str, ...]] = Counter()
    for stack, weight in stacks.items():
        weights[stack[-1:]] += weight
    return weights


def compare(setting: Setting, call_graph: str, samples: int) -> Row:
    recording, folded = record(setting, call_graph, samples), setting.scratch / "ours.folded"
    ours = partial(at_home, setting, setting.binary, "flame", recording, "-o", folded)
    pipeline = f"perf script --inline -i {shlex.quote(str(recording))} | inferno-collapse-perf"
    theirs = partial(at_home, setting, "bash", "-o", "pipefail", "-c", pipeline)

    peak_mib = ours().peak_mib
    our_stacks, their_stacks = (own_stacks(answer, call_graph) for answer in (folded.read_text(), theirs().output))
    agree(f"each function's weight with {call_graph}", leaves(our_stacks), leaves(their_stacks))
    equal = (our_stacks & their_stacks).total() / our_stacks.total()
    agree(f"whole stacks with {call_graph}", min(equal, EQUAL_STACKS), EQUAL_STACKS)

    work = f"`--call-graph {call_graph}`, {samples:,} samples, {recording.stat().st_size / 1e6:,.0f} MB"
    row = speed_row(work, "`perf script` and inferno", race(ROUNDS, ours, theirs))
    return replace(row, ours=f"{row.ours}, {peak_mib:.0f} MiB")


def rows(setting: Setting) -> Iterator[Row]:
    source = setting.scratch / "layers.c"
    source.write_text(program())
    run("cc", "-O1", "-g", "-fno-omit-frame-pointer", "-o", setting.scratch / "layers", source)
    for (call_graph, samples), times in itertools.product(SAMPLES.items(), (1, 10)):
        yield compare(setting, call_graph, times * samples)
