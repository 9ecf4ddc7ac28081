//! Dumps of JVMs that use virtual threads.

use serde_json::{Value, json};

use super::{Process, agent, await_log, compile, jdk_tool, started};
use crate::support::{Scratch, Server, fresh_name};

/// An agent that follows `Virtual.java`.
struct Rig {
    _agent: Process,
    _jvm: Process,
    server: Server,
    scratch: Scratch,
}

impl Rig {
    fn start(release: u32, arguments: &[&str]) -> Self {
        let (scratch, marker) = (Scratch::new(), fresh_name());
        compile(&scratch, 21, "Virtual");
        let mut java = jdk_tool(release, "java");
        java.args(["-Djdk.virtualThreadScheduler.parallelism=4", &format!("-Dmarker={marker}")]);
        let jvm = started(java.args(["-Xmx512m", "-cp", &scratch.path(""), "Virtual"]).args(arguments));
        let server = Server::start(&["--store", &scratch.path("store")]);
        let agent = agent(&scratch, &["--server", &server.url, "--jvm", &marker]);
        Self { _agent: agent, _jvm: jvm, server, scratch }
    }

    fn await_formats(&self, formats: &Value) {
        self.server.await_rows("SELECT DISTINCT format FROM profiles WHERE format LIKE 'hotspot%' ORDER BY 1", formats);
    }

    fn named_virtual_threads(&self) -> Value {
        self.server.sql("SELECT DISTINCT name, state, detail FROM threads WHERE is_virtual ORDER BY 1")
    }
}

#[test]
fn jdk_25_gives_one_dump_in_which_each_sort_of_thread_waits_for_the_other() {
    let rig = Rig::start(25, &["100", "all"]);
    rig.await_formats(&json!([["hotspot+virtual"]]));
    let expected = json!([
        ["", "waiting", "virtual"],
        ["reader", "runnable", "mounted"],
        ["virtual-holder", "waiting", "virtual"],
        ["virtual-waiter", "blocked", "virtual"]
    ]);
    assert_eq!(rig.named_virtual_threads(), expected);
    let waits = "SELECT DISTINCT waiter, holder, count(*) FROM lock_waits GROUP BY dump_id, 1, 2 ORDER BY 1";
    let expected =
        json!([["", null, 100], ["platform-waiter", "virtual-holder", 1], ["virtual-waiter", "platform-holder", 1]]);
    assert_eq!(rig.server.sql(waits), expected);
    let carriers = "SELECT DISTINCT is_virtual, cpu_seconds >= 0 FROM threads WHERE detail LIKE 'carrying%'";
    assert_eq!(rig.server.sql(carriers), json!([[false, true]]));
    let reading = "SELECT DISTINCT thread FROM samples WHERE array_has(stack, 'Virtual.read')";
    assert_eq!(rig.server.sql(reading), json!([["reader"]]));
}

#[test]
fn jdk_21_gives_no_states_but_shows_which_are_pinned() {
    let rig = Rig::start(21, &["3", "all"]);
    rig.await_formats(&json!([["hotspot+virtual"]]));
    let expected = json!([
        ["", "unknown", "virtual"],
        ["reader", "unknown", "mounted"],
        ["virtual-holder", "unknown", "mounted"],
        ["virtual-waiter", "unknown", "mounted"]
    ]);
    assert_eq!(rig.named_virtual_threads(), expected);
}

#[test]
fn virtual_threads_are_noticed_when_none_is_mounted() {
    for release in [21, 25] {
        let rig = Rig::start(release, &["100"]);
        rig.await_formats(&json!([["hotspot+virtual"]]));
        let waits = "SELECT DISTINCT waiter_site, count(*) FROM lock_waits GROUP BY dump_id, 1";
        assert_eq!(rig.server.sql(waits), json!([["Virtual.order", 100]]));
    }
}

#[test]
fn a_huge_list_is_cut_and_is_not_asked_for_again_at_once() {
    let rig = Rig::start(25, &["200000"]);
    await_log(&rig.scratch, "its list of virtual threads is long");
    rig.await_formats(&json!([["hotspot"], ["hotspot+virtual-cut"]]));
}
