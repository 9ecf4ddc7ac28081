//! The readings of a JVM's whole memory, against sizes that the JVM is told to take.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::json;

use super::{Process, agent, compile, jdk_tool};
use crate::support::{Scratch, Server, eventually, fresh_name};

const MEBIBYTE: f64 = (1 << 20) as f64;

/// One round's values in MiB, by their names.
type Round = BTreeMap<String, f64>;

struct Rig {
    scratch: Scratch,
    server: Server,
    marker: String,
    _agent: Process,
}

impl Rig {
    fn start() -> Self {
        let (scratch, marker) = (Scratch::new(), fresh_name());
        compile(&scratch, 8, "Memory");
        let server = Server::start(&["--store", &scratch.path("store")]);
        let _agent = agent(&scratch, &["--server", &server.url, "--jvm", &marker]);
        Self { scratch, server, marker, _agent }
    }

    /// The JVM, and its `Runtime.maxMemory()` in MiB.
    fn jvm(&self, release: u32, options: &[&str]) -> (Process, f64) {
        let mut java = jdk_tool(release, "java");
        java.args(["-Xms192m", "-Xmx256m", &format!("-Dmarker={}", self.marker), "-cp", &self.scratch.path("")]);
        let mut jvm =
            Process(java.args(options).arg("Memory").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let line = BufReader::new(jvm.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        (jvm, line.parse::<f64>().unwrap() / MEBIBYTE)
    }

    /// Waits until the latest round is as wanted.
    fn round(&self, jvm: &Process, is_wanted: impl Fn(&Round) -> bool) -> Round {
        let rows = format!("FROM counters WHERE provider = 'process' AND instance = '{}'", jvm.0.id());
        eventually(|| {
            let rows = self.server.sql(&format!("SELECT name, value {rows} AND time = (SELECT max(time) {rows})"));
            let rows: Vec<(String, f64)> = serde_json::from_value(rows).unwrap();
            let round: Round = rows.into_iter().map(|(name, bytes)| (name, bytes / MEBIBYTE)).collect();
            if is_wanted(&round) { Ok(round) } else { Err(format!("{round:?}")) }
        })
    }
}

fn outside_heap(round: &Round) -> Option<f64> {
    Some(round.get("resident")? - round.get("heap_resident")?)
}

#[test]
fn growth_outside_the_heap_is_told_from_heap_that_is_first_touched() {
    let rig = Rig::start();
    let collectors = [(8, "Parallel"), (8, "G1"), (17, "Z"), (17, "Shenandoah"), (25, "Serial"), (25, "G1"), (25, "Z")];
    for (release, collector) in collectors {
        let options =
            [&format!("-XX:+Use{collector}GC"), "-XX:NativeMemoryTracking=summary", "-XX:MaxMetaspaceSize=64m"];
        let (mut jvm, max_memory) = rig.jvm(release, &options);
        let first = rig.round(&jvm, |round| outside_heap(round).is_some() && round.contains_key("native:Thread"));
        let case = format!("JDK {release}, {collector}: {first:?}");
        assert!((first["heap_committed"] - 192.0).abs() < 4.0, "{case}");
        assert!((first["direct_limit"] - max_memory).abs() < 1.0, "{case}");
        assert!(first["metaspace"] > 0.01 && first["metaspace"] < 8.0 && first["metaspace_limit"] == 64.0, "{case}");
        assert!(!first.contains_key("native:Java Heap"), "{case}");

        jvm.0.stdin.as_mut().unwrap().write_all(b"hd").unwrap();
        let direct = if release == 8 { "native:Internal" } else { "native:Other" };
        rig.round(&jvm, |round| {
            let grown = outside_heap(round).zip(outside_heap(&first)).map(|(now, before)| now - before);
            // ZGC's heap is all in memory once it is committed.
            let heap = if collector == "Z" { 192.0..193.0 } else { 64.0..80.0 };
            grown.is_some_and(|grown| (62.0..74.0).contains(&grown))
                && heap.contains(&round["heap_resident"])
                && round.get(direct).is_some_and(|direct| (64.0..70.0).contains(direct))
                && round.get("cgroup_used").is_none_or(|used| *used > 128.0)
        });
    }
    let unlike_dumps = "SELECT count(*) FROM counters WHERE event_id IS NULL OR service <> 'default' OR host = ''";
    assert_eq!(rig.server.sql(unlike_dumps), json!([[0]]));
}

#[test]
fn what_is_not_known_is_left_out() {
    let rig = Rig::start();
    let (plain, _) = rig.jvm(17, &["-XX:MaxDirectMemorySize=10m"]);
    let round = rig.round(&plain, |round| round.contains_key("metaspace"));
    assert_eq!(round["direct_limit"], 10.0);
    assert!(round.keys().all(|name| !name.starts_with("native:") && name != "metaspace_limit"), "{round:?}");

    let (closed, _) = rig.jvm(17, &["-XX:+DisableAttachMechanism"]);
    let round = rig.round(&closed, |round| !round.is_empty());
    let names: Vec<_> = round.keys().filter(|name| !name.starts_with("cgroup_")).collect();
    assert_eq!(names, ["resident", "uptime"]);
}
