//! Replays GC logs of real services. `fixtures/gc` has the lab's, and as `other-*` those of programs that are not in the
//! lab. `truth.tsv` gives the fault that was planted in each, and the bytes that a leak keeps each second.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Scratch, fixture, rows, run};

fn log(name: &str) -> String {
    fixture(&format!("tests/cli/fixtures/gc/{name}.log.zst"))
}

#[test]
fn each_planted_fault_is_one_finding_with_its_rate_and_no_healthy_run_has_any() {
    let (truth, scratch) = (fs::read_to_string(fixture("tests/cli/fixtures/gc/truth.tsv")).unwrap(), Scratch::new());
    let cases = Vec::from_iter(truth.lines().map(|line| line.split('\t').collect::<Vec<_>>()));
    for case in &cases {
        scratch.write(&format!("service={}/gc.log.zst", case[0]), fs::read(log(case[0])).unwrap());
    }
    let (findings, verdicts) = (rows(&["diagnose", &scratch.path("")]), rows(&["memory", &scratch.path("")]));
    let mut wrong = Vec::new();
    for case in &cases {
        let [name, kind, rate] = case[..] else { panic!("{case:?}") };
        let of =
            |all: &Value| Vec::from_iter(all.as_array().unwrap().iter().filter(|row| row["service"] == name).cloned());
        let found = Vec::from_iter(of(&findings).into_iter().filter(|row| row["status"] == "found"));
        let kinds = Vec::from_iter(found.iter().map(|row| row["kind"].as_str().unwrap()));
        let verdict = &of(&verdicts)[0];
        let is_close = |rate: f64| {
            let [low, slope, high] =
                ["low", "bytes_per_s", "high"].map(|it| verdict[format!("slope_{it}")].as_f64().unwrap());
            (slope / rate - 1.0).abs() < 0.1 || (low..=high).contains(&rate)
        };
        if kinds != Vec::from_iter((kind != "healthy").then_some(kind)) || !rate.parse().ok().is_none_or(is_close) {
            wrong.push(format!("{case:?}: {kinds:?} {}", verdict["reason"]));
        }
    }
    assert!(cases.len() > 30 && wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_leak_whose_floors_pause_or_fall_back_is_not_ruled_out() {
    for name in ["other-two-remarks", "other-climb-and-pause", "other-short-plateau", "other-slow-after-steep"] {
        let verdict = &rows(&["memory", &log(name)])[0]["verdict"];
        assert!(verdict == "inconclusive" || verdict == "leak", "{name}: {verdict}");
    }
}

#[test]
fn a_heap_that_has_run_out_pages_whatever_its_collector_calls_full() {
    for name in ["other-parallel-oom", "other-g1-oom", "other-metaspace-g1", "runs-out-serial-25"] {
        let verdict = rows(&["sql", "SELECT verdict, urgency, seconds_to_limit FROM memory('')", &log(name)]);
        assert_eq!(verdict, json!([{"verdict": "leak", "urgency": "page", "seconds_to_limit": 0}]), "{name}");
    }
}

#[test]
fn pauses_are_shown_with_their_causes_and_agree_with_the_events() {
    let file = log("other-old-gen-full");
    let ran = run(&["memory", &file, "--fail-on", "gc_thrash"]);
    assert!(
        ran.status == 3 && ran.stdout.contains("40 pauses: median 1.9 s") && ran.stdout.contains("Ergonomics"),
        "{ran:?}"
    );
    let file = log("static-map-g1-17");
    let of = |from: &str| rows(&["sql", &format!("SELECT {from}"), &file]);
    let events =
        of("count(pause_seconds) AS n, round(sum(pause_seconds), 6) AS s, max(pause_seconds) AS m FROM gc_events");
    for function in ["gc_pauses", "gc_pause_causes", "gc_pause_timeline"] {
        let sums = "sum(pauses) AS n, round(sum(paused_seconds), 6) AS s, max(max_seconds) AS m";
        assert_eq!(of(&format!("{sums} FROM {function}('')")), events, "{function}");
    }
}
