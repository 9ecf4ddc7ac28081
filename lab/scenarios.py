"""The table of scenarios: a program, its usual traffic, one fault, and the finding that names it."""

from model import Callers, Expected, Fault, Program, Runtime, Scenario

SPRING_17 = Runtime(Program.SPRING, 17)
SPRING_25 = Runtime(Program.SPRING, 25)
VIRTUAL_21 = Runtime(Program.SPRING, 21, virtual_threads=True)
VIRTUAL_25 = Runtime(Program.SPRING, 25, virtual_threads=True)
JETTY_17 = Runtime(Program.JETTY, 17)
JETTY_25 = Runtime(Program.JETTY, 25)
GO = Runtime(Program.GO)
PYTHON = Runtime(Program.PYTHON)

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
    Scenario("virtual25-slow-partner", VIRTUAL_25, SHOPPING, SLOW_FRAUD, Expected("external_wait", "FraudClient.score")),
    Scenario(
        "virtual21-pinned",
        VIRTUAL_21,
        (Callers("/product?id=7", 4), Callers("/risk?customer=c{n}"), Callers("/cart?customer=regular")),
        Fault((Callers("/cart?customer=c{n}", 12),), slow={"/tax": 4}),
        Expected("pinned_carriers", "TaxClient.assess"),
    ),
)

HEALTHY = (
    Scenario("spring17-starting", SPRING_17, SPRING_RUSH, from_start=True),
    Scenario("spring17-idle", SPRING_17),
    Scenario("spring17-busy", SPRING_17, SPRING_RUSH),
    Scenario("spring25-busy", SPRING_25, SPRING_RUSH),
    Scenario("virtual25-starting", VIRTUAL_25, SHOPPING, from_start=True),
    Scenario("virtual25-busy", VIRTUAL_25, SPRING_RUSH),
)

WEBHOOK = Scenario(
    "webhook",
    SPRING_17,
    SHOPPING,
    SLOW_PAYMENTS,
    Expected("resource_pool_exhausted", "PaymentClient.charge"),
    by_webhook=True,
)

SCENARIOS = (*SPRING_INCIDENTS, *HEALTHY, WEBHOOK)
