//! `tepui memory`, on captures from real runtimes whose behaviour is known.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Scratch, fixture, rows, run};

fn known(name: &str) -> String {
    fixture(&format!("ingest/fixtures/memory/known/{name}"))
}

/// Every capture, each as a host named like `g1-17-leak.log`.
fn judge_all() -> Vec<Value> {
    let scratch = Scratch::new();
    for entry in fs::read_dir(known("")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if let Some(host) = name.strip_suffix(".gz") {
            scratch.write(&format!("host={host}/{name}"), fs::read(known(&name)).unwrap());
        }
    }
    rows(&["memory", &scratch.path("")]).as_array().unwrap().clone()
}

#[test]
fn known_programs_get_their_verdicts_and_rates() {
    let judged = judge_all();
    assert_eq!(judged.len(), 45);
    for row in &judged {
        let capture = row["host"].as_str().unwrap().split('.').next().unwrap();
        let (runtime, mode) = capture.rsplit_once('-').unwrap();
        let truth: Value = serde_json::from_slice(&fs::read(known(&format!("{capture}.json"))).unwrap()).unwrap();
        let error =
            |column: &str, key: &str| (row[column].as_f64().unwrap() / truth[key].as_f64().unwrap() - 1.0).abs();
        let verdicts: &[&str] = match (runtime, mode) {
            // These two collectors never promoted the program's sessions, so there was no drift to see.
            ("shenandoah-25" | "zgc-25", "drift") => &["churn", "warmup"],
            ("clr", "large" | "pinned") => &["churn"],
            _ => &[mode],
        };
        assert!(verdicts.contains(&row["verdict"].as_str().unwrap()), "{row}");
        assert!(error("alloc_bytes_per_s", "alloc_bytes_per_s") < 0.05, "{row}");
        if row["verdict"] == "leak" {
            let rate = truth["leak_bytes_per_s"].as_f64().unwrap();
            let is_within = row["slope_low"].as_f64() <= Some(rate) && Some(rate) <= row["slope_high"].as_f64();
            // Their floors also hold the garbage in regions that are mostly live.
            let is_loose = matches!(runtime, "g1-8" | "shenandoah-17" | "shenandoah-25");
            assert!(if is_loose { is_within } else { error("slope_bytes_per_s", "leak_bytes_per_s") < 0.1 }, "{row}");
        } else {
            assert!(row["reason"].as_str().unwrap().starts_with("There is no leak."), "{row}");
        }
        assert_eq!(row["urgency"].is_null(), row["verdict"] != "leak", "{row}");
        assert_eq!(row["large_object_churn"] == true, mode == "large", "{row}");
        assert_eq!(row["fragmented"] == true, mode == "pinned", "{row}");
        let induced = row["induced_collections"].as_i64().is_some_and(|count| count > 0);
        assert_eq!(induced, mode == "pinned" || runtime.ends_with("histo"), "{row}");
    }
}

#[test]
fn a_leak_is_told_first_with_its_floors_and_class_and_can_fail_a_build() {
    let scratch = Scratch::new();
    let files = ["log.gz", "1.txt", "2.txt", "3.txt", "4.txt"]
        .map(|ending| scratch.write(ending, fs::read(known(&format!("g1-25-histo-leak.{ending}"))).unwrap()));
    let (files, picture) = (files.each_ref().map(String::as_str), scratch.path("floors.svg"));
    let ran = run(&[&["memory", "--fail-on", "leak", "-o", &picture], &files[..]].concat());
    assert_eq!(ran.status, 3, "{ran:?}");
    assert!(ran.stdout.starts_with("== default: leak"), "{ran:?}");
    for part in ["The class that grows is com.demo.Shop$Order.", "Floors used (full, 4)", "●"] {
        assert!(ran.stdout.replace('\n', " ").contains(part), "{part} is not in {}", ran.stdout);
    }
    assert!(fs::read_to_string(&picture).unwrap().contains("floors used (full)"));

    run(&["memory", "--fail-on", "leak,page", &known("g1-17-drift.log.gz")]).ok();
    let unjudged = run(&["memory", files[0], "--where", "host=b", "--fail-on", "memory_limit,deadlock"]);
    assert!(unjudged.status == 4 && unjudged.stderr.contains("too little data to judge"), "{unjudged:?}");
    assert_eq!(run(&["memory", files[0], "-o", "floors.png"]).status, 2);
}

#[test]
fn a_log_that_grows_and_rotates_counts_each_collection_once() {
    let line = |n: u32| {
        format!("[{}.000s][info][gc] GC({n}) Pause Full (Ergonomics) 90M->{}M(512M) 9.0ms\n", 10 + n * 10, 20 + n)
    };
    let scratch = Scratch::new();
    let store = scratch.path("store");
    for (name, numbers) in [("gc.log", 0..10), ("gc.log", 0..20), ("gc.log.0", 0..25), ("gc.log", 25..40)] {
        run(&["ingest", &scratch.write(name, numbers.map(line).collect::<String>()), "--store", &store]).ok();
    }
    let verdicts = "SELECT verdict, collections, floors, restarts FROM memory('')";
    let expected = json!([{"verdict": "leak", "collections": 40, "floors": 40, "restarts": 0}]);
    assert_eq!(rows(&["sql", verdicts, "--store", &store]), expected);
}

#[test]
fn a_process_near_its_containers_limit_is_a_page_and_its_heap_is_sized() {
    let ran = run(&["memory", &known("clr-churn.meters.csv.gz"), "--container-limit", "64Mi", "--fail-on", "page"]);
    assert_eq!(ran.status, 3, "{ran:?}");
    let sized = rows(&["memory", &known("g1-17-churn.log.gz"), "--container-limit", "500Mi", "--footprint", "228Mi"]);
    assert_eq!(
        (&sized[0]["outside_heap_bytes"], &sized[0]["largest_heap_bytes"]),
        (&json!(100 << 20), &json!(350 << 20))
    );
}

#[test]
fn a_file_with_no_gc_counters_cannot_pass_a_gate() {
    let scratch = Scratch::new();
    let row = |second| format!("03/25/2026 10:00:{second:02},Microsoft.AspNetCore.Hosting,Current Requests,Metric,3\n");
    let header = "Timestamp,Provider,Counter Name,Counter Type,Mean/Increment\n".to_owned();
    let file = scratch.write("counters.csv", header + &(0..30).map(row).collect::<String>());
    let ran = run(&["memory", &file, "--fail-on", "leak"]);
    assert_eq!(ran.status, 4, "{ran:?}");
    assert!(ran.stdout.contains("no GC counters") && ran.stdout.contains("System.Runtime"), "{ran:?}");
    let findings = rows(&["diagnose", &file]);
    let leak = findings.as_array().unwrap().iter().find(|finding| finding["kind"] == "leak").unwrap();
    assert_eq!(leak["status"], "undecided");
    assert!(leak["advice"].as_str().unwrap().contains("dotnet-counters collect"), "{leak}");
}
