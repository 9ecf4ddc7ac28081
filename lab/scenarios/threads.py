"""Scenarios about threads: a program, its usual traffic, one fault, and the finding that names it."""

from model import Callers, Expected, Fault, Scenario

from .runtimes import GO, JETTY_17, JETTY_25, PYTHON, SPRING_17, SPRING_25, VIRTUAL_21, VIRTUAL_25

BROWSING = (Callers("/product?id=7", 4), Callers("/price?cents=100&currency=EUR"))
SHOPPING = (*BROWSING, Callers("/checkout?product=7"), Callers("/risk?customer=c{n}"))
SPRING_RUSH = (
    Callers("/product?id=7", 8),
    Callers("/checkout?product=7", 12, pause=0.1),
    Callers("/price?cents=100&currency=EUR", 4),
    Callers("/risk?customer=c{n}", 4),
    Callers("/shipping?postcode={n}", 2),
    Callers("/cart?customer=c{n}", 2),
    Callers("/consent?customer=c{n}", 2),
    Callers("/report"),
)
SLOW_PAYMENTS = Fault((Callers("/checkout?product=7", 8), Callers("/product?id=7", 20)), slow={"/payments": 5})
SLOW_RATES = Fault((Callers("/price?cents=100&currency=EUR", 15),), slow={"/rates": 2})
SLOW_FRAUD = Fault((Callers("/risk?customer=c{n}", 25),), slow={"/fraud": 6})

SPRING_INCIDENTS = (
    Scenario(
        "spring17-connections-held",
        SPRING_17,
        SHOPPING,
        SLOW_PAYMENTS,
        Expected("resource_pool_exhausted", "PaymentClient.charge"),
    ),
    Scenario(
        "spring17-connections-leaked",
        SPRING_17,
        (*BROWSING, Callers("/coupon?code=WELCOME")),
        Fault((Callers("/coupon?code=EXPIRED"), Callers("/product?id=7", 16))),
        Expected("resource_pool_exhausted", "ProductRepository.find"),
    ),
    Scenario("spring17-slow-partner", SPRING_17, SHOPPING, SLOW_FRAUD, Expected("external_wait", "FraudClient.score")),
    Scenario(
        "spring17-slow-database",
        SPRING_17,
        BROWSING,
        Fault((Callers("/product?id=7", 12),), database_delay=2),
        Expected("external_wait", "ProductRepository.find"),
        settings={"SPRING_DATASOURCE_HIKARI_MAXIMUMPOOLSIZE": "25"},
    ),
    Scenario("spring17-monitor-convoy", SPRING_17, SHOPPING, SLOW_RATES, Expected("contention", "RatesClient.fetch")),
    Scenario(
        "spring17-slow-appender",
        SPRING_17,
        (*SHOPPING, Callers("/consent?customer=c{n}")),
        Fault((Callers("/consent?customer=c{n}", 20),), log_bytes_per_second=4000),
        Expected("contention", "AuditTrail.record"),
    ),
    Scenario(
        "spring17-starvation",
        SPRING_17,
        (*SHOPPING, Callers("/report")),
        Fault((Callers("/report", 12, pause=0.05),)),
        Expected("pool_starvation", "ReportService.assemble"),
    ),
    Scenario(
        "spring17-executor-leak",
        SPRING_17,
        SHOPPING,
        Fault((Callers("/receipt?customer=c{n}", 2),)),
        Expected("thread_leak", pool="pool-"),
    ),
    Scenario(
        "spring17-login-storm",
        SPRING_17,
        SHOPPING,
        Fault((Callers("/login?customer=c{n}", 24),)),
        Expected("pool_saturated", "PasswordHasher.hash"),
        settings={"SERVER_TOMCAT_THREADS_MAX": "10"},
    ),
    Scenario(
        "spring25-deadlock",
        SPRING_25,
        (*SHOPPING, Callers("/transfer?from=ann&to=bob")),
        Fault((Callers("/transfer?from=ann&to=bob", 4, 0.05), Callers("/transfer?from=bob&to=ann", 4, 0.05))),
        Expected("deadlock", "WalletService.transfer"),
    ),
    Scenario(
        "spring25-endless-loop",
        SPRING_25,
        (*SHOPPING, Callers("/pages?size=20")),
        Fault((Callers("/pages?size=0"),)),
        Expected("cpu_spin", "Paginator.countPages"),
    ),
    Scenario(
        "spring25-slow-partner",
        SPRING_25,
        (*SHOPPING, Callers("/shipping?postcode={n}")),
        Fault((Callers("/shipping?postcode={n}", 25),), slow={"/shipping": 6}),
        Expected("external_wait", "ShippingClient.quote"),
    ),
    # The wait for connections also takes every one of Tomcat's workers, which is a symptom.
    Scenario(
        "spring25-connections-held",
        SPRING_25,
        SHOPPING,
        SLOW_PAYMENTS,
        Expected("resource_pool_exhausted", "PaymentClient.charge"),
        settings={"SERVER_TOMCAT_THREADS_MAX": "20"},
    ),
    Scenario(
        "virtual25-connections-held",
        VIRTUAL_25,
        SHOPPING,
        SLOW_PAYMENTS,
        Expected("resource_pool_exhausted", "PaymentClient.charge"),
    ),
    Scenario("virtual25-monitor-convoy", VIRTUAL_25, SHOPPING, SLOW_RATES, Expected("contention", "RatesClient.fetch")),
    Scenario(
        "virtual25-slow-partner", VIRTUAL_25, SHOPPING, SLOW_FRAUD, Expected("external_wait", "FraudClient.score")
    ),
    Scenario(
        "virtual21-pinned",
        VIRTUAL_21,
        (Callers("/product?id=7", 4), Callers("/risk?customer=c{n}"), Callers("/cart?customer=regular")),
        Fault((Callers("/cart?customer=c{n}", 12),), slow={"/tax": 4}),
        Expected("pinned_carriers", "TaxClient.assess"),
    ),
)

