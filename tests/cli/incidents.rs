//! Replays dumps of real services. `fixtures/lab` has the lab's captures, and as `other-*` those of programs that are
//! not in the lab. `truth.tsv` gives the fault that was planted in each.

use std::fs;

use serde_json::Value;

use crate::support::{fixture, rows, run};

fn found(file: &str) -> Vec<Value> {
    let mut findings = rows(&["diagnose", file]).as_array().unwrap().clone();
    findings.retain(|finding| finding["status"] == "found");
    findings
}

#[test]
fn each_planted_incident_is_one_finding_with_its_function_and_no_healthy_run_has_any() {
    let truth = fs::read_to_string(fixture("tests/cli/fixtures/lab/truth.tsv")).unwrap();
    let mut wrong = Vec::new();
    for line in truth.lines() {
        let [name, kind, function] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        let is_right = |finding: &Value| {
            let place = finding["site"].as_str().or(finding["name"].as_str()).unwrap();
            finding["kind"] == kind && place.contains(function)
        };
        match &found(&fixture(&format!("tests/cli/fixtures/lab/{name}.tar.zst")))[..] {
            [] if kind == "healthy" => {}
            [only] if is_right(only) => {}
            other => wrong.push(format!("{line}: {:?}", Vec::from_iter(other.iter().map(|it| &it["text"])))),
        }
    }
    assert!(truth.lines().count() > 50 && wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn one_dump_of_an_exhausted_pool_names_its_holders_in_every_command() {
    let file = fixture("tests/cli/fixtures/dumps/connections-held.txt.gz");
    let answer = "Its 5 holders are in com.acme.shop.PaymentClient.charge, waiting on a socket.";
    for command in ["diagnose", "locks", "report"] {
        let said = run(&[command, &file]).ok().stdout;
        assert!(said.contains("pool is exhausted: 29 threads wait") && said.contains(answer), "{said}");
    }
    assert_eq!(run(&["diagnose", &file, "--fail-on", "resource_pool_exhausted"]).status, 3);
    assert_eq!(run(&["diagnose", &file, "--fail-on", "pool_starvation"]).status, 0);
    assert_eq!(run(&["diagnose", &file, "--fail-on", "thread_leak"]).status, 4);

    let [finding] = &found(&file)[..] else { panic!() };
    let groups = rows(&["sql", finding["evidence"].as_str().unwrap(), &file]);
    assert_eq!(Vec::from_iter((0..3).map(|row| groups[row]["threads"].as_i64().unwrap())), [26, 5, 3]);
}

#[test]
fn two_slow_services_are_two_findings() {
    let findings = found(&fixture("tests/cli/fixtures/dumps/slow-downstream.txt.gz"));
    let told = Vec::from_iter(findings.iter().map(|it| format!("{} {}", it["kind"], it["site"]).replace('"', "")));
    assert_eq!(
        told,
        ["PaymentClient.charge", "FraudClient.score"].map(|it| format!("external_wait com.acme.shop.{it}"))
    );
}

#[test]
fn threads_that_are_stuck_in_one_place_are_one_row() {
    let listed = run(&["threads", &fixture("tests/cli/fixtures/lab/spring17-starvation.tar.zst")]).ok().stdout;
    let rows =
        Vec::from_iter(listed.lines().take_while(|line| !line.is_empty()).filter(|line| line.contains("monthly")));
    assert!(matches!(rows[..], [only] if only.trim_start().starts_with("13 ")), "{listed}");
}

#[test]
fn a_recordings_waits_name_the_incident_and_give_no_second_row_beside_dumps() {
    let recording = |name: &str| fixture(&format!("tests/cli/fixtures/lab/{name}.jfr.zst"));
    for (name, kind, site) in [
        ("spring17-connections-held", "resource_pool_exhausted", "shop.PaymentClient.charge"),
        ("virtual21-pinned", "pinned_carriers", "shop.TaxClient.assess"),
    ] {
        let [finding] = &found(&recording(name))[..] else { panic!("{name}") };
        assert_eq!([&finding["kind"], &finding["site"]], [kind, site]);
        assert!(finding["size"].is_null(), "a number of waits must not rank among numbers of threads");
    }
    assert_eq!(run(&["diagnose", &recording("spring17-busy"), "--fail-on", "external_wait"]).status, 4);

    let dumps = fixture("tests/cli/fixtures/lab/spring17-connections-held.tar.zst");
    let both = run(&["diagnose", &dumps, &recording("spring17-connections-held")]).ok().stdout;
    assert_eq!(both.matches("Exhausted pool").count(), 1, "{both}");
}
