//! Which threads of real dumps are idle, from the reader's hint to the query's answer.

use serde_json::{Value, json};

use crate::support::{Scratch, fixture, rows, run};

fn dump(name: &str) -> String {
    fixture(&format!("ingest/fixtures/dumps/{name}"))
}

/// The column `it` of each row.
fn values(arguments: &[&str]) -> Value {
    rows(&[&["sql"], arguments].concat()).as_array().unwrap().iter().map(|row| row["it"].clone()).collect()
}

#[test]
fn only_the_programs_threads_are_busy_in_each_jdks_dump() {
    for name in [
        "jdk8-jstack.txt",
        "jdk17-jstack.txt",
        "jdk17-jhsdb.txt",
        "jdk17-mxbean.txt",
        "jdk25-jcmd.txt",
        "jdk25-dump-to-file.txt",
        "jdk25-dump-to-file.json",
    ] {
        let busy = values(&["SELECT left(name, 4) AS it FROM threads WHERE NOT idle ORDER BY 1", &dump(name)]);
        assert_eq!(busy, json!(["cred", "debi", "main", "scan", "twin", "twin", "upda"]), "{name}");
    }
}

#[test]
fn other_runtimes_workers_and_profilers_are_idle() {
    let leaves = "SELECT DISTINCT leaf AS it FROM samples WHERE idle";
    assert_eq!(values(&[leaves, &dump("go-panic.txt")]), json!(["main.drain[...]"]));
    assert_eq!(values(&[leaves, &dump("py-spy.txt")]), json!(["_worker"]));
    let handler = "SELECT idle AS it FROM threads WHERE name = 'sync-3'";
    assert_eq!(values(&[handler, &dump("pasted-android-anr.txt")]), json!([true]));
    let writer = "SELECT idle AS it FROM samples WHERE array_has(stack, 'runtime/pprof.writeGoroutine')";
    assert_eq!(values(&[writer, &fixture("ingest/fixtures/profiles/go-goroutine.pb.gz")]), json!([true]));
}

#[test]
fn delete_removes_the_samples_that_a_query_shows_as_idle() {
    let scratch = Scratch::new();
    let store = scratch.path("store");
    run(&["ingest", "--store", &store, &dump("pasted-queue-backed-pool.txt")]).ok();
    let ask = |condition: &str| {
        let sql = format!("SELECT concat(time, thread, stack_id) AS it FROM samples WHERE {condition} ORDER BY 1");
        values(&[&sql, "--store", &store])
    };
    let (busy, borrowing) = (ask("NOT idle"), ask("app_frame LIKE '%Conns.borrow'"));
    assert_ne!(borrowing, json!([]));
    assert_eq!(ask("app_frame LIKE '%Conns.borrow' AND NOT idle"), borrowing);
    assert_ne!(ask("idle"), json!([]));

    run(&["delete", "--store", &store, "--where", "idle=true"]).ok();
    assert_eq!(ask("true"), busy);
}
