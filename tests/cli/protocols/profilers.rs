//! What Alloy, async-profiler and the .NET agent send arrives as our types, with the right amounts.

use std::fs;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::{Guarded, READER, WRITER, installed};
use crate::support::{Ran, Scratch};

#[test]
fn godeltaprofs_differences_add_up_and_the_scrape_is_no_lock() {
    let tepui = Guarded::start(&[]);
    Ran::of(Command::new(installed("go/alloy")).args([&tepui.server.url, WRITER]), b"").ok();
    tepui.await_rows("SELECT count(*) FROM profiles", &json!([[9]]));
    // The runtime's own small allocations can be counted under the same call.
    let mebibytes = "SELECT round(total / 1048576) FROM top('type=alloc') WHERE name = 'main.allocate'";
    tepui.await_rows(mebibytes, &json!([[600]]));
    tepui.await_rows("SELECT DISTINCT temporality FROM samples WHERE type <> 'inuse'", &json!([["delta"]]));
    tepui.await_rows("SELECT sum(waits) FROM contention('type=block') WHERE waiter_site = 'main.pay'", &json!([[3]]));

    let scrapes = "FROM samples WHERE type = 'block' AND array_has(stack, 'net/http/pprof.sleep')";
    tepui.await_rows(&format!("SELECT idle, sum(count) {scrapes} GROUP BY 1"), &json!([[true, 3]]));
    let own = "waiter_site LIKE '%pprof%' OR waiter_site LIKE '%persistConn).%Loop'";
    tepui.await_rows(&format!("SELECT waiter_site FROM contention('') WHERE {own}"), &json!([]));
}

#[test]
fn async_profilers_otlp_gives_the_amounts_of_its_own_folded_stacks() {
    let (tepui, scratch) = (Guarded::start(&[]), Scratch::new());
    let classes = format!("{}:{}", installed("java"), installed("java/async-profiler.jar"));
    let events = [
        ("cpu", "cpu", "nanoseconds"),
        ("wall", "wall", "nanoseconds"),
        ("alloc", "alloc", "bytes"),
        ("lock", "lock", "nanoseconds"),
    ];
    let mut java = Command::new("java");
    Ran::of(java.args(["-cp", &classes, "Profiled", &scratch.path("")]).args(events.map(|event| event.0)), b"").ok();
    for (event, sample_type, amounts) in events {
        for (counter, unit) in [("SAMPLES", "samples"), ("TOTAL", amounts)] {
            let file = |ending| scratch.path(&format!("{event}-{counter}.{ending}"));
            let export = tepui.server.post("/v1development/profiles").bearer_auth(WRITER);
            let export = export.header("content-type", "application/x-protobuf").body(fs::read(file("otlp")).unwrap());
            let response = export.send().unwrap();
            assert_eq!(response.status(), 200, "{}", response.text().unwrap());
            let folded = fs::read_to_string(file("folded")).unwrap();
            let total: u64 = folded.lines().map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum();
            let stored = format!("SELECT sum(value) FROM samples WHERE type = '{sample_type}' AND unit = '{unit}'");
            tepui.await_rows(&stored, &json!([[total]]));
        }
    }
    tepui.await_rows(
        "SELECT DISTINCT thread, labels['class'] FROM samples WHERE type = 'alloc' AND leaf = 'Profiled.allocate'",
        &json!([["main", "byte[]"]]),
    );
    tepui.await_rows(
        "SELECT DISTINCT labels['lock_class'] FROM samples WHERE type = 'lock' AND thread = 'waiter'",
        &json!([["java.lang.Object"]]),
    );
}

/// A pprof profile of one sample, which counts 2 events that come to `amount`.
fn pprof([count, name, unit, period]: [&str; 4], amount: u8) -> Vec<u8> {
    let field = |number: u8, bytes: &[u8]| [&[number << 3 | 2, bytes.len() as u8], bytes].concat();
    let strings = ["", count, "count", name, unit, period].map(|text| field(6, text.as_bytes())).concat();
    let columns = [field(1, &[8, 1, 16, 2]), field(1, &[8, 3, 16, 4]), field(11, &[8, 5, 16, 2])].concat();
    [strings, columns, field(4, &[8, 1]), field(2, &[8, 1, 16, 2, 16, amount])].concat()
}

#[test]
fn dotnets_and_alloys_java_columns_are_alloc_and_lock_and_answer_to_pyroscopes_ids() {
    let tepui = Guarded::start(&[]);
    let series = [
        ("dotnet", "alloc", ["alloc_samples", "alloc_size", "bytes", "cpu"], 11),
        ("dotnet", "lock", ["lock_count", "lock_time", "nanoseconds", "cpu"], 13),
        ("java", "memory", ["alloc_in_new_tlab_objects", "alloc_in_new_tlab_bytes", "bytes", "space"], 20),
        ("java", "memory", ["alloc_outside_tlab_objects", "alloc_outside_tlab_bytes", "bytes", "space"], 30),
        ("java", "mutex", ["contentions", "delay", "nanoseconds", "mutex"], 40),
        ("java", "block", ["contentions", "delay", "nanoseconds", "block"], 60),
    ]
    .map(|(service, name, columns, amount)| {
        let labels = json!([{"name": "service_name", "value": service}, {"name": "__name__", "value": name}]);
        json!({"labels": labels, "samples": [{"rawProfile": STANDARD.encode(pprof(columns, amount))}]})
    });
    let push = tepui.server.post("/push.v1.PusherService/Push").bearer_auth(WRITER).json(&json!({ "series": series }));
    push.send().unwrap().error_for_status().unwrap();
    tepui.await_rows(
        "SELECT service, type, sum(value), sum(count) FROM samples GROUP BY 1, 2 ORDER BY 1, 2",
        &json!([
            ["dotnet", "alloc", 11, 2],
            ["dotnet", "lock", 13, 2],
            ["java", "alloc", 50, 4],
            ["java", "lock", 100, 4]
        ]),
    );
    for (service, id, total) in [
        ("dotnet", "memory:alloc_space:bytes:space:bytes", 11),
        ("dotnet", "alloc:alloc_size:bytes:cpu:nanoseconds", 11),
        ("dotnet", "process_cpu:lock_time:nanoseconds:cpu:nanoseconds", 13),
        ("dotnet", "lock:lock_count:count:cpu:nanoseconds", 2),
        ("java", "memory:alloc_space:bytes:space:bytes", 50),
        ("java", "memory:alloc_in_new_tlab_bytes:bytes:space:bytes", 20),
        ("java", "memory:alloc_outside_tlab_bytes:bytes:space:bytes", 30),
        ("java", "mutex:delay:nanoseconds:mutex:count", 40),
        ("java", "block:delay:nanoseconds:block:count", 60),
        ("java", "lock:lock:nanoseconds:lock:nanoseconds", 100),
    ] {
        let answers = tepui.grafana(READER, id, &format!("{{service_name=\"{service}\"}}"), (0, 0));
        assert_eq!(answers["flame"]["flamegraph"]["total"], total, "{id}");
        assert!(answers["services"]["names"].as_array().unwrap().contains(&service.into()), "{id}");
    }
}
