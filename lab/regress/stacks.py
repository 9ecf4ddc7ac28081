"""Reads profiles with each runtime's own tools, so that the truth owes nothing to Tepui."""

import json
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from install import jdk
from processes import output

from regress.builds import JDK
from regress.model import Language

# The samples of each stack, root first.
Stacks = Counter[tuple[str, ...]]


def read_stacks(language: Language, files: Sequence[Path]) -> list[Stacks]:
    match language:
        case Language.JVM:
            folded = output([jdk(JDK) / "java", Path(__file__).with_name("Fold.java"), *files], timeout=600)
            return [from_folded(text) for text in folded.decode().strip().split("\n\n")]
        case Language.GO:
            traces = ["go", "tool", "pprof", "-traces", "-symbolize=none", "-sample_index=samples"]
            return [from_traces(output([*traces, file], timeout=600).decode()) for file in files]
        case Language.NODE:
            return [from_cpuprofile(file.read_text()) for file in files]


def from_folded(text: str) -> Stacks:
    stacks = Stacks()
    for line in text.splitlines():
        frames, _, samples = line.rpartition(" ")
        stacks[tuple(frames.split(";"))] += int(samples)
    return stacks


# -----------+-------------------------------------------------------
#          3   main.haversine (inline)
#              main.nearby
def from_traces(text: str) -> Stacks:
    stacks = Stacks()
    for trace in text.split("-----------+")[1:-1]:
        samples, frames = trace.partition("\n")[2].split(maxsplit=1)
        stack = tuple(frame.strip().removesuffix(" (inline)") for frame in reversed(frames.splitlines()))
        stacks[stack] += int(samples)
    return stacks


def from_cpuprofile(text: str) -> Stacks:
    profile = json.loads(text)
    paths: dict[int, tuple[str, ...]] = {}
    # V8 lists a node before its children.
    for node in profile["nodes"]:
        path = paths[node["id"]] = (*paths.get(node["id"], ()), node["callFrame"]["functionName"])
        paths.update(dict.fromkeys(node.get("children", ()), path))
    return Counter(paths[node] for node in profile["samples"])
