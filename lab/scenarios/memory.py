"""Scenarios about memory: a program in a small heap, spells of paced traffic, and the finding that names the fault."""

from dataclasses import replace

from model import Callers, Expected, MemoryRun, Proof, Scenario, Spell, Stream

from .runtimes import BILLING_8, GO, JETTY_17, JETTY_21, JETTY_25, SPRING_17, SPRING_21, SPRING_25

# Long enough to tell a leak from a JVM that is warming up.
RUN_SECONDS = 100

G1 = "-XX:+UseG1GC"
SERIAL = "-XX:+UseSerialGC"
PARALLEL = "-XX:+UseParallelGC"
CMS = "-XX:+UseConcMarkSweepGC"
ZGC = "-XX:+UseZGC"
SHENANDOAH = "-XX:+UseShenandoahGC"
NMT = "-XX:NativeMemoryTracking=summary"
# Saves CPU. The healthy runs go without it, since the second compiler's memory is part of warming up.
QUICK_START = "-XX:TieredStopAtLevel=1"

BROWSING = (Callers("/product?id=7", pause=0.5), Callers("/risk?customer=c{n}", pause=1))
PICKING = (Callers("/stock?id=7", pause=0.5), Callers("/track?id={n}", pause=1))

# Each program's ordinary work: garbage that dies at once, and some that lives for seconds and so reaches the old heap.
SHOP = (Stream("/catalog?products=1000", 2), Stream("/basket?customer=c{n}", 4))
WAREHOUSE = (Stream("/inventory?id=100", 2), Stream("/pick?id={n}", 4))
BILLING = (Stream("/statement?id=1000", 2), Stream("/draft?id={n}", 4))
MEDIA = (Stream("/sitemap?key=4000", 3), Stream("/search?key=lamp", 2))
CATALOG_RUSH = Stream("/catalog?products=4000", 6)
INVENTORY_RUSH = Stream("/inventory?id=200", 12)
SITEMAP_RUSH = Stream("/sitemap?key=8000", 6)

# What a request keeps was measured as docs/lab.md says.
VISITS = Stream("/visit?visitor=v{n}", 10, keeps=51_400)
REFUNDS = Stream("/refund?key=k{n}", 10, keeps=49_200)
CHARTS = Stream("/chart?product={n}", 10, keeps=51_900)
SEARCHES = Stream("/search?words=w{n}", 10, keeps=51_300)
IMPORTS = Stream("/import?supplier=s{n}", 0.5, keeps=619_000)
SCANS = Stream("/scan?id={n}", 10, keeps=43_200)
MANIFESTS = Stream("/manifest?id={n}", 10, keeps=50_200)
NOTICES = Stream("/notify?id={n}", 10, keeps=50_300)
CAMERAS = Stream("/camera?id={n}", 8, keeps=256 * 1024)
FEEDS = Stream("/feed?id={n}", 8, keeps=209_000)
INVOICES = Stream("/invoice?id={n}", 10, keeps=51_100)
SESSIONS = Stream("/session?key=v{n}", 10, keeps=98_400)
UPLOADS = Stream("/upload?key=p{n}", 4, keeps=256 * 1024)
CLICKS = Stream("/click?key=v{n}", 10, keeps=34_700)


def at(per_second: float, stream: Stream) -> Stream:
    return replace(stream, per_second=per_second)


def evenly(*streams: Stream) -> tuple[Spell, ...]:
    return (Spell(RUN_SECONDS, streams),)


def kept_by(*fields: str, urgency: str = "") -> Expected:
    return Expected("leak", retainers=fields, urgency=urgency)