PICKING = (Callers("/stock?id=7", 4), Callers("/reserve?id=7"), Callers("/track?id={n}"), Callers("/route?id=8"))
JETTY_RUSH = (
    Callers("/stock?id=7", 8),
    Callers("/reserve?id=7", 12, pause=0.1),
    Callers("/track?id={n}", 10, pause=0.1),
    Callers("/label?id={n}", 4),
    Callers("/export?id={n}", 4),
    Callers("/ship?id={n}", 4),
    Callers("/route?id=10", 4),
    Callers("/declare?id={n}"),
)

JETTY_INCIDENTS = (
    Scenario(
        "jetty17-connections-held",
        JETTY_17,
        PICKING,
        Fault((Callers("/reserve?id=7", 9), Callers("/stock?id=7", 16)), slow={"/orders": 5}),
        Expected("resource_pool_exhausted", "SupplierClient.order"),
    ),
    Scenario(
        "jetty17-http-pool",
        JETTY_17,
        PICKING,
        Fault((Callers("/track?id={n}", 24),), slow={"/tracking": 4}),
        Expected("resource_pool_exhausted", "CarrierClient.track"),
    ),
    Scenario(
        "jetty25-pooled-objects",
        JETTY_25,
        (*PICKING, Callers("/label?id={n}")),
        Fault((Callers("/label?id={n}", 18),), slow={"/printer": 4}),
        Expected("resource_pool_exhausted", "LabelPrinter.print"),
    ),
    Scenario(
        "jetty25-permits",
        JETTY_25,
        (*PICKING, Callers("/export?id={n}")),
        Fault((Callers("/export?id={n}", 16),), slow={"/archive": 4}),
        Expected("resource_pool_exhausted", "ArchiveClient.store"),
    ),
    Scenario(
        "jetty17-slow-partner",
        JETTY_17,
        (*PICKING, Callers("/price?id={n}")),
        Fault((Callers("/price?id={n}", 20),), slow={"/prices": 6}),
        Expected("external_wait", "SupplierClient.price"),
    ),
    Scenario(
        "jetty17-lock-convoy",
        JETTY_17,
        PICKING,
        Fault((Callers("/route?id=18", 14),)),
        Expected("contention", "TourSolver.shortest"),
    ),
    Scenario(
        "jetty25-workers-back-off",
        JETTY_25,
        (*PICKING, Callers("/ship?id={n}", 2)),
        Fault(failing=("/events",)),
        Expected("pool_saturated", "EventDispatcher.backOff"),
    ),
    Scenario(
        "jetty25-thread-leak",
        JETTY_25,
        PICKING,
        Fault((Callers("/subscribe?id={n}", 2),)),
        Expected("thread_leak", "StockFeed.forward", creator="StockFeed.subscribe"),
    ),
    Scenario(
        "jetty17-finalizer",
        JETTY_17,
        (*PICKING, Callers("/declare?id={n}", 2)),
        Fault(slow={"/sign-out": 60}),
        Expected("finalizer_blocked", "CustomsSession.finalize"),
        # A small young generation, so that a collection finds the sessions within seconds.
        settings={"JDK_JAVA_OPTIONS": "-Xmn8m"},
    ),
    Scenario(
        "jetty17-recursion",
        JETTY_17,
        (*PICKING, Callers("/restock?id={n}")),
        Fault(failing=("/restock",)),
        Expected("deep_stack", "SupplierClient.restock"),
    ),
)

SEARCHING = (Callers("/search?key=lamp", 3), Callers("/thumbnail?key=a"), Callers("/review?key=7"), Callers("/token"))
GO_RUSH = (
    Callers("/search?key=lamp", 10),
    Callers("/suggest?key=la", 6),
    Callers("/thumbnail?key=a", 10, pause=0.1),
    Callers("/review?key=7", 10, pause=0.1),
    Callers("/token", 6),
)

