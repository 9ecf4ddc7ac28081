//! Leaks in the heap profiles of `fixtures/inuse/shop.go`. Each mode ran for two minutes, and every second profile is kept.

use serde_json::Value;

use crate::support::{fixture, rows, run};

const MIB: f64 = 1_048_576.0;

fn heaps() -> String {
    fixture("tests/cli/fixtures/inuse/heaps.tar.gz")
}

#[test]
fn go_leaks_are_found_with_their_site_and_rate_and_healthy_heaps_are_not() {
    let findings = rows(&["diagnose", &heaps()]);
    let leak_of = |service: &str| -> &Value {
        let mut leaks =
            findings.as_array().unwrap().iter().filter(|it| it["kind"] == "leak" && it["service"] == service);
        let only = leaks.next().unwrap();
        assert_eq!(leaks.next(), None);
        only
    };
    for (service, site, mib_a_second) in [
        ("leak", "main.remember", 0.78),
        ("slow-leak", "main.remember", 0.16),
        ("bursts", "main.remember", 0.62),
        ("slice", "main.count", 0.46),
    ] {
        let row = leak_of(service);
        assert_eq!([&row["status"], &row["urgency"], &row["site"]], ["found", "ticket", site], "{row}");
        assert!((row["size"].as_f64().unwrap() / MIB / mib_a_second - 1.0).abs() < 0.3, "{row}");
    }
    for service in ["steady", "warm-up", "ring", "wave", "waves"] {
        assert!(leak_of(service)["text"].as_str().unwrap().contains("no leak"), "{}", leak_of(service));
    }
    for service in ["cache", "idle"] {
        assert_eq!(leak_of(service)["status"], "undecided", "{}", leak_of(service));
    }
    let shown = rows(&["sql", leak_of("leak")["evidence"].as_str().unwrap(), &heaps()]);
    assert!(!shown.as_array().unwrap().is_empty());
}

#[test]
fn the_memory_gate_judges_heap_profiles() {
    for (service, status) in [("leak", 3), ("steady", 0), ("idle", 4)] {
        let ran = run(&["memory", &heaps(), "--where", &format!("service={service}"), "--fail-on", "leak"]);
        assert_eq!(ran.status, status, "{ran:?}");
        assert_eq!(ran.stdout.starts_with("TICKET  Leak"), service == "leak", "{ran:?}");
    }
}
