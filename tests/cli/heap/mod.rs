//! `tepui heap`, on dumps that real runtimes write of programs with planted faults.

mod pipeline;

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::agent::jdk_tool;
use crate::support::{Ran, Scratch, command, fixture, rows, run};

/// Runs `Planted`, and returns its dump. With the fault `shapes`, a histogram is beside it in `NAME.txt`.
fn dump(scratch: &Scratch, name: &str, release: u32, options: &[&str], faults: &str) -> String {
    let classes = scratch.path("classes");
    if fs::create_dir(&classes).is_ok() {
        Ran::of(jdk_tool(release, "javac").args(["-d", &classes, &fixture("tests/cli/heap/Planted.java")]), b"").ok();
    }
    let mut java = jdk_tool(release, "java");
    java.args(["-Xmx256m", "-XX:TieredStopAtLevel=1"]).args(options);
    Ran::of(java.args(["-cp", &classes, "Planted", faults, &scratch.path(name)]), b"").ok();
    scratch.path(&format!("{name}.hprof"))
}

fn snapshot(scratch: &Scratch) -> String {
    let path = scratch.path("node.heapsnapshot");
    Ran::of(Command::new("node").args([&fixture("tests/cli/heap/planted.js"), &path]), b"").ok();
    path
}

fn by<const KEYS: usize>(rows: &Value, name: &str, keys: [&str; KEYS]) -> BTreeMap<String, [i64; KEYS]> {
    let entry = |row: &Value| (row[name].as_str().unwrap().to_owned(), keys.map(|key| row[key].as_i64().unwrap()));
    rows.as_array().unwrap().iter().map(entry).collect()
}

fn classes<const KEYS: usize>(dump: &str, keys: [&str; KEYS]) -> BTreeMap<String, [i64; KEYS]> {
    by(&rows(&["heap", dump, "--view", "classes", "-n", "100000"]), "class", keys)
}

/// Each as its field, pattern, class and instances, in order of field.
fn suspects(dumps: &[&str]) -> Value {
    let found = rows(&[&["heap"], dumps].concat());
    let mut found = found.as_array().unwrap().clone();
    found.sort_by_key(|row| row["field"].to_string());
    found.iter().map(|row| json!([row["field"], row["pattern"], row["class"], row["instances"]])).collect()
}

#[test]
fn sizes_equal_the_jvms_own_histogram() {
    let scratch = Scratch::new();
    let jvms: [(u32, &[&str]); 6] = [
        (8, &[]),
        (17, &["-XX:+UseG1GC"]),
        (17, &["-XX:ObjectAlignmentInBytes=16"]),
        (21, &["-XX:+UseG1GC"]),
        (25, &["-XX:+UseCompactObjectHeaders"]),
        (25, &["-XX:+UseZGC"]),
    ];
    for (number, (release, options)) in jvms.into_iter().enumerate() {
        let ours =
            classes(&dump(&scratch, &number.to_string(), release, options, "shapes,sessions"), ["instances", "bytes"]);
        let sql = "SELECT class, sum(instances) AS instances, sum(bytes) AS bytes FROM heap_classes GROUP BY 1";
        let theirs = by(&rows(&["sql", sql, &scratch.path(&format!("{number}.txt"))]), "class", ["instances", "bytes"]);
        for (class, &[instances, bytes]) in &theirs {
            if class.starts_with("Planted") || ["float[]", "double[]"].contains(&class.as_str()) {
                assert_eq!(ours[class], [instances, bytes], "{class} on {release} {options:?}");
            } else if let Some(&[own_instances, own_bytes]) = ours.get(class) {
                // The JVM goes on working between the two, so only the size of each must agree.
                let varies = class.ends_with("[]") || class.ends_with("$$Lambda") || class == "java.lang.Class";
                assert!(varies || own_bytes * instances == bytes * own_instances, "{class} on {release} {options:?}");
            }
        }
        let [own_total, total] = [&ours, &theirs].map(|classes| classes.values().map(|[_, bytes]| bytes).sum::<i64>());
        assert!((own_total - total).abs() * 100 < total, "{own_total} and {total} on {release} {options:?}");
    }
}