HEAP_LEAKS = (
    Scenario(
        "memory-static-map-g1-17",
        SPRING_17,
        BROWSING,
        expected=kept_by("Visits.BY_VISITOR"),
        memory=MemoryRun(evenly(*SHOP, VISITS), f"{G1} -Xmx128m {QUICK_START}"),
    ),
    Scenario(
        "memory-bean-field-parallel-21",
        SPRING_21,
        BROWSING,
        expected=kept_by("RefundService.answers"),
        memory=MemoryRun(evenly(*SHOP, REFUNDS), f"{PARALLEL} -Xmx128m -Xmn16m {QUICK_START}"),
    ),
    Scenario(
        "memory-listeners-serial-25",
        SPRING_25,
        BROWSING,
        expected=kept_by("PriceFeed.listeners"),
        memory=MemoryRun(evenly(*SHOP, CHARTS), f"{SERIAL} -Xms32m -Xmx192m {QUICK_START}"),
    ),
    Scenario(
        "memory-thread-locals-g1-25",
        SPRING_25,
        BROWSING,
        expected=kept_by("RequestContext.CURRENT", "RequestContext.steps"),
        memory=MemoryRun(evenly(*SHOP, SEARCHES), f"{G1} -Xmx128m -XX:+UseCompactObjectHeaders {QUICK_START}"),
    ),
    Scenario(
        "memory-queue-g1-21-profiled",
        JETTY_21,
        PICKING,
        expected=kept_by("Outbox.pending"),
        memory=MemoryRun(
            (Spell(10, (*WAREHOUSE, replace(NOTICES, keeps=0))), Spell(90, (*WAREHOUSE, NOTICES), ("/notices",))),
            f"{G1} -Xmx112m {QUICK_START}",
            by_profile=True,
        ),
    ),
    Scenario(
        "memory-slow-leak-g1-17",
        JETTY_17,
        PICKING,
        expected=kept_by("ManifestService.issued"),
        memory=MemoryRun((Spell(150, (*WAREHOUSE, INVENTORY_RUSH, at(2, MANIFESTS))),), f"{G1} -Xmx64m {QUICK_START}"),
    ),
    Scenario(
        "memory-two-bursts-g1-25",
        JETTY_25,
        PICKING,
        expected=kept_by("ManifestService.issued", urgency="page"),
        memory=MemoryRun(
            (
                Spell(20, (WAREHOUSE[0], at(50, MANIFESTS))),
                Spell(35, WAREHOUSE[:1]),
                Spell(20, (WAREHOUSE[0], at(50, MANIFESTS))),
                Spell(25, WAREHOUSE[:1]),
            ),
            f"{G1} -Xmx120m {QUICK_START}",
        ),
    ),
    Scenario(
        "memory-static-map-zgc-17",
        SPRING_17,
        BROWSING,
        expected=kept_by("Visits.BY_VISITOR"),
        memory=MemoryRun(evenly(*SHOP, VISITS), f"{ZGC} {QUICK_START}"),
    ),
    Scenario(
        "memory-list-zgc-25",
        JETTY_25,
        PICKING,
        expected=kept_by("ManifestService.issued"),
        memory=MemoryRun(evenly(*WAREHOUSE, MANIFESTS), f"{ZGC} -Xmx192m {QUICK_START}"),
    ),
    Scenario(
        "memory-small-objects-shenandoah-17",
        JETTY_17,
        PICKING,
        expected=kept_by("ScanHistory.BY_PARCEL"),
        memory=MemoryRun(evenly(*WAREHOUSE, SCANS), f"{SHENANDOAH} -Xmx128m {QUICK_START}"),
    ),
    Scenario(
        "memory-list-generational-shenandoah-25",
        JETTY_25,
        PICKING,
        expected=kept_by("ManifestService.issued"),
        memory=MemoryRun(
            evenly(*WAREHOUSE, MANIFESTS), f"{SHENANDOAH} -XX:ShenandoahGCMode=generational -Xmx128m {QUICK_START}"
        ),
    ),
    Scenario(
        "memory-static-map-g1-8",
        BILLING_8,
        expected=kept_by("InvoiceArchive.ISSUED"),
        memory=MemoryRun(evenly(*BILLING, INVOICES), f"{G1} -Xmx96m"),
    ),
    Scenario(
        "memory-static-map-cms-8",
        BILLING_8,
        expected=kept_by("InvoiceArchive.ISSUED"),
        memory=MemoryRun(evenly(*BILLING, INVOICES), f"{CMS} -Xmx112m -Xmn16m"),
    ),
    Scenario(
        "memory-runs-out-parallel-17",
        JETTY_17,
        PICKING,
        expected=kept_by("ManifestService.issued", urgency="page"),
        memory=MemoryRun(
            (Spell(150, (WAREHOUSE[0], at(20, MANIFESTS))),), f"{PARALLEL} -Xmx64m {QUICK_START}", runs_out=True
        ),
    ),
    Scenario(
        "memory-runs-out-g1-21",
        SPRING_21,
        BROWSING,
        expected=kept_by("Visits.BY_VISITOR", urgency="page"),
        memory=MemoryRun((Spell(150, (SHOP[0], at(20, VISITS))),), f"{G1} -Xmx80m {QUICK_START}", runs_out=True),
    ),
    Scenario(
        "memory-runs-out-serial-25",
        JETTY_25,
        PICKING,
        expected=kept_by("ScanHistory.BY_PARCEL", urgency="page"),
        memory=MemoryRun(
            (Spell(150, (Stream("/inventory?id=20", 2), at(20, SCANS))),),
            f"{SERIAL} -Xmx48m {QUICK_START}",
            runs_out=True,
        ),
    ),
)

