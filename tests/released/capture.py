"""Records what this build stores, for every later build to open: capture.py BINARY FOLDER

The store gets every table, a checkpoint, both rollups, removed files, a report, and log records that await an
aggregator. `stored.jsonl` and `drained.jsonl` hold the answers before and after those records are stored.
"""

import json
import shutil
import struct
import sys
import tempfile
import time
import zlib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "bench"))

from measure import run
from servers import serve

SAMPLES = [
    "dumps/jdk17-jstack.txt",
    "memory/known/clr-leak.counters.csv.gz",
    "memory/known/g1-25-histo-leak.1.txt",
    "memory/known/serial-17-leak.log.gz",
    "profiles/async-profiler.jfr.gz",
    "profiles/cpp.perf.txt",
    "profiles/go-cpu.pb.gz",
    "profiles/go-heap.pb.gz",
    "profiles/go-mutex.pb.gz",
    "profiles/node.cpuprofile",
]
TABLES = ["samples", "profiles", "threads", "lock_waits", "gc_events", "heap_classes", "counters", "rejects"]


def write_inputs(sent, many):
    folder = sent / "service=shop/release=1.0/host=a/zone=eu"
    folder.mkdir(parents=True)
    for sample in SAMPLES:
        shutil.copy(ROOT / "ingest/fixtures" / sample, folder)
    (folder / "20260105T000000Z.folded").write_text("main;naïve <b>;read_[k] 1.5\nmain;work 3\n")
    for hour in range(2):
        for host in range(10):
            folder = many / f"service=many/host=h{host}"
            folder.mkdir(parents=True, exist_ok=True)
            lines = (f"main;f{stack // 50};g{stack % 50} {1 + host}\n" for stack in range(1_100))
            (folder / f"20260105T0{hour}0000Z.folded").write_text("".join(lines))


def append_poison(log):
    """The first segment of an empty log gets one record that no build can decode, and a seal."""
    salt = zlib.crc32((log / "identity").read_text().strip().encode())
    [segment] = log.glob("*.log")
    with segment.open("ab") as out:
        for kind, offset, payload in ((b"TPLR", 0, b"poison"), (b"TPLS", 1, b"")):
            header = kind + struct.pack("<IqqI", len(payload), offset, 0, zlib.crc32(payload))
            out.write(header + struct.pack("<I", zlib.crc32(header, salt)) + payload)


def upload(server, file, service):
    server.call(f"/api/v1/ingest?service={service}&instance=7&timezone=UTC&time=now", file.read_bytes())


def questions(server):
    """Something of every stored column. Rows of `samples` may merge, so they are not counted."""
    for table in TABLES:
        columns = server.sql(f"SELECT column_name FROM information_schema.columns WHERE table_name = '{table}'")
        texts = {"labels": "array_to_string(array_concat(map_keys(labels), map_values(labels)), ',')"}
        texts["stack"] = "array_to_string(stack, ';')"
        skipped = {"app_frame", "value", "count"} if table == "samples" else set()
        values = [texts.get(name, f'"{name}"') for [name] in columns if name not in skipped]
        whole = "sum(value), sum(count)" if table == "samples" else "count(*)"
        parts = (f"count(DISTINCT {value}), min({value}), max({value})" for value in values)
        yield f"SELECT {whole}, {', '.join(parts)} FROM {table}"
    for selector in ("service=many", "service=many,from=2026-01-05T01:00:00Z", "type=inuse", "type=mutex", "type=cpu"):
        yield f"SELECT name, self, total FROM top('{selector}', 'line') ORDER BY self DESC, name LIMIT 3"


def write_answers(server, file):
    lines = (json.dumps([sql, server.sql(sql)], ensure_ascii=False) + "\n" for sql in questions(server))
    file.write_text("".join(lines))


def main(binary, folder, scratch):
    store, sent, many = folder / "store", folder / "sent", scratch / "many"
    write_inputs(sent, many)
    files = sorted(path for path in sent.rglob("*") if path.is_file())
    run(binary, "ingest", sent, many, "--store", store, "--timezone=UTC")
    with serve(binary, store, "--role=ingest,aggregate"):
        pass
    append_poison(store / "log")
    with serve(binary, store, "--role=ingest,aggregate", "--flush-interval=1ms") as server:
        for number in range(50):
            server.call("/api/v1/ingest?service=trickle", b"main;work %d\n" % (number + 1))
            server.await_stored(number + 1)
    run(binary, "compact", "--store", store, "--grace=0s")

    config = scratch / "tepui.toml"
    config.write_text("[[schedule]]\nname = 'often'\ncron = '*/3 * * * * *'\nwhere = 'service=live'\n")
    with serve(binary, store, "--role=ingest,aggregate") as server:
        upload(server, ROOT / "ingest/fixtures" / SAMPLES[0], "live")
        server.await_stored(1)
    with serve(binary, store, "--role=query,report", f"--config={config}") as server:
        while not json.loads(server.call("/api/v1/reports")):
            time.sleep(0.1)
    run(binary, "delete", "--store", store, "--where=service=shop,type=alloc")

    # The first upload is flushed at once, and the rest stay in the log. A copy keeps them from the drain.
    with serve(binary, store, "--role=ingest,aggregate,query", "--flush-interval=1h") as server:
        server.call("/api/v1/ingest?service=trickle", b"main;last 1\n")
        server.await_stored(1)
        for file in files:
            upload(server, file, "waiting")
        write_answers(server, folder / "stored.jsonl")
        shutil.copytree(store, scratch / "kept")
    with serve(binary, store, "--role=query") as server:
        write_answers(server, folder / "drained.jsonl")
    shutil.rmtree(store)
    shutil.move(scratch / "kept", store)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).resolve(), Path(sys.argv[2]), Path(temporary))
