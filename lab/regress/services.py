"""The services, and the changes in each of their releases."""

from regress.model import Change, Comparison, Language, Service

MARKET = Service(
    Language.JVM,
    "market",
    {"jfr": "flight.jfr", "async": "async.jfr"},
    warm_up=170_000,
    requests=620_000,
    turns=6,
    releases={
        "a": (
            Change("regex-per-call", ("market.Accounts.validPostcode",), ("signUp",)),
            Change("mapper-per-call", ("market.Orders.auditRecord",), ("refund",)),
            Change("more-passes", ("market.Shipping.untangle",), ("planTour",)),
            Change("debug-logging", ("market.Orders.discount",), ("priceCart",)),
        ),
        "b": (
            Change(
                "jsoup-version",
                ("market.Listings.plainText", "market.Listings.links", "market.Listings.prices"),
                ("preview", "checkLinks", "rivalPrices"),
            ),
            Change("new-helper", ("market.Search.withoutBanned",), ("find",)),
            Change("list-for-set", ("market.Search.distinct",), ("related",)),
            Change("extract", ("market.Orders.place", "market.Orders.accept")),
        ),
        "c": (
            Change("csv-version", ("market.Reports.readFeed",), ("importStock",)),
            Change("string-concatenation", ("market.Reports.layOut",), ("statement",)),
            Change("more-rounds", ("market.Accounts.stretch",), ("logIn",)),
            Change("rename", ("market.Search.editDistance", "market.Search.levenshtein")),
        ),
    },
    sickness=Change("no-cache", ("market.Shipping.nearestDepot", "market.Shipping.quote"), ("quote",)),
)

HOTELS = Service(
    Language.GO,
    "hotels",
    {"pprof": "cpu.pb.gz"},
    warm_up=5_000,
    requests=240_000,
    turns=7,
    releases={
        "a": (
            Change("regex-per-call", ("main.validPhone",), ("registerGuest",)),
            Change("debug-logging", ("main.paidAmount",), ("webhook",)),
            Change("more-days", ("main.freeRooms",), ("vacancy",)),
            Change("rename", ("main.haversine", "main.greatCircle")),
        ),
        "b": (
            Change(
                "decimal-version",
                ("main.convert", "main.hotelShare", "main.grossTotal"),
                ("exchange", "payout", "invoice"),
            ),
            Change("new-helper", ("main.keywords",), ("sitemap",)),
            Change("slice-for-map", ("main.distinctAmenities",), ("filterAmenities",)),
            Change("extract", ("main.book", "main.accept")),
        ),
        "c": (
            Change("template-per-call", ("main.renderMail",), ("confirm",)),
            Change("string-concatenation", ("main.joinEvents",), ("calendar",)),
            Change("more-rounds", ("main.stretch",), ("logIn",)),
        ),
    },
    sickness=Change("no-cache", ("main.seasonFactor",), ("vacancy",)),
)

TICKETS = Service(
    Language.NODE,
    "tickets",
    {"v8": "cpu.cpuprofile"},
    warm_up=40_000,
    requests=300_000,
    turns=6,
    releases={
        "a": (
            Change("formatter-per-call", ("price",), ("billing",)),
            Change("debug-logging", ("transition",), ("move",)),
            Change("semver-version", ("inRange",), ("affected",)),
            Change("rename", ("editDistance", "levenshtein")),
        ),
        "b": (
            Change("qs-version", ("parseQuery", "pageLink", "readForm"), ("filter", "paging", "callback")),
            Change("new-helper", ("withoutHeadings",), ("notify",)),
            Change("array-for-set", ("recipients",), ("watchers",)),
        ),
        "c": (
            Change("deep-copy", ("columns",), ("board",)),
            Change("more-trials", ("simulate",), ("forecast",)),
            Change("extract", ("create", "save")),
        ),
    },
    sickness=Change("no-cache", ("deadline",), ("serviceLevel",)),
)

SERVICES = (MARKET, HOTELS, TICKETS)
COMPARISONS = [Comparison(service, profiler) for service in SERVICES for profiler in service.profiles]