OTHER_LEAKS = (
    Scenario(
        "memory-class-loaders-g1-17",
        SPRING_17,
        BROWSING,
        expected=Expected("leak", area="metaspace"),
        memory=MemoryRun(evenly(*SHOP, IMPORTS), f"{G1} -Xmx128m {QUICK_START}"),
    ),
    Scenario(
        "memory-direct-buffers-tracked-21",
        JETTY_21,
        PICKING,
        expected=Expected("leak", area="native"),
        memory=MemoryRun(
            evenly(*WAREHOUSE, CAMERAS), f"{G1} -Xmx64m -XX:MaxDirectMemorySize=1g {NMT} {QUICK_START}", limit="1Gi"
        ),
    ),
    Scenario(
        "memory-direct-buffers-17",
        JETTY_17,
        PICKING,
        expected=Expected("leak", area="native"),
        memory=MemoryRun(evenly(*WAREHOUSE, CAMERAS), f"{PARALLEL} -Xmx64m -XX:MaxDirectMemorySize=1g {QUICK_START}"),
    ),
    Scenario(
        "memory-deflaters-tracked-17",
        JETTY_17,
        PICKING,
        expected=Expected("leak", area="native"),
        memory=MemoryRun(evenly(*WAREHOUSE, FEEDS), f"{SERIAL} -Xmx64m {NMT} {QUICK_START}"),
    ),
    Scenario(
        "memory-deflaters-25",
        JETTY_25,
        PICKING,
        expected=Expected("leak", area="native"),
        memory=MemoryRun(evenly(*WAREHOUSE, FEEDS), f"{G1} -Xmx64m {QUICK_START}", limit="1Gi"),
    ),
    Scenario(
        "memory-go-sessions",
        GO,
        expected=Expected("leak", "(*SessionStore).Open"),
        memory=MemoryRun(evenly(*MEDIA, SESSIONS)),
    ),
    Scenario(
        "memory-go-subslices",
        GO,
        expected=Expected("leak", "(*UploadService).decode"),
        memory=MemoryRun(evenly(*MEDIA, UPLOADS)),
    ),
    Scenario(
        "memory-go-slow-leak",
        GO,
        expected=Expected("leak", "(*ClickStats).Record"),
        memory=MemoryRun(evenly(*MEDIA, SITEMAP_RUSH, CLICKS)),
    ),
)

LONG_PAUSES = Proof(r"Pause Full.* \d{4,}\.\d+ms", times=2)
MANY_FULL_COLLECTIONS = Proof(r"Pause Full.*ms", times=20)
RUSH_AFTER_CALM = (Spell(30, (Stream("/inventory?id=5", 2),)), Spell(20, (Stream("/inventory?id=20", 200),)))

