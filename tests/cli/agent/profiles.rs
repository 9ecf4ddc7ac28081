//! `--jvm-profile`: what it gives, and what it leaves in the JVM.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Command;

use serde_json::json;

use super::{Process, agent, await_log, await_some, compile, jdk_tool, started};
use crate::support::{Ran, Scratch, Server, eventually, fresh_name};

const SECRET: &str = "a-secret-of-the-service";

/// `Work.java`, and a server for its profiles.
struct Rig {
    jvm: Process,
    release: u32,
    marker: String,
    server: Server,
    scratch: Scratch,
}

impl Rig {
    fn start(release: u32, options: &[&str]) -> Self {
        let (scratch, marker) = (Scratch::new(), fresh_name());
        compile(&scratch, 8, "Work");
        fs::create_dir(scratch.path("tmp")).unwrap();
        let mut java = jdk_tool(release, "java");
        java.args(["-Xmx32m", "-XX:+UseSerialGC", &format!("-Dmarker={marker}"), &format!("-Dpassword={SECRET}")]);
        java.args(options).args([&format!("-Djava.io.tmpdir={}", scratch.path("tmp")), "-cp", &scratch.path("")]);
        let jvm = started(java.arg("Work").env("PASSWORD", SECRET).current_dir(scratch.path("tmp")));
        Self { jvm, release, marker, server: Server::start(&["--store", &scratch.path("store")]), scratch }
    }

    fn agent(&self, more: &[&str]) -> Process {
        agent(&self.scratch, &[&["--server", &self.server.url, "--jvm", &self.marker, "--jvm-profile"], more].concat())
    }

    fn jcmd(&self, line: &str) -> String {
        Ran::of(jdk_tool(self.release, "jcmd").args([&self.jvm.0.id().to_string(), line]), b"").ok().stdout
    }

    /// Once a profile has arrived, so that all the work is recorded.
    fn begin_work(&mut self) {
        await_some(&self.server, "profiles WHERE format = 'jfr'");
        self.jvm.0.stdin.as_mut().unwrap().write_all(b"\n").unwrap();
    }

    /// Waits for some more rounds.
    fn await_profiles(&self) {
        let count = self.server.sql("SELECT count(*) FROM profiles WHERE format = 'jfr'");
        self.server.await_rows(
            &format!("SELECT count(*) > {} + 3 FROM profiles WHERE format = 'jfr'", count[0][0]),
            &json!([[true]]),
        );
    }

    /// What the JVM keeps in its repository and has written to its working folder.
    fn files(&self) -> Vec<Vec<u8>> {
        let entries =
            |folder: std::path::PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path());
        let all = entries(self.scratch.path("tmp").into()).flat_map(|path| entries(path.clone()).chain([path]));
        all.filter_map(|path| fs::read(path).ok()).collect()
    }

    /// Ends the work, and checks that the JVM printed only its count of naps, and that each of those is stored once.
    fn await_every_nap(&mut self) {
        drop(self.jvm.0.stdin.take());
        let mut printed = String::new();
        BufReader::new(self.jvm.0.stdout.take().unwrap()).read_line(&mut printed).unwrap();
        let naps: u64 = printed.trim().parse().unwrap();
        let stored = "SELECT sum(count) FROM samples WHERE type = 'park' AND thread = 'napper'";
        self.server.await_rows(stored, &json!([[naps]]));
    }
}

fn gives_every_kind_of_data_once(release: u32) -> Rig {
    let mut rig = Rig::start(release, &[]);
    let _agent = rig.agent(&[]);
    rig.begin_work();
    for (sample_type, function) in [("cpu", "descend"), ("alloc", "descend"), ("lock", "hold"), ("io", "receive")] {
        let whole = format!("array_has(stack, 'Work.{function}') AND stack[1] = 'java.lang.Thread.run'");
        await_some(&rig.server, &format!("samples WHERE type = '{sample_type}' AND {whole}"));
    }
    await_some(&rig.server, "gc_events WHERE after_bytes > 0 AND uptime > 0");
    rig.await_profiles();
    let files = rig.files();
    assert!(!files.is_empty() && files.iter().all(|bytes| !String::from_utf8_lossy(bytes).contains(SECRET)));
    rig.await_every_nap();
    assert_eq!(rig.server.sql("SELECT DISTINCT unit FROM samples WHERE type = 'cpu'"), json!([["nanoseconds"]]));
    assert_eq!(rig.server.sql("SELECT count(*) = count(DISTINCT gc_id) FROM gc_events"), json!([[true]]));
    rig
}

