//! `compact`, `verify`, `delete` and `export`.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::{Fleet, Ran, Scratch, fixture, provided, rows, run};

const DUCKDB_TOP: &str = "
import duckdb, json, sys
db = duckdb.connect(config={'autoinstall_known_extensions': False})
db.execute(sys.stdin.read())
top = db.execute(\"SELECT leaf, sum(value) AS v FROM samples WHERE type = 'cpu' GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10\")
print(json.dumps([{'name': name, 'self': int(value)} for name, value in top.fetchall()]))";

#[test]
fn answers_survive_compaction_and_duckdb_agrees() {
    let scratch = Scratch::new();
    let (fleet, store) = (Fleet::write(&scratch, 2), scratch.path("store"));
    for release in fleet.files.chunks(fleet.files.len() / 6) {
        let paths: Vec<&str> = release.iter().map(|file| file.to_str().unwrap()).collect();
        run(&[&["ingest", "--store", &store][..], &paths].concat()).ok();
    }
    let top = || rows(&["sql", "SELECT name, self FROM top('') ORDER BY 2 DESC, 1 LIMIT 10", "--store", &store]);
    let before = top();
    assert!(!run(&["compact", "--store", &store, "--grace", "0s"]).ok().stderr.contains("blocks: 0 merged"));
    assert_eq!(top(), before);

    let views = run(&["export", "--store", &store]).ok().stdout;
    let duckdb = Ran::of(Command::new(provided("TEPUI_TEST_PYTHON")).args(["-c", DUCKDB_TOP]), views.as_bytes());
    assert_eq!(duckdb.ok().json(), before);
}

#[test]
fn duckdb_sees_the_same_idle_threads() {
    let scratch = Scratch::new();
    let store = scratch.path("store");
    let dumps = ["jdk17-jstack.txt", "go-panic.txt"].map(|name| fixture(&format!("ingest/fixtures/dumps/{name}")));
    run(&["ingest", "--store", &store, &dumps[0], &dumps[1]]).ok();
    let sql = "SELECT (SELECT count(*) FROM threads WHERE idle) AS threads, \
               (SELECT sum(value)::BIGINT FROM samples WHERE idle) AS samples";
    let script = "import duckdb, json, sys
db = duckdb.connect(config={'autoinstall_known_extensions': False})
db.execute(sys.stdin.read())
print(json.dumps([dict(zip(['threads', 'samples'], db.execute(sys.argv[1]).fetchone()))]))";
    let views = run(&["export", "--store", &store]).ok().stdout;
    let duckdb = Ran::of(Command::new(provided("TEPUI_TEST_PYTHON")).args(["-c", script, sql]), views.as_bytes());
    assert_eq!(duckdb.ok().json(), rows(&["sql", sql, "--store", &store]));
}

#[test]
fn delete_takes_only_what_is_selected_and_damage_is_never_a_smaller_number() {
    let scratch = Scratch::new();
    let store = scratch.path("store");
    scratch.write("in/service=a/host=1/20260105T000000Z.folded", "m;f 1\n");
    scratch.write("in/service=a/host=2/20260105T000000Z.folded", "m;f 2\n");
    scratch.write("in/service=b/20260105T000000Z.folded", "m;f 4\n");
    run(&["ingest", &scratch.path("in"), "--store", &store]).ok();
    let total = || run(&["sql", "SELECT sum(self) AS n FROM top('')", "--store", &store, "--format", "json"]);

    assert_eq!(run(&["delete", "--store", &store, "--where", ""]).status, 2);
    run(&["delete", "--store", &store, "--where", "host=1", "--dry-run"]).ok();
    assert_eq!(total().json(), json!([{"n": 7}]));
    run(&["delete", "--store", &store, "--where", "host=1"]).ok();
    assert_eq!(total().json(), json!([{"n": 6}]));

    let folder = scratch.path("store/samples/service=b/date=2026-01-05");
    let file = fs::read_dir(folder).unwrap().next().unwrap().unwrap();
    fs::write(file.path(), "cut").unwrap();
    for ran in [total(), run(&["verify", "--store", &store])] {
        assert!(ran.status == 1 && format!("{ran:?}").contains(file.file_name().to_str().unwrap()), "{ran:?}");
    }
    run(&["verify", "--store", &store, "--drop-damaged"]);
    run(&["verify", "--store", &store]).ok();
    assert_eq!(total().json(), json!([{"n": 2}]));
}