#[test]
fn a_suspect_is_a_sentence_with_its_path() {
    let scratch = Scratch::new();
    let path = dump(&scratch, "one", 17, &[], "sessions");
    let text = run(&["heap", &path, "-o", &scratch.path("heap.svg")]).ok().stdout;
    assert!(text.contains("1. The static `Planted$Sessions.ALL` keeps 18,000 `Planted$Session`s, 9"), "{text}");
    assert!(fs::read_to_string(scratch.path("heap.svg")).unwrap().contains("Planted$Session.payload"));

    let suspect = &rows(&["heap", &path])[0];
    let map = ["java.util.HashMap.table", "java.util.HashMap$Node", "java.util.HashMap$Node.value"];
    assert_eq!(suspect["path"], json!([&["Planted$Sessions.ALL"], &map[..], &["Planted$Session"]].concat()));
    // A session, its payload, and its map with a table and a node.
    let session = 24 + 416 + 48 + 80 + 32;
    assert_eq!(classes(&path, ["retained_bytes"])["Planted$Session"], [18_000 * session]);
    // The map, its view of values and its table, and a node and a key for each. The JDK has the first 128 keys in a cache.
    assert_eq!(suspect["retained_bytes"], 48 + 16 + 131_088 + 18_000 * (session + 32 + 16) - 128 * 16);
}

#[test]
fn each_kind_of_leak_is_recognised_and_a_healthy_heap_has_no_suspect() {
    let scratch = Scratch::new();
    for release in [8, 25] {
        let faults = "sessions,listeners,bean,locals,loaders,direct,chain";
        let expected = json!([
            ["Planted$Bus.listeners", "listeners", "Planted$Widget", 3_000],
            ["Planted$Orders.recent", null, "Planted$Order", 60],
            ["Planted$Sessions.ALL", "map_without_eviction", "Planted$Session", 18_000],
            ["Planted.BUFFERS", "direct_buffers", "java.nio.DirectByteBuffer", 2 * 32],
            ["Planted.HISTORY", "thread_local", "Planted$Order", 70],
            ["Planted.PLUGINS", "class_loaders", "Planted$Plugin", 40],
            ["Planted.chain", null, "Planted$Link", 300_000],
        ]);
        assert_eq!(suspects(&[&dump(&scratch, &format!("sick{release}"), release, &[], faults)]), expected);
        assert_eq!(suspects(&[&dump(&scratch, &format!("well{release}"), release, &[], "healthy")]), json!([]));
    }
}

#[test]
fn objects_with_two_holders_still_have_a_suspect() {
    let scratch = Scratch::new();
    let suspect = &rows(&["heap", &dump(&scratch, "two", 17, &[], "sessions,audited")])[0];
    assert_eq!(json!([suspect["field"], suspect["instances"]]), json!(["Planted$Sessions.AUDITED", 18_000]));
    assert!(suspect["text"].as_str().unwrap().ends_with("Other references keep them too."));
}

#[test]
fn an_executors_backlog_is_put_down_to_the_field_that_has_the_executor() {
    let scratch = Scratch::new();
    let path = dump(&scratch, "backlog", 17, &[], "backlog");
    assert_eq!(suspects(&[&path]), json!([["Planted$Mailer.senders", null, "Planted$Order", 60]]));
}

#[test]
fn garbage_and_what_is_weakly_held_are_counted_apart() {
    let scratch = Scratch::new();
    let path = dump(&scratch, "all", 17, &["-XX:+UseSerialGC", "-Xms256m"], "garbage");
    let found = classes(&path, ["bytes", "retained_bytes", "weak_bytes", "unreachable_bytes"]);
    assert_eq!([found["Planted$Weakly"], found["Planted$Garbage"]], [[16, 0, 16, 0], [16, 0, 0, 16]]);
}