#[test]
fn jdk_8_gives_every_kind_of_data_once() {
    gives_every_kind_of_data_once(8);
}

#[test]
fn jdk_17_gives_every_kind_of_data_once() {
    gives_every_kind_of_data_once(17);
}

#[test]
fn jdk_25_gives_every_kind_of_data_once_and_its_pinned_threads() {
    let rig = gives_every_kind_of_data_once(25);
    let pinned = "SELECT sum(count), sum(value) > 9e7 FROM samples WHERE type = 'pinned' AND unit = 'nanoseconds' \
                  AND array_has(stack, 'Work$Pinned.run')";
    assert_eq!(rig.server.sql(pinned), json!([[1, true]]));
}

#[test]
fn an_agent_that_was_killed_goes_on_where_it_was() {
    let mut rig = Rig::start(17, &[]);
    // The recording must outlast a slow restart.
    let first = rig.agent(&["--interval", "5s"]);
    rig.begin_work();
    await_some(&rig.server, "samples WHERE array_has(stack, 'Work.nap')");
    drop(first);
    let _second = rig.agent(&[]);
    rig.await_profiles();
    rig.await_every_nap();
}

#[test]
fn nothing_is_left_by_an_agent_that_is_stopped_or_killed() {
    for release in [17, 25] {
        let rig = Rig::start(release, &[]);
        let is_clean = || !rig.jcmd("JFR.check").contains("tepui") && rig.files().is_empty();
        let mut stopped = rig.agent(&[]);
        rig.await_profiles();
        Ran::of(Command::new("kill").arg(stopped.0.id().to_string()), b"").ok();
        assert!(stopped.0.wait().unwrap().success());
        eventually(|| is_clean().then_some(()).ok_or("a recording is left by a stopped agent"));

        let killed = rig.agent(&[]);
        rig.await_profiles();
        drop(killed);
        eventually(|| is_clean().then_some(()).ok_or("a recording is left by a killed agent"));
    }
}

#[test]
fn a_recording_of_the_users_own_goes_on_and_a_followed_log_stands_for_the_collections() {
    let logs = Scratch::new();
    let mut rig = Rig::start(17, &[&format!("-Xlog:gc:file={}", logs.path("gc.log"))]);
    rig.jcmd("JFR.start name=own settings=profile");
    let mut agent = rig.agent(&["--follow", &logs.path("gc.log")]);
    await_log(&rig.scratch, "stacks stay short");
    rig.begin_work();
    await_some(&rig.server, "gc_events");
    rig.await_profiles();
    assert_eq!(rig.server.sql("SELECT count(*) = count(DISTINCT gc_id) FROM gc_events"), json!([[true]]));
    Ran::of(Command::new("kill").arg(agent.0.id().to_string()), b"").ok();
    agent.0.wait().unwrap();

    assert!(rig.jcmd("JFR.check name=own").contains("(running)"));
    rig.jcmd(&format!("JFR.dump name=own filename={}", logs.path("own.jfr")));
    assert!(crate::support::run(&["top", &logs.path("own.jfr")]).ok().stdout.contains("Work.descend"));
}

#[test]
fn a_jvm_with_no_flight_recorder_is_named_and_still_dumped() {
    let rig = Rig::start(8, &["-XX:-FlightRecorder"]);
    let _agent = rig.agent(&[]);
    await_log(&rig.scratch, "it has no Flight Recorder that can be used");
    await_some(&rig.server, "threads");
}
