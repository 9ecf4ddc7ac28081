"""What `heap` costs beside hprof-analyzer, on dumps that a real JVM writes."""

import json
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from measure import ROOT, Ran, Row, agree, run, span
from setting import Setting

LINKS, CARTS = 17_000_000, 100_000
COMPARED = ("Hoard$Cart", "Hoard$Item", "Hoard$Link")


def shop_class_path() -> str:
    """The lab builds its Spring Boot service if it has not yet."""
    code = "from install import *; install([Runtime(Program.SPRING, 17)]); print(class_path(Program.SPRING))"
    return subprocess.check_output([sys.executable, "-c", code], cwd=ROOT / "lab", text=True).splitlines()[-1]


def dump(setting: Setting, kind: str, count: int, class_path: str) -> Path:
    file = setting.scratch / "heap.hprof"
    file.unlink(missing_ok=True)
    java = ["java", "-Xmx8g", "-XX:+UseParallelGC", "-cp", class_path, "Hoard", kind, str(count)]
    run(*java, file, variables={"SERVER_ADDRESS": "127.0.0.1", "SERVER_PORT": "0", "PARTNERS": "http://127.0.0.1:1"})
    return file


def ours(setting: Setting, file: Path, suspect: str) -> tuple[Ran, list[dict[str, str | int]]]:
    classes = json.loads(run(setting.binary, "heap", file, "--view=classes", "-n1000000", "--format=json").output)
    ran = run(setting.binary, "heap", file, "--format=json")
    agree("the first suspect", json.loads(ran.output)[0]["field"], suspect)
    return ran, classes


def cost(ran: Ran) -> str:
    return f"{span(ran.seconds)}, {ran.peak_mib:,.0f} MiB"


def described(what: str, file: Path, classes: list[dict[str, str | int]]) -> str:
    objects = sum(int(row["instances"]) for row in classes)
    return f"{what}: {file.stat().st_size / 1e6:,.0f} MB, {objects / 1e6:.1f} million objects"


def planted(classes: list[dict[str, str | int]], name: str, size: str, retained: str) -> dict[object, object]:
    """Retained sizes are rounded, since the peer's can be a hundred bytes over the sum of the objects' sizes."""
    compared = (row for row in classes if row[name] in COMPARED)
    return {row[name]: (row["instances"], row[size], round(int(row[retained]), -4)) for row in compared}


def beside_peer(setting: Setting, what: str, file: Path, suspect: str) -> tuple[Row, Ran]:
    ran, classes = ours(setting, file, suspect)
    report = setting.scratch / "report.json"
    peer = run("hprof-analyzer", file, report)
    histogram = json.loads(report.read_text())["overview"]["histogram"]
    agree(
        "the planted classes' instances, sizes and retained sizes",
        planted(classes, "class", "bytes", "retained_bytes"),
        planted(histogram, "pretty_class", "shallow", "retained"),
    )
    result = f"{peer.seconds / ran.seconds:.1f} times the speed, {ran.peak_mib / peer.peak_mib:.2f} times the memory"
    return Row(described(what, file, classes), cost(ran), f"`hprof-analyzer`: {cost(peer)}", result), ran


def rows(setting: Setting) -> Iterator[Row]:
    run("javac", "-d", setting.scratch, ROOT / "bench/Hoard.java")
    heaps = [
        ("Mostly one linked list", "list", LINKS, str(setting.scratch), "Hoard.chain"),
        ("A Spring Boot service that leaks", "spring", CARTS, f"{setting.scratch}:{shop_class_path()}", "Hoard.CARTS"),
    ]
    for what, kind, count, class_path, suspect in heaps:
        row, small = beside_peer(setting, what, dump(setting, kind, count, class_path), suspect)
        yield row
        file = dump(setting, kind, 10 * count, class_path)
        large, classes = ours(setting, file, suspect)
        result = f"{large.seconds / small.seconds:.1f} times the time, {large.peak_mib / small.peak_mib:.1f} times the memory"
        yield Row(described("With ten times the leak", file, classes), cost(large), f"Above: {cost(small)}", result)
