//! `perf record` under the agent, on the stripped programs of `lab/programs/ledger`.

use std::collections::BTreeSet;
use std::fs;
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::{Process, agent, await_log};
use crate::support::{Ran, Scratch, Server, eventually, fixture, rows, run, skip};

const PERF: &str = "DEBUGINFOD_URLS= perf record -N -e cpu-clock:u";
/// A command then runs once.
const ONCE: [&str; 2] = ["--interval", "1h"];

fn shell(line: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", line]);
    shell
}

fn can_record() -> bool {
    let can = shell(&format!("{PERF} -o - -- true")).output().unwrap().status.success();
    if !can {
        skip("this test needs perf, and a kernel.perf_event_paranoid of 2 or less");
    }
    can
}

/// The path of the stripped program. With `.full` or `.debug` after it, that has its symbols.
fn build(scratch: &Scratch, language: &str, release: &str) -> String {
    let folder = scratch.path(&format!("{language}-{release}"));
    Ran::of(Command::new(fixture("lab/programs/ledger/build")).args([language, release, &folder]), b"").ok();
    format!("{folder}/ledger")
}

fn names(rows: &Value) -> Vec<&str> {
    rows.as_array().unwrap().iter().map(|row| row["name"].as_str().unwrap()).collect()
}

#[test]
fn symbols_that_come_later_name_the_hot_function_and_the_slowdowns_of_stripped_programs() {
    if !can_record() {
        return;
    }
    for (language, call_graph, symbols, [hot, inlined, slower]) in [
        ("c", "fp", "debug", ["price_order", "checksum", "render_receipt"]),
        ("rust", "dwarf,2048", "full", ["ledger::price_order", "ledger::checksum", "ledger::render_receipt"]),
        ("go", "fp", "full", ["main.priceOrder", "main.checksum", "main.renderReceipt"]),
    ] {
        let scratch = Scratch::new();
        let [old, new] = ["1", "2"].map(|release| build(&scratch, language, release));
        let runs = [("old", &old), ("new", &new), ("again", &old)].map(|(release, program)| {
            format!("OTEL_SERVICE_NAME=books OTEL_RESOURCE_ATTRIBUTES=service.version={release} {program} 20000;")
        });
        let record = format!("{PERF} -F 2999 --call-graph {call_graph} -o - -- sh -c '{}'", runs.concat().repeat(6));
        let server = Server::start(&["--store", &scratch.path("store")]);
        let _agent = agent(&scratch, &[&["--server", &server.url, "--exec", &record][..], &ONCE].concat());
        let processes = "SELECT count(DISTINCT instance) FROM profiles WHERE service = 'books' AND release <> ''";
        server.await_rows(processes, &json!([[18]]));

        let ask = |words: &[&str]| rows(&[words, &["--server", &server.url, "--where", "service=books"]].concat());
        // Stripping leaves Go's own table in the binary.
        assert_eq!(names(&ask(&["top"]))[0], if language == "go" { hot } else { "[ledger]" });
        run(&["symbols", "add", &format!("{old}.{symbols}"), &format!("{new}.{symbols}"), "--server", &server.url])
            .ok();
        assert_eq!(names(&ask(&["top"]))[0], hot);
        // These are live samples on a machine that runs other tests. The lab holds the same programs to no other row at all.
        let slower_in = |head: &str| {
            let mut found = ask(&["regressions", "--base", "release=old", "--head", head, "--min-change", "0.03"]);
            found.as_array_mut().unwrap().retain(|row| row["verdict"] == "regression");
            BTreeSet::from_iter(names(&found).into_iter().map(String::from))
        };
        assert_eq!(slower_in("release=new"), [inlined, slower].map(String::from).into());
        assert_eq!(slower_in("release=again"), BTreeSet::new());
    }
}

#[test]
fn watched_recordings_count_once_and_only_when_they_are_whole() {
    if !can_record() {
        return;
    }
    let scratch = Scratch::new();
    let (program, folder) = (build(&scratch, "c", "1") + ".full", scratch.path("watched"));
    fs::create_dir(&folder).unwrap();
    let server = Server::start(&["--store", &scratch.path("store")]);
    let arguments = ["--server", &server.url, "--watch", &folder, "--release", "given"];
    let first_agent = agent(&scratch, &arguments);
    let mut books = Command::new(&program);
    let books = Process(books.arg("100000000").env("OTEL_SERVICE_NAME", "books").spawn().unwrap());
    // perf's buffers hold many seconds of this, so each file stands still for several rounds before it is finished.
    let record = format!("{PERF} -F 199 -g --switch-output=2s -o {folder}/perf.data -p {} -- sleep 5", books.0.id());
    assert!(shell(&record).stderr(Stdio::null()).status().unwrap().success());
    let pid = books.0.id().to_string();
    drop(books);

    let total = rows(&["sql", "SELECT sum(count) AS samples FROM samples", &folder])[0]["samples"].clone();
    let stored = "SELECT service, release, instance, sum(count) FROM samples GROUP BY 1, 2, 3";
    server.await_rows(stored, &json!([["books", "given", pid, total]]));
    await_log(&scratch, "uploaded symbols");

    // The next agent has never seen the process, and would give its samples other labels.
    eventually(|| {
        let mut notes = fs::read_dir(scratch.path("spool")).unwrap().map(|it| fs::read(it.unwrap().path()));
        let names = Vec::from_iter(fs::read_dir(&folder).unwrap().map(|it| it.unwrap().path().display().to_string()));
        let has_all = |note: Vec<u8>| names.iter().all(|name| String::from_utf8_lossy(&note).contains(name));
        notes.any(|note| note.is_ok_and(has_all)).then_some(()).ok_or("not every file is noted as read")
    });
    drop(first_agent);
    for file in Vec::from_iter(fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path())) {
        fs::rename(&file, file.with_added_extension("old")).unwrap();
    }
    let _agent = agent(&scratch, &arguments);
    let record = format!("{PERF} -F 999 -g -o - -- {program} 5000 > {folder}/piped");
    assert!(shell(&record).stderr(Stdio::null()).status().unwrap().success());
    let more = "SELECT sum(count) AS samples FROM samples";
    let all = rows(&["sql", more, &folder])[0]["samples"].clone();
    server.await_rows(more, &json!([[all]]));
    let log = fs::read_to_string(scratch.path("agent.log")).unwrap();
    let uploads = log.lines().filter(|line| line.contains("uploaded symbols") && line.contains(&program));
    assert!(uploads.count() == 1 && !log.contains("WARN"), "{log}");
}

#[test]
fn a_recording_is_kept_when_its_command_fails_and_symbols_wait_for_the_server() {
    if !can_record() {
        return;
    }
    let scratch = Scratch::new();
    let program = build(&scratch, "c", "1") + ".full";
    let address = format!("127.0.0.1:{}", crate::support::free_port());
    let record = format!("{PERF} -F 999 -g -o - -- sh -c '{program} 5000; exit 3'");
    let _agent = agent(&scratch, &[&["--server", &format!("http://{address}"), "--exec", &record][..], &ONCE].concat());
    await_log(&scratch, "what it had recorded is kept");
    fs::remove_file(&program).unwrap();
    let server = Server::start(&["--store", &scratch.path("store"), "--listen", &address]);
    server.await_rows("SELECT name FROM top('service=ledger.full') LIMIT 1", &json!([["price_order"]]));
    await_log(&scratch, &format!("uploaded symbols path={program}"));
}
