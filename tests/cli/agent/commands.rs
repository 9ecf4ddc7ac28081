//! `--exec` with a command that prints again what it printed before.

use std::process::Command;

use serde_json::json;

use super::{agent, stuck_jvm};
use crate::support::{Ran, Scratch, Server, eventually, fixture, run};

#[test]
fn repeated_dumps_of_a_recording_count_once_at_their_own_times() {
    let scratch = Scratch::new();
    let source = fixture("ingest/fixtures/dumps/Stuck.java");
    Ran::of(Command::new("javac").args(["-encoding", "UTF-8", "-d", &scratch.path(""), &source]), b"").ok();
    let jvm = stuck_jvm(&scratch, &["-XX:StartFlightRecording:name=all", "-Xlog:jfr+startup=off"]);
    let server = Server::start(&["--store", &scratch.path("store")]);
    let (pid, [stop, next, last]) = (jvm.0.id(), ["stop", "next.jfr", "last.jfr"].map(|name| scratch.path(name)));
    let dump = format!("jcmd {pid} JFR.dump name=all filename={next} >&2 && mv {next} {last}");
    let _agent =
        agent(&scratch, &["--server", &server.url, "--exec", &format!("test -e {stop} || ({dump}); cat {last}")]);
    server.await_rows("SELECT count(*) >= 3 FROM profiles WHERE format = 'jfr'", &json!([[true]]));
    scratch.write("stop", "");

    let summary = "SELECT concat_ws(' ', count(*), min(time), max(time), (SELECT sum(count) FROM samples), \
                   (SELECT count(*) FROM threads)) AS summary FROM profiles";
    eventually(|| {
        let (stored, recorded) = (server.sql(summary), run(&["sql", summary, &last, "--format", "json"]).ok().json());
        if stored[0][0] == recorded[0]["summary"] { Ok(()) } else { Err(format!("{stored} is not {recorded}")) }
    });
    let cycle = "SELECT DISTINCT thread FROM lock_chains('') WHERE kind = 'deadlock' AND thread IN ('credit', 'debit')";
    server.await_rows(&format!("{cycle} ORDER BY 1"), &json!([["credit"], ["debit"]]));
}