GO_INCIDENTS = (
    Scenario(
        "go-permits",
        GO,
        SEARCHING,
        Fault((Callers("/thumbnail?key=a", 24),), slow={"/storage": 4}),
        Expected("resource_pool_exhausted", "(*StorageClient).Download"),
    ),
    Scenario(
        "go-http-pool",
        GO,
        SEARCHING,
        Fault((Callers("/review?key=7", 24),), slow={"/reviews": 4}),
        Expected("resource_pool_exhausted", "(*ReviewClient).Latest"),
    ),
    Scenario(
        "go-slow-partner",
        GO,
        SEARCHING,
        Fault((Callers("/search?key=lamp", 30),), slow={"/index": 6}),
        Expected("external_wait", "(*SearchClient).Query"),
    ),
    Scenario(
        "go-mutex-convoy",
        GO,
        SEARCHING,
        Fault((Callers("/token", 20),), slow={"/auth": 2}),
        Expected("contention", "(*AuthClient).Refresh"),
    ),
    Scenario(
        "go-goroutine-leak",
        GO,
        (*SEARCHING[1:], Callers("/suggest?key=la", 5)),
        Fault(slow={"/index": 0.3}),
        Expected("thread_leak", "(*Suggester).lookUp", creator="(*Suggester).Suggest"),
    ),
)

BILLING = (Callers("/invoice/7", 3), Callers("/settle/7"), Callers("/vat/DE{n}"))
PYTHON_RUSH = (
    Callers("/invoice/7", 6),
    Callers("/settle/7", 10, pause=0.1),
    Callers("/vat/DE{n}", 4),
    Callers("/statement/c{n}", 2),
    Callers("/plan/5000"),
)

PYTHON_INCIDENTS = (
    Scenario(
        "python-connections-held",
        PYTHON,
        BILLING,
        Fault((Callers("/settle/7", 8), Callers("/invoice/7", 12)), slow={"/bank": 5}),
        Expected("resource_pool_exhausted", "BankClient.collect"),
    ),
    Scenario(
        "python-slow-partner",
        PYTHON,
        BILLING,
        Fault((Callers("/vat/DE{n}", 20),), slow={"/vat": 6}),
        Expected("external_wait", "VatClient.validate"),
    ),
    Scenario(
        "python-starvation",
        PYTHON,
        (*BILLING, Callers("/statement/c{n}")),
        Fault((Callers("/statement/c{n}", 10, pause=0.05),)),
        Expected("pool_starvation", "StatementService.compose"),
    ),
    Scenario(
        "python-thread-leak",
        PYTHON,
        BILLING,
        Fault((Callers("/remind/{n}", 2),)),
        Expected("thread_leak", "ReminderService.remind_until_paid", creator="ReminderService.schedule"),
    ),
    Scenario(
        "python-recursion",
        PYTHON,
        (*BILLING, Callers("/post/7")),
        Fault(failing=("/ledger",)),
        Expected("deep_stack", "LedgerClient.record_entry"),
    ),
    Scenario(
        "python-endless-loop",
        PYTHON,
        (*BILLING, Callers("/plan/5000")),
        Fault((Callers("/plan/1200"),)),
        Expected("cpu_spin", "instalments"),
    ),
)

HEALTHY = (
    Scenario("spring17-starting", SPRING_17, SPRING_RUSH, from_start=True),
    Scenario("spring17-idle", SPRING_17),
    Scenario("spring17-busy", SPRING_17, SPRING_RUSH),
    Scenario("spring25-busy", SPRING_25, SPRING_RUSH),
    Scenario("virtual25-starting", VIRTUAL_25, SHOPPING, from_start=True),
    Scenario("virtual25-busy", VIRTUAL_25, SPRING_RUSH),
    Scenario("jetty17-starting", JETTY_17, JETTY_RUSH, from_start=True),
    Scenario("jetty25-idle", JETTY_25),
    Scenario("jetty25-busy", JETTY_25, JETTY_RUSH),
    Scenario("go-starting", GO, SEARCHING, from_start=True),
    Scenario("go-idle", GO),
    Scenario("go-busy", GO, GO_RUSH),
    Scenario("python-starting", PYTHON, BILLING, from_start=True),
    Scenario("python-idle", PYTHON),
    Scenario("python-busy", PYTHON, PYTHON_RUSH),
)

WEBHOOK = Scenario(
    "webhook",
    SPRING_17,
    SHOPPING,
    SLOW_PAYMENTS,
    Expected("resource_pool_exhausted", "PaymentClient.charge"),
    by_webhook=True,
)

SCENARIOS = (*SPRING_INCIDENTS, *JETTY_INCIDENTS, *GO_INCIDENTS, *PYTHON_INCIDENTS, *HEALTHY, WEBHOOK)