PRESSURE = (
    Scenario(
        "memory-thrash-parallel-21",
        JETTY_21,
        PICKING,
        expected=Expected("gc_thrash"),
        settings={"JUNCTIONS": "320000"},
        memory=MemoryRun(
            RUSH_AFTER_CALM,
            f"{PARALLEL} -Xms32m -Xmx32m {QUICK_START}",
            proof=MANY_FULL_COLLECTIONS,
        ),
    ),
    Scenario(
        "memory-thrash-serial-17",
        JETTY_17,
        PICKING,
        expected=Expected("gc_thrash"),
        settings={"JUNCTIONS": "340000"},
        memory=MemoryRun(
            RUSH_AFTER_CALM,
            f"{SERIAL} -Xms32m -Xmx32m {QUICK_START}",
            proof=MANY_FULL_COLLECTIONS,
        ),
    ),
    Scenario(
        "memory-long-pauses-serial-21",
        JETTY_21,
        PICKING,
        expected=Expected("long_pauses"),
        settings={"JUNCTIONS": "3500000"},
        memory=MemoryRun(
            (Spell(60, (*WAREHOUSE, Stream("/close-road?id={n}", 1 / 15))),),
            f"{SERIAL} -Xms1g -Xmx1g {QUICK_START}",
            proof=LONG_PAUSES,
        ),
    ),
    Scenario(
        "memory-near-limit-g1-25",
        JETTY_25,
        PICKING,
        expected=Expected("memory_limit", urgency="page"),
        memory=MemoryRun(
            (Spell(45, (*WAREHOUSE, INVENTORY_RUSH)),),
            f"{G1} -Xms860m -Xmx860m -XX:+AlwaysPreTouch {QUICK_START}",
            limit="1Gi",
        ),
    ),
)

TIDE = (Spell(20, SHOP[:1]), Spell(25, (CATALOG_RUSH, at(16, SHOP[1]))), Spell(20, SHOP), Spell(20, SHOP[:1]))

HEALTHY = (
    Scenario(
        "memory-starting-roomy-g1-21",
        SPRING_21,
        BROWSING,
        from_start=True,
        memory=MemoryRun(evenly(*SHOP), f"{G1} -Xmx1g", limit="2Gi"),
    ),
    Scenario(
        "memory-starting-tight-serial-17",
        SPRING_17,
        BROWSING,
        from_start=True,
        memory=MemoryRun(evenly(*SHOP), f"{SERIAL} -Xmx56m {NMT}"),
    ),
    Scenario("memory-idle-g1-25", SPRING_25, memory=MemoryRun((Spell(60),), G1)),
    Scenario(
        "memory-churn-parallel-25-profiled",
        JETTY_25,
        PICKING,
        memory=MemoryRun(evenly(*WAREHOUSE, INVENTORY_RUSH), f"{PARALLEL} -Xmx96m", by_profile=True),
    ),
    Scenario(
        "memory-churn-generational-zgc-21",
        JETTY_21,
        PICKING,
        memory=MemoryRun(evenly(*WAREHOUSE, INVENTORY_RUSH), f"{ZGC} -XX:+ZGenerational"),
    ),
    Scenario("memory-churn-cms-8", BILLING_8, memory=MemoryRun(evenly(*BILLING), f"{CMS} -Xmx64m -Xmn8m")),
    Scenario(
        "memory-bounded-cache-g1-17",
        SPRING_17,
        BROWSING,
        memory=MemoryRun(evenly(*SHOP, Stream("/page?product={n}", 10)), f"{G1} -Xmx128m"),
    ),
    Scenario(
        "memory-soft-cache-g1-21",
        SPRING_21,
        BROWSING,
        memory=MemoryRun(evenly(*SHOP, Stream("/thumbnail?product={n}", 14)), f"{G1} -Xmx112m"),
    ),
    Scenario(
        "memory-tides-shenandoah-25",
        SPRING_25,
        BROWSING,
        memory=MemoryRun((*TIDE, TIDE[1]), f"{SHENANDOAH} -Xmx160m"),
    ),
    Scenario("memory-go-churn", GO, from_start=True, memory=MemoryRun(evenly(*MEDIA, SITEMAP_RUSH))),
    Scenario("memory-go-bounded-cache", GO, memory=MemoryRun(evenly(*MEDIA, Stream("/preview?key=p{n}", 10)))),
)

SCENARIOS = (*HEAP_LEAKS, *OTHER_LEAKS, *PRESSURE, *HEALTHY)
