//! One set of findings, wherever it is asked for.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Scratch, fixture, rows, run};

fn dump(name: &str) -> String {
    fixture(&format!("tests/cli/fixtures/dumps/{name}"))
}

fn pasted(name: &str) -> String {
    fixture(&format!("ingest/fixtures/dumps/pasted-{name}"))
}

fn of_kind(findings: &Value, kind: &str) -> Vec<Value> {
    findings.as_array().unwrap().iter().filter(|finding| finding["kind"] == kind).cloned().collect()
}

#[test]
fn evidence_that_cannot_show_a_deadlock_is_clear_in_no_command() {
    let scratch = Scratch::new();
    let whole = fs::read_to_string(fixture("ingest/fixtures/dumps/jdk17-jstack.txt")).unwrap();
    let blind = [
        (scratch.write("cut.txt", whole.split("\"Finalizer\"").next().unwrap()), "is cut short"),
        (dump("dump-to-file-jdk21.json"), "does not show which threads wait"),
        (dump("virtual-threads-thread-print.txt"), "uses virtual threads"),
        (dump("read-to-write-upgrade.txt"), "has no visible owner"),
        (dump("exit-hook-join.txt"), "waits in Thread.join"),
        (fixture("ingest/fixtures/dumps/py-spy.txt"), "Python's dumps"),
    ];
    for (file, reason) in blind {
        let diagnosed = run(&["diagnose", &file, "--fail-on", "deadlock", "--format", "json"]);
        let deadlocks = of_kind(&diagnosed.json(), "deadlock");
        assert_eq!((diagnosed.status, deadlocks.len(), &deadlocks[0]["status"]), (4, 1, &json!("undecided")), "{file}");
        let text = deadlocks[0]["text"].as_str().unwrap();
        assert!(text.contains(reason) && deadlocks[0]["advice"].is_string(), "{text}");

        let report = run(&["report", &file, "--fail-on", "deadlock", "--format", "json"]);
        assert_eq!((report.status, &report.json()["verdict"]), (4, &json!("too_little_data")), "{file}");
        assert!(run(&["locks", &file]).ok().stdout.contains(text), "{file}");
    }
}

#[test]
fn deadlocks_that_only_the_runtime_or_an_initialiser_shows_are_found() {
    for (file, site) in
        [("go-all-asleep.txt", "main.enqueue"), ("clinit-jdk8.txt", "org.acme.gallery.AlbumCache.<clinit>")]
    {
        let ran = run(&["diagnose", &pasted(file), "--fail-on", "page", "--format", "json"]);
        let first = &ran.json()[0];
        assert_eq!((ran.status, &first["kind"], &first["site"]), (3, &json!("deadlock"), &json!(site)), "{first}");
    }
}

#[test]
fn two_cycles_of_one_cause_are_one_finding_whose_evidence_shows_it() {
    let file = dump("two-cycles-many-waiters.txt.gz");
    let findings = rows(&["diagnose", &file]);
    assert_eq!(findings, rows(&["sql", "SELECT * FROM findings('')", &file]));
    let deadlocks = of_kind(&findings, "deadlock");
    assert!(deadlocks.len() == 1 && deadlocks[0]["text"].to_string().contains("in 2 cycles"), "{findings}");
    for deadlock in deadlocks {
        let chains = rows(&["sql", deadlock["evidence"].as_str().unwrap(), &file]);
        assert!(chains.as_array().unwrap().iter().any(|row| row["waiter_site"] == deadlock["site"]), "{deadlock}");
    }
}

#[test]
fn a_selector_of_threads_hides_no_deadlock() {
    let file = fixture("ingest/fixtures/dumps/jdk17-jstack.txt");
    assert_eq!(run(&["diagnose", &file, "--where", "state=runnable", "--fail-on", "deadlock"]).status, 3);
}

#[test]
fn the_worst_is_read_first_and_an_old_finding_hides_no_live_one() {
    let scratch = Scratch::new();
    let deadlock = fs::read_to_string(pasted("go-all-asleep.txt")).unwrap();
    scratch.write("service=old/host=a/20260105T010000Z.txt", deadlock);
    scratch
        .write("service=old/host=a/20260105T210000Z.txt", "goroutine 1 [running]:\nmain.main()\n\tmain.go:3 +0x1d\n");
    scratch.write(
        "service=live/host=b/gc.log.gz",
        fs::read(fixture("ingest/fixtures/memory/known/g1-17-leak.log.gz")).unwrap(),
    );
    let text = run(&["diagnose", &scratch.path("")]).ok().stdout;
    let headings: Vec<&str> = text
        .lines()
        .filter_map(|line| Some(line.split_once(", ")?.0))
        .filter(|it| it.starts_with("PAGE") || it.starts_with("TICKET") || it.starts_with("ENDED"))
        .collect();
    assert_eq!(headings, ["PAGE  Leak in live", "ENDED  Deadlock in old"], "{text}");
}

#[test]
fn a_gate_with_nothing_to_judge_does_not_pass() {
    let scratch = Scratch::new();
    let profile = scratch.write("service=checkout/a.folded", "m;f 1\n");
    assert_eq!(run(&["diagnose", &profile]).status, 0);
    for command in ["diagnose", "report", "memory"] {
        assert_eq!(run(&[command, &profile, "--fail-on", "leak"]).status, 4, "{command}");
    }
    let mistyped = run(&["diagnose", &profile, "--where", "service=chekout"]);
    assert!(mistyped.status == 4 && mistyped.stdout.contains("Did you mean service=checkout?"), "{mistyped:?}");
    assert_eq!(run(&["diagnose", &profile, "--fail-on", "deadlok"]).status, 2);
}

#[test]
fn an_excerpt_is_never_clear_and_ends_no_deadlock() {
    let scratch = Scratch::new();
    let text = |name: &str| std::fs::read_to_string(fixture(&format!("ingest/fixtures/dumps/{name}"))).unwrap();
    let java = text("jdk17-jstack.txt");
    let thread = java.split("\n\n").find(|part| part.starts_with("\"credit\"")).unwrap();
    let go = "goroutine 1 [sleep]:\nmain.main()\n\t/src/main.go:9 +0x1d\n\ngoroutine 7 [chan receive]:\nmain.work(...)\n\t/src/main.go:4\n";
    let creator = "created by main.main in goroutine 1\n\t/src/main.go:8 +0x37\n";
    let status = |parts: &[&str]| {
        let paths =
            Vec::from_iter(parts.iter().enumerate().map(|(at, part)| scratch.write(&format!("{at}.txt"), part)));
        run(&[&["diagnose", "--fail-on", "page"][..], &Vec::from_iter(paths.iter().map(String::as_str))].concat())
            .status
    };
    assert_eq!([status(&[thread]), status(&[&java, thread])], [4, 3]);
    assert_eq!([status(&[go]), status(&[&[go, creator].concat()])], [4, 0]);
}
