//! The service, release and instance that a process gets where none is given.

use std::fs;
use std::io::Write;
use std::process::Command;

use serde_json::json;

use super::{Process, agent, await_some, compile, started};
use crate::support::{Ran, Scratch, Server, fixture, free_port, fresh_name};

const ATTRIBUTES: (&str, &str) = ("OTEL_RESOURCE_ATTRIBUTES", "service.name=unused,service.version=1.5%2B2,key=secret");

#[test]
fn a_jvm_is_named_by_its_environment_unless_labels_are_given() {
    let (scratch, marker) = (Scratch::new(), fresh_name());
    compile(&scratch, 17, "Idle");
    let mut java = Command::new("java");
    let _jvm = started(
        java.args(["-cp", &scratch.path(""), "Idle", &marker]).envs([("OTEL_SERVICE_NAME", "cart"), ATTRIBUTES]),
    );
    let server = Server::start(&["--store", &scratch.path("store")]);
    let config = scratch.write("agent.toml", format!("[[collect]]\njvm = '{marker}'\nlabels.service = 'given'\n"));
    let _agent = agent(&scratch, &["--server", &server.url, "--jvm", &marker, "--config", &config]);
    let names = "SELECT DISTINCT service, release, cardinality(labels) FROM profiles ORDER BY 1";
    server.await_rows(names, &json!([["cart", "1.5+2", 0], ["given", "1.5+2", 0]]));
}

#[test]
fn a_local_go_program_is_named_by_its_environment_and_its_goroutines_are_listed() {
    let scratch = Scratch::new();
    let (program, address) = (scratch.path("counter"), format!("127.0.0.1:{}", free_port()));
    Ran::of(Command::new("go").args(["build", "-o", &program, &fixture("tests/cli/agent/counter.go")]), b"").ok();
    let _go = Process(
        Command::new(&program).arg(&address).envs([("OTEL_SERVICE_NAME", "search"), ATTRIBUTES]).spawn().unwrap(),
    );
    let server = Server::start(&["--store", &scratch.path("store")]);
    let _agent = agent(&scratch, &["--server", &server.url, "--scrape", &format!("http://{address}")]);
    let names = "SELECT DISTINCT format, service, release FROM profiles ORDER BY 1";
    server.await_rows(names, &json!([["goroutines", "search", "1.5+2"], ["pprof", "search", "1.5+2"]]));
    await_some(&server, "threads WHERE array_has(stack, 'main.main')");
}

#[test]
fn each_collection_in_a_log_is_credited_once_to_the_jvm_that_wrote_it() {
    let scratch = Scratch::new();
    compile(&scratch, 8, "Work");
    let log = scratch.write("logs/gc.log", "");
    let start = |service: &str| {
        let mut java = Command::new("java");
        java.args(["-Xmx16m", "-XX:+UseSerialGC", &format!("-Xlog:gc:file={log}::filesize=4k,filecount=90")]);
        let mut jvm = started(java.args(["-cp", &scratch.path(""), "Work"]).env("OTEL_SERVICE_NAME", service));
        jvm.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
        jvm
    };
    let server = Server::start(&["--store", &scratch.path("store")]);
    let arguments = ["--server", &server.url, "--follow", &log];
    let (first_agent, first) = (agent(&scratch, &arguments), start("first"));
    await_some(&server, "gc_events WHERE gc_id > 100");
    let first_pid = first.0.id().to_string();
    drop((first, first_agent));

    // The second JVM renames the first's last file, and a copy of another is made, while no agent looks.
    let second = start("second");
    fs::copy(scratch.path("logs/gc.log.01"), scratch.path("logs/gc.log.saved")).unwrap();
    let _agent = agent(&scratch, &arguments);
    await_some(&server, "gc_events WHERE gc_id > 100 AND service = 'second'");
    let second_pid = second.0.id().to_string();
    drop(second);

    let files = fs::read_dir(scratch.path("logs")).unwrap().map(|entry| entry.unwrap().path());
    let texts = files.filter(|path| !path.ends_with("gc.log.saved")).map(|path| fs::read_to_string(path).unwrap());
    let logged: usize = texts.map(|text| text.matches("ms\n").count()).sum();
    server.await_rows("SELECT count(*) FROM gc_events", &json!([[logged]]));
    // A file that a JVM began just before it ended has no instance.
    let credited = "SELECT service, instance, min(gc_id), count(*) = count(DISTINCT gc_id) FROM gc_events \
                    WHERE instance <> '' GROUP BY 1, 2 ORDER BY 1";
    assert_eq!(server.sql(credited), json!([["first", first_pid, 0, true], ["second", second_pid, 0, true]]));
}