#[test]
fn waste_is_put_down_to_its_field() {
    let scratch = Scratch::new();
    let waste = rows(&["heap", &dump(&scratch, "rows", 17, &[], "waste"), "--view", "waste", "-n", "2"]);
    let expected =
        [("Planted$Row.notes", [20_000, 20_000 * 400]), ("Planted$Row.region", [19_999, 19_999 * (24 + 72)])];
    let found = by(&waste, "field", ["instances", "wasted_bytes"]);
    assert_eq!(found, expected.map(|(field, figures)| (field.to_owned(), figures)).into());
}

#[test]
fn two_dumps_show_what_grew_and_not_what_is_large() {
    let scratch = Scratch::new();
    let [base, head] =
        [("base", "sessions"), ("head", "sessions,bean")].map(|(name, faults)| dump(&scratch, name, 17, &[], faults));
    assert_eq!(suspects(&[&base, &head]), json!([["Planted$Orders.recent", null, "Planted$Order", 60]]));
    let changes = rows(&["heap", &base, &head, "--view", "classes", "-o", &scratch.path("growth.html")]);
    assert_eq!(
        by(&changes, "class", ["gained_instances", "gained_retained_bytes"])["Planted$Order"],
        [60, 60 * 100_032]
    );
    assert!(run(&["diff", &base, &head, "--by", "stack"]).ok().stdout.contains("Planted$Orders.recent"));
}

#[test]
fn a_dump_may_be_gzipped_in_many_members_piped_or_cut_short() {
    let scratch = Scratch::new();
    let path = dump(&scratch, "whole", 17, &[], "sessions");
    let (whole, expected) = (fs::read(&path).unwrap(), rows(&["heap", &path]));
    let member = |piece| Command::new("gzip").args(["-1c", &scratch.write("piece", piece)]).output().unwrap().stdout;
    let packed: Vec<u8> = whole.chunks(4 << 20).flat_map(member).collect();
    assert_eq!(Ran::of(&mut command(["heap", "-", "--format", "json"]), &packed).ok().json(), expected);

    for cut in [&whole[..whole.len() * 9 / 10], &packed[..packed.len() * 9 / 10]] {
        let ran = run(&["heap", &scratch.write("cut", cut)]).ok();
        assert!(ran.stderr.contains("the heap dump is cut short at byte "), "{ran:?}");
        assert!(ran.stdout.contains("`Planted$Session`s"), "{ran:?}");
    }
    let refused = run(&["heap", &path, "--max-memory", "8MiB"]);
    assert!(
        refused.status == 1 && refused.stderr.contains("whole.hprof: analysing this heap dump needs about "),
        "{refused:?}"
    );
    assert!(run(&["heap", &fixture("README.md")]).stderr.contains("README.md: found no heap dump"));
}

#[test]
fn a_dumps_threads_can_show_a_deadlock_but_never_clear_one() {
    let scratch = Scratch::new();
    let deadlock = |path: &str| {
        let findings = rows(&["diagnose", path]);
        findings.as_array().unwrap().iter().find(|row| row["kind"] == "deadlock").unwrap()["status"].clone()
    };
    for release in [8, 21] {
        let path = dump(&scratch, &release.to_string(), release, &[], "deadlock");
        assert_eq!(deadlock(&path), "found");
        let waiters = rows(&["sql", "SELECT waiter FROM lock_waits ORDER BY 1", &path]);
        assert_eq!(waiters, json!([{"waiter": "droite"}, {"waiter": "gauche-α"}]));
    }
    assert_eq!(deadlock(&dump(&scratch, "well", 17, &[], "healthy")), "undecided");
}

#[test]
fn a_v8_snapshot_has_suspects_too() {
    let scratch = Scratch::new();
    let path = snapshot(&scratch);
    assert_eq!(suspects(&[&path]), json!([["Store.sessions", null, "Session", 5_000]]));
    // The value in a `WeakMap` is its key's to keep.
    let found = classes(&path, ["retained_bytes"]);
    assert!(found["Weakly"][0] > 800_000 && found["WeakMap"][0] < 100_000);
}
